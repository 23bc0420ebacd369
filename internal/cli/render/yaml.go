package render

import (
	"bytes"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// plainText is what every version of YAML reads as text, but for a few words.
var (
	plainText = regexp.MustCompile(`^[A-Za-z/]`)
	notText   = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
)

// YAML writes the JSON form of a value as YAML, with its keys in the same order.
func YAML[T any](w io.Writer, value T) error {
	var asJSON, out bytes.Buffer
	var tree yaml.Node
	if err := JSON(&asJSON, value); err != nil {
		return err
	}
	if err := yaml.Unmarshal(asJSON.Bytes(), &tree); err != nil {
		return err
	}
	unflow(&tree)
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&tree); err != nil {
		return err
	}
	// Whatever a terminal acts on is inside double quotes, where an escape means the same.
	_, err := io.WriteString(w, joinSafe(strings.Split(out.String(), "\n"), "\n"))
	return err
}

// unflow drops JSON's brackets, and the quotes that are not needed.
func unflow(n *yaml.Node) {
	if n.Kind != yaml.ScalarNode || plainText.MatchString(n.Value) && !notText.MatchString(n.Value) && Safe(n.Value) == n.Value {
		n.Style = 0
	}
	for _, child := range n.Content {
		unflow(child)
	}
}
