package definition

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"pvebox/internal/model"
)

// maxDepth is a little above a definition's own, so that a small slip gets a precise message.
const maxDepth = 8

var privateKey = regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File`)

const privateKeyMessage = "holds a private key, which is never accepted; give the public key, from the .pub file"

// standardTags may be written out. Any other would ask the reader to make something of a value.
var standardTags = []string{"!!str", "!!int", "!!bool", "!!null", "!!seq", "!!map"}

// Parse reads one definition. Its error is of type [Faults].
func Parse(source []byte) (*Definition, error) {
	if len(source) > MaxSize {
		return nil, Faults{{Code: TooLarge, Message: "a definition may have at most 64 KiB"}}
	}
	return parse(source)
}

// parse has no limit on size: the canonical form can be longer than its source.
func parse(source []byte) (*Definition, error) {
	var p parser
	var d Definition
	if root := p.load(source); root != nil && p.inert(root, 0) {
		document(&d).read(&p, root, "")
	}
	// A pasted key may have broken the YAML, or sit where no value is read.
	if at := privateKey.FindIndex(source); at != nil && !slices.ContainsFunc(p.faults, func(f *Fault) bool { return f.Code == PrivateKey }) {
		return nil, Faults{{Code: PrivateKey, Line: lineAt(source, at[0]), Message: privateKeyMessage}}
	}
	if len(p.faults) > 0 {
		return nil, p.faults
	}
	return &d, nil
}

type parser struct{ faults Faults }

func (p *parser) fail(code Code, n *yaml.Node, path, message string) {
	switch {
	case len(p.faults) < model.MaxFaults:
		p.faults = append(p.faults, &Fault{Code: code, Field: path, Line: n.Line, Message: message})
	case len(p.faults) == model.MaxFaults:
		p.faults = append(p.faults, &Fault{Code: TooManyFaults, Message: model.MoreFaults})
	}
}

func (p *parser) malformed(line int, message string) {
	p.fail(InvalidYAML, &yaml.Node{Line: line}, "", message)
}

func lineAt(source []byte, offset int) int { return bytes.Count(source[:offset], []byte("\n")) + 1 }

// slips come with text that is copied or typed. YAML would name no cause for them.
var slips = []struct {
	form    *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`(?m)^ *(\w+:|-)? *\x{A0}`), "has a no-break space; type a plain space"},
	{regexp.MustCompile("(?m)^```"), "has a Markdown fence; remove the lines that begin with ```"},
	{regexp.MustCompile(`(?m)^\t+\w+:`), "is indented with a tab; use spaces"},
}

// load returns the tree of the only document. Aliases in it are not expanded.
func (p *parser) load(source []byte) *yaml.Node {
	if !utf8.Valid(source) || bytes.ContainsRune(source, 0) {
		p.malformed(0, "the text is not UTF-8; save it as UTF-8")
		return nil
	}
	for _, slip := range slips {
		if at := slip.form.FindIndex(source); at != nil {
			p.malformed(lineAt(source, at[0]), slip.message)
			return nil
		}
	}
	var first, second yaml.Node
	stream := yaml.NewDecoder(bytes.NewReader(source))
	err := stream.Decode(&first)
	if err == nil {
		err = stream.Decode(&second)
	}
	switch {
	case err == nil:
		p.malformed(second.Line, "a second YAML document starts here; give one definition at a time, with no --- after it")
	case !errors.Is(err, io.EOF):
		// The library's message may quote the text, so only its line is passed on.
		line := 0
		if cause, ok := errors.AsType[*yaml.LoadError](err); ok {
			line = cause.Mark.Line
		}
		p.malformed(line, "not valid YAML; indent with spaces, close each quote and bracket, and quote a value that holds \": \"")
	case len(first.Content) == 0 || isNull(first.Content[0]):
		p.malformed(0, "the text is empty; a definition begins with apiVersion: "+APIVersion)
	default:
		return first.Content[0]
	}
	return nil
}

// inert reports whether a tree is plain data of a sane depth.
func (p *parser) inert(n *yaml.Node, depth int) bool {
	switch {
	case n.Kind == yaml.AliasNode:
		p.malformed(n.Line, "YAML aliases are not allowed; write the value out")
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, n.ShortTag()):
		p.malformed(n.Line, "YAML tags are not allowed; quote a value that begins with !")
	case depth > maxDepth:
		p.malformed(n.Line, "nested deeper than any field of a definition")
	default:
		return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !p.inert(child, depth+1) })
	}
	return false
}
