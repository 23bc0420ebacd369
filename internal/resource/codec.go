package resource

import (
	"net/netip"
	"strconv"
	"time"

	"pvebox/internal/netbox"
)

// Codec turns a field's values into the text of the baseline and the plan, and
// back. The empty text is a field that is not set. Baselines are stored, so a
// codec's texts never change.
type Codec[V any] struct {
	Format func(V) string
	// Parse is needed by a field that lives in a custom field. It gives V's zero for the empty text.
	Parse func(string) V
	// Literal is true if the text is JSON as it stands.
	Literal bool
	// Brief, if set, gives what the plan shows of a text that replaces another, or is replaced by it.
	Brief func(text, other string) string
}

// The codecs that any table may need.
var (
	// Text is not set when it is empty.
	Text = Codec[string]{Format: func(s string) string { return s }, Parse: func(s string) string { return s }}
	// Flag is true or false.
	Flag = Codec[bool]{Format: strconv.FormatBool, Parse: func(s string) bool { return s == "true" }, Literal: true}
	// Number is a whole number, of which zero is one.
	Number = Codec[int64]{Format: func(n int64) string { return strconv.FormatInt(n, 10) }, Parse: parseNumber, Literal: true}
	// Positive is a whole number that is not set when it is zero.
	Positive = Codec[int64]{Format: formatPositive, Parse: parseNumber, Literal: true}
	// Address is one with its prefix length. It is not set when it is the zero Prefix.
	Address = Codec[netip.Prefix]{Format: func(a netip.Prefix) string { return string(a.AppendTo(nil)) }}
	// Day is a date in UTC. It is not set when it is the zero time.
	Day = Codec[time.Time]{Format: formatDay, Parse: parseDay}
	// Named is another row, which goes by its name. It is not set when it is nil.
	Named = Codec[*netbox.Ref]{Format: NameOf}
)

// Optional gives a codec a value that is not set, nil, beside its zero.
func Optional[V any](c Codec[V]) Codec[*V] {
	return Codec[*V]{Literal: c.Literal, Format: func(value *V) string {
		if value == nil {
			return ""
		}
		return c.Format(*value)
	}, Parse: func(text string) *V {
		if text == "" {
			return nil
		}
		return new(c.Parse(text))
	}}
}

func formatPositive(n int64) string {
	if n <= 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func formatDay(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateOnly)
}

func parseDay(text string) time.Time {
	day, _ := time.Parse(time.DateOnly, text)
	return day
}

func parseNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
