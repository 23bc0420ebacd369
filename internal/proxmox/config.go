package proxmox

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"pvebox/internal/model"
)

// Config is an object of the API, such as a guest's options, with every value
// as text: Proxmox sends the same key now as a number, now as a string. A list
// of scalars has one to a line, and anything deeper stays JSON.
type Config map[string]string

// UnmarshalJSON reads an object, leaving out its nulls.
func (c *Config) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	*c = make(Config, len(raw))
	for key, value := range raw {
		if string(value) != "null" {
			(*c)[model.Intern(key)] = asText(value)
		}
	}
	return nil
}

// asText takes valid JSON.
func asText(value json.RawMessage) string {
	switch value[0] {
	case 't':
		return "1"
	case 'f':
		return "0"
	case 'n':
		return ""
	case '"':
		var text string
		if json.Unmarshal(value, &text) == nil {
			return text
		}
	case '[':
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			break
		}
		lines := make([]string, len(items))
		for i, item := range items {
			if item[0] == '[' || item[0] == '{' {
				return string(value)
			}
			lines[i] = asText(item)
		}
		return strings.Join(lines, "\n")
	}
	return string(value)
}

// Int returns a value as a whole number, or 0 if it is unset or no number.
func (c Config) Int(key string) int64 { return scalar(c[key]).int() }

func (s scalar) int() int64 {
	if n, err := strconv.ParseInt(string(s), 10, 64); err == nil {
		return n
	}
	// Perl writes some whole numbers as 1.0 or 1e+15.
	if f, err := strconv.ParseFloat(string(s), 64); err == nil && math.Abs(f) < math.MaxInt64 {
		return int64(f)
	}
	return 0
}

// Bool reports whether a value is set and true.
func (c Config) Bool(key string) bool {
	value, _ := ParseBool(c[key])
	return value
}

// object returns a value that is itself an object, or nil.
func (c Config) object(key string) Config {
	var inner Config
	if json.Unmarshal([]byte(c[key]), &inner) != nil {
		return nil
	}
	return inner
}

// scalar is a string, number or boolean, as text.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	*s = scalar(asText(data))
	return nil
}
