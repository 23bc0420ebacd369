package intent

import (
	"encoding/json"
	"strings"
)

// Overlay merges values as NetBox merges config contexts: objects deeply, while
// anything else, an empty object included, replaces what is below it. A nil
// layer is not there.
func Overlay(layers ...json.RawMessage) json.RawMessage {
	var merged json.RawMessage
	for _, layer := range layers {
		below, deep := AsObject(merged)
		above, _ := AsObject(layer)
		switch {
		case deep && len(above) > 0:
			for key, value := range above {
				below[key] = Overlay(below[key], value)
			}
			merged = JSON(below)
		case layer != nil:
			merged = layer
		}
	}
	return merged
}

// At nests a value under a path with dots.
func At(path string, value json.RawMessage) json.RawMessage {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		value = At(rest, value)
	}
	return JSON(Object{key: value})
}

// JSON encodes a value that cannot fail to encode. A nil inside an Object is null.
func JSON[T string | bool | []string | Object | []Object](value T) json.RawMessage {
	raw, _ := json.Marshal(value)
	return raw
}
