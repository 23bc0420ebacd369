package intent

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// UserData is a text for cloud-init, of many lines. It never reaches a guest's config.
const UserData Type = "user data"

const maxUserData = 64 << 10

// userData checks what cloud-init would skip in silence. Its errors quote nothing, as the text may hold a secret.
func userData(raw json.RawMessage) (string, error) {
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return "", errors.New("it must be one text, not a list or an object")
	}
	// A script whose lines end as a browser's do does not run.
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	first, _, _ := strings.Cut(text, "\n")
	var keys map[string]yaml.Node
	switch {
	case len(text) > maxUserData:
		return "", fmt.Errorf("it may have at most %d KiB", maxUserData>>10)
	case strings.HasPrefix(first, "#!"):
	case strings.TrimSpace(first) != "#cloud-config":
		return "", errors.New("its first line must be #cloud-config, or start with #! for a script")
	case yaml.Unmarshal([]byte(text), &keys) != nil:
		return "", errors.New("it is not valid YAML of keys and values; check it with: cloud-init schema --config-file FILE")
	}
	return text, nil
}
