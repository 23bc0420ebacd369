package intent

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samber/lo"
	"golang.org/x/crypto/ssh"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Read checks a value and gives it in Proxmox's form. Errors never quote it: it
// may be a password that somebody typed in the wrong place.
func (o *Option) Read(raw json.RawMessage) (string, error) {
	switch {
	case IsNull(raw):
		return "", nil
	case o.Type == Removal:
		return "", errors.New("it must be an object of keys and values, or null")
	case o.Type == List:
		return o.list(raw)
	case o.Type == Keys:
		return publicKeys(raw)
	case o.Type == UserData:
		return userData(raw)
	}
	text, ok := scalar(raw)
	switch {
	case !ok:
		return "", fmt.Errorf("it must be one %s, not a list or an object", o.Type)
	case text == "":
		return "", errors.New("it is empty; use null to remove the option")
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("it must be one line")
	}
	value, err := o.single(text)
	if err == nil && o.Part != "" {
		err = proxmox.CheckBare(value)
	}
	return value, err
}

// scalar gives a JSON text, number or boolean as text.
func scalar(raw json.RawMessage) (string, bool) {
	var text string
	var number json.Number
	var flag bool
	switch {
	case json.Unmarshal(raw, &text) == nil:
		return strings.TrimSpace(text), true
	case json.Unmarshal(raw, &number) == nil:
		return number.String(), true
	case json.Unmarshal(raw, &flag) == nil:
		return Digit(flag), true
	}
	return "", false
}

// Digit is a boolean as Proxmox takes it.
func Digit(flag bool) string {
	if flag {
		return "1"
	}
	return "0"
}

func (o *Option) single(text string) (string, error) {
	switch o.Type {
	case Bool:
		flag, ok := proxmox.ParseBool(strings.ToLower(text))
		if !ok {
			return "", errors.New("it must be true or false")
		}
		return Digit(flag), nil
	case Integer, Number, Size:
		return o.number(text)
	case Address:
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" || o.Part != "" && addr.Is6() != strings.HasSuffix(o.Part, "6") {
			return "", errors.New("it must be an address of that family, without a mask")
		}
		return addr.String(), nil
	case Network:
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return "", errors.New("it must be a prefix, such as 192.0.2.0/24")
		}
		return network.Masked().String(), nil
	case SecretName:
		name, ok := strings.CutPrefix(text, "secret:")
		if !ok || strings.TrimSpace(name) == "" {
			return "", errors.New(`no secret is kept in NetBox; put it under secrets in pvebox's config, and write "secret:NAME" here`)
		}
		return strings.TrimSpace(name), nil
	}
	return o.word(text)
}

func (o *Option) word(text string) (string, error) {
	if o.Enum != nil {
		i := slices.IndexFunc(o.Enum, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return "", errors.New("unknown value; " + model.Suggest(model.Cut(text, 64), o.Enum))
		}
		return o.Enum[i], nil
	}
	if o.Pattern != "" && !matches(o.Pattern, text) {
		return "", fmt.Errorf("it does not have the right form; an example is %s", o.Sample)
	}
	return text, nil
}

var sized = regexp.MustCompile(`(?i)^([0-9.]+) *([MGT])(?:i?B)?$`)

func (o *Option) number(text string) (string, error) {
	unit := 1.0
	if m := sized.FindStringSubmatch(text); m != nil && o.Type == Size {
		text, unit = m[1], math.Pow(1024, float64(strings.Index("MGT", strings.ToUpper(m[2]))))
	}
	n, err := strconv.ParseFloat(text, 64)
	n *= unit
	switch {
	case (err != nil || n != math.Trunc(n)) && o.Type == Size:
		return "", errors.New("it must be a whole number of MiB, or a size such as 4G")
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
		return "", errors.New("it must be a number")
	case o.Type == Integer && n != math.Trunc(n):
		return "", errors.New("it must be a whole number")
	case o.Max != 0 && (n < float64(o.Min) || n > float64(o.Max)):
		return "", fmt.Errorf("it must be from %d to %d", o.Min, o.Max)
	}
	return strconv.FormatFloat(n+0, 'f', -1, 64), nil
}

// items reads an array of scalars, or one scalar.
func items(raw json.RawMessage) ([]string, bool) {
	var list []json.RawMessage
	if json.Unmarshal(raw, &list) != nil {
		list = []json.RawMessage{raw}
	}
	texts := make([]string, len(list))
	for i, item := range list {
		var ok bool
		if texts[i], ok = scalar(item); !ok {
			return nil, false
		}
	}
	return texts, true
}

// SplitList splits a list at any of the separators that Proxmox takes.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

func (o *Option) list(raw json.RawMessage) (string, error) {
	texts, ok := items(raw)
	if !ok {
		return "", errors.New("it must be a list of plain values")
	}
	words := SplitList(strings.Join(texts, " "))
	if o.Max != 0 && int64(len(words)) > o.Max {
		return "", fmt.Errorf("it may have at most %d entries", o.Max)
	}
	for i := range words {
		var err error
		if words[i], err = o.word(words[i]); err != nil {
			return "", fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return strings.Join(words, o.Separator), nil
}

// KeyLines is a bundle of keys with one key a line, and no blank lines.
func KeyLines(text string) string {
	lines := strings.Split(model.Clean(strings.ReplaceAll(text, "\r", "\n")), "\n")
	return strings.Join(lo.Compact(lo.Map(lines, func(line string, _ int) string { return strings.TrimSpace(line) })), "\n")
}

func publicKeys(raw json.RawMessage) (string, error) {
	texts, ok := items(raw)
	if !ok {
		return "", errors.New("it must be a list of public keys")
	}
	keys := KeyLines(strings.Join(texts, "\n"))
	if strings.Contains(keys, "PRIVATE KEY") {
		return "", errors.New("this is a private key; remove it from NetBox, replace it, and give the public one")
	}
	number := 0
	for line := range strings.Lines(keys) {
		number++
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil && line[0] != '#' {
			return "", fmt.Errorf("key %d is not an OpenSSH public key; paste the line from its .pub file", number)
		}
	}
	return keys, nil
}
