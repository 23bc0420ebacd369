package config

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"pvebox/internal/model"
)

// The YAML library parses; this file walks its tree. The library's own decoder
// cannot say where a good value came from, which later checks need, and it
// quotes bad values, which may be secrets.

// maxNodes bounds the walk, which aliases could make endless.
const maxNodes = 100_000

// shorthander is a mapping that may also be written as a single value.
type shorthander interface{ shorthand(text string) }

// quoted matches what the YAML library quotes from the input.
var quoted = regexp.MustCompile(" ?('[^']{2,}'|`[^`]*`|\"[^\"]{2,}\")")

// pasteSlips come with text copied from a page. YAML would name no cause, or
// would read an indented key as one of the top level.
var pasteSlips = []struct {
	form    *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`(?m)^ *(- +)?([\w-]+:|-)? *\x{A0}`), "has a no-break space, as text copied from a web page may; type a plain space"},
	{regexp.MustCompile("(?m)^```"), "has a Markdown fence; remove the lines that start with ```"},
}

// parse reads the file's text into f. It reports whether the text was YAML.
func (l *loader) parse(text []byte, f *file) bool {
	for _, slip := range pasteSlips {
		if at := slip.form.FindIndex(text); at != nil {
			l.failAt(bytes.Count(text[:at[0]], []byte("\n"))+1, "", "%s", slip.message)
			return false
		}
	}
	stream, documents := yaml.NewDecoder(bytes.NewReader(text)), 0
	for {
		var document yaml.Node
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			return true
		}
		if err != nil {
			l.syntaxError(err)
			return false
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if documents++; documents > 1 {
			l.failAt(document.Content[0].Line, "", "a second YAML document starts here; remove the --- above it")
			return false
		}
		l.decode(document.Content[0], reflect.ValueOf(f).Elem(), "")
		if l.nodes > maxNodes {
			l.problems = []Problem{{File: l.path, Message: "it has too many values, or its aliases expand to too many or refer to themselves"}}
			return false
		}
	}
}

func (l *loader) syntaxError(err error) {
	line, message := 0, err.Error()
	if cause, ok := errors.AsType[*yaml.LoadError](err); ok {
		line, message = cause.Mark.Line, cause.Message
	}
	l.failAt(line, "", "not valid YAML: %s; indent with spaces, and put quotes round a value that starts with @, *, ! or %%",
		quoted.ReplaceAllString(message, ""))
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// resolve follows an alias. It returns nil once the walk has grown too long.
func (l *loader) resolve(n *yaml.Node) *yaml.Node {
	if l.nodes++; l.nodes > maxNodes {
		return nil
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (l *loader) decode(n *yaml.Node, v reflect.Value, key string) {
	if n = l.resolve(n); n == nil {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	section := !isText && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map)
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.ShortTag(), "!!"):
		l.fail(key, "YAML reads a leading ! as a tag; put quotes round the value")
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes(l.asJSON(n, key))
	case isNull(n) && section:
		// All its keys are commented out.
	case isNull(n) && v.Kind() == reflect.Slice:
		l.fail(key, "has no value; write [] for none, or remove the key for the default")
	case isNull(n):
		l.fail(key, "has no value; give one, or remove the key")
	case section:
		l.decodeSection(n, v, key)
	case v.Kind() == reflect.Slice:
		l.decodeList(n, v, key)
	case n.Kind == yaml.MappingNode && len(n.Content) == 2 && isNull(n.Content[1]):
		l.fail(key, "YAML reads {...} as a mapping; put quotes round the value")
	case n.Kind != yaml.ScalarNode:
		l.fail(key, "must be a single value, not a list or mapping")
	default:
		if err := setText(v, n.Value); err != nil {
			l.fail(key, "%v", err)
		}
	}
}

// decodeList also takes a single item in place of a list of one.
func (l *loader) decodeList(n *yaml.Node, v reflect.Value, key string) {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		l.lines[itemKey] = item.Line
		l.decode(item, v.Index(i), itemKey)
	}
}

func (l *loader) decodeSection(n *yaml.Node, v reflect.Value, key string) {
	if short, ok := v.Addr().Interface().(shorthander); ok && n.Kind == yaml.ScalarNode {
		short.shorthand(n.Value)
		return
	}
	if n.Kind != yaml.MappingNode {
		l.fail(key, "must be a mapping, with a space after each colon%s", example(v.Type()))
		return
	}
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range l.entries(n, key, strings.TrimSpace) {
			item := reflect.New(v.Type().Elem()).Elem()
			l.decode(e.value, item, e.key)
			v.SetMapIndex(reflect.ValueOf(e.name), item)
		}
		return
	}
	names, fields := keysOf(v.Type())
	for _, e := range l.entries(n, key, foldKey) {
		if i := slices.Index(names, e.name); i >= 0 {
			l.decode(e.value, v.FieldByIndex(fields[i].Index), e.key)
		} else if len(l.problems) <= model.MaxFaults { // A guess takes time, and this one would not be shown.
			l.fail(e.key, "unknown key; %s", model.Suggest(e.name, names))
		}
	}
}

func example(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	names, _ := keysOf(t)
	return fmt.Sprintf(", such as {%s: ...}", names[0])
}

func keysOf(t reflect.Type) (names []string, fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names, fields = append(names, name), append(fields, field)
		}
	}
	return names, fields
}

func foldKey(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// entry is one pair of a mapping. Its key is the whole path to it.
type entry struct {
	name, key string
	value     *yaml.Node
}

// entries lists a mapping's pairs, with those that "<<" merges into it.
func (l *loader) entries(n *yaml.Node, key string, fold func(string) string) []entry {
	var list []entry
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		if n.Content[i].ShortTag() == "!!merge" {
			continue
		}
		line, name := n.Content[i].Line, fold(n.Content[i].Value)
		e := entry{name, join(key, name), n.Content[i+1]}
		if first, twice := seen[name]; twice {
			l.failAt(line, e.key, "is already set on line %d; keep one", first)
			continue
		}
		seen[name], list = line, append(list, e)
	}
	for _, source := range l.merged(n, key) {
		for _, e := range l.entries(source, key, fold) {
			if _, overridden := seen[e.name]; !overridden {
				seen[e.name], list = l.lines[e.key], append(list, e)
			}
		}
	}
	for _, e := range list {
		l.lines[e.key] = seen[e.name]
	}
	l.nodes += len(list)
	return list
}

func (l *loader) merged(n *yaml.Node, key string) (sources []*yaml.Node) {
	for i := 0; i+1 < len(n.Content); i += 2 {
		if n.Content[i].ShortTag() != "!!merge" {
			continue
		}
		items := []*yaml.Node{n.Content[i+1]}
		if items[0].Kind == yaml.SequenceNode {
			items = items[0].Content
		}
		for _, item := range items {
			switch source := l.resolve(item); {
			case source == nil:
			case source.Kind == yaml.MappingNode:
				sources = append(sources, source)
			default:
				l.failAt(item.Line, key, "<< takes the alias of a mapping")
			}
		}
	}
	return sources
}

// plainKey matches what may be shown of a key. Anything else may be a secret
// that lacks the space after its colon.
var plainKey = regexp.MustCompile(`^[\pL\pN_.-]*`)

func join(key, name string) string {
	switch shown := plainKey.FindString(name); {
	case name == model.OtherTenants:
	case credential.MatchString(shown):
		name = "..."
	case shown != name:
		name = shown + "..."
	}
	if key == "" {
		return name
	}
	return key + "." + name
}

// asJSON converts the value of a custom field, whose type only NetBox knows.
func (l *loader) asJSON(n *yaml.Node, key string) json.RawMessage {
	if n = l.resolve(n); n == nil || len(key) > 500 {
		l.nodes = maxNodes + 1
		return json.RawMessage("null")
	}
	var out json.RawMessage
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		object := customValues{}
		for _, e := range l.entries(n, key, strings.TrimSpace) {
			object[e.name] = l.asJSON(e.value, e.key)
		}
		out, _ = json.Marshal(object)
	case n.Kind == yaml.SequenceNode:
		items := lo.Map(n.Content, func(item *yaml.Node, _ int) json.RawMessage { return l.asJSON(item, key+"[]") })
		out, _ = json.Marshal(items)
	case tag == "!!null":
		out = json.RawMessage("null")
	case (tag == "!!bool" || tag == "!!int" || tag == "!!float") && json.Valid([]byte(strings.ToLower(n.Value))):
		out = json.RawMessage(strings.ToLower(n.Value))
	default:
		// Dates, and codes with a leading zero, stay as they were written.
		out, _ = json.Marshal(n.Value)
	}
	return out
}

// setText sets a value from a YAML scalar or a variable.
func setText(v reflect.Value, text string) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(strings.TrimSpace(text)))
	}
	switch word := strings.ToLower(strings.TrimSpace(text)); v.Kind() {
	case reflect.Bool:
		yes := slices.Contains([]string{"true", "yes", "on", "1"}, word)
		if !yes && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return fmt.Errorf("%s is not true or false", quote(text))
		}
		v.SetBool(yes)
	case reflect.Int:
		n, err := strconv.Atoi(word)
		if err != nil || n < 0 {
			return fmt.Errorf("%s is not a whole number, 0 or more", quote(text))
		}
		v.SetInt(int64(n))
	default:
		v.SetString(strings.TrimSpace(text))
	}
	return nil
}
