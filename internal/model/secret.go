package model

import "errors"

// Secret holds a credential. It prints as "[hidden]" in every format; the text
// sits behind a function so that fmt cannot reach it through an outer struct.
type Secret struct{ read func() string }

// NewSecret wraps a fixed text. An empty text gives the zero Secret.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{func() string { return text }}
}

// SecretFrom wraps a source that may change, such as a file.
func SecretFrom(read func() string) Secret { return Secret{read} }

// IsSet reports whether there is a credential.
func (s Secret) IsSet() bool { return s.read != nil }

// Reveal returns the text. It is for the request that needs it, and nothing else.
func (s Secret) Reveal() string {
	if s.read == nil {
		return ""
	}
	return s.read()
}

func (Secret) String() string { return "[hidden]" }

// MarshalText covers JSON, YAML and slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// ErrUnsaved means that a token was made, and its secret is lost.
var ErrUnsaved = errors.New("its secret could not be saved")
