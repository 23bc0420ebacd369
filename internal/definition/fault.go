package definition

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
)

// Code names a kind of fault, for programs.
type Code string

// The faults of a submitted text.
const (
	TooLarge       Code = "definition_too_large"
	InvalidYAML    Code = "invalid_yaml"
	UnknownField   Code = "unknown_field"
	DuplicateField Code = "duplicate_field"
	MissingField   Code = "missing_field"
	InvalidValue   Code = "invalid_value"
	PrivateKey     Code = "private_key"
	// TooManyFaults only ever ends a list of others.
	TooManyFaults Code = "too_many_faults"
)

// The faults of a stored record.
const (
	Exists      Code = "definition_exists"
	NotFound    Code = "definition_not_found"
	Damaged     Code = "definition_damaged"
	NewerFormat Code = "definition_newer_format"
)

// Fault is one thing that is wrong. No part of it comes from the submitted text.
type Fault struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field is a path such as "spec.resources.cpu". For an unknown field it is the parent's.
	Field string `json:"field"`
	Line  int    `json:"line,omitempty"`
}

func (f *Fault) Error() string {
	text := f.Message
	if f.Field != "" {
		text = f.Field + ": " + text
	}
	if f.Line > 0 {
		text = fmt.Sprintf("line %d: %s", f.Line, text)
	}
	return text
}

// Faults is all that is wrong with a text. errors.As finds the first [*Fault].
type Faults []*Fault

func (fs Faults) Error() string {
	lines := lo.Map(fs, func(f *Fault, _ int) string { return f.Error() })
	return strings.Join(lines, "\n")
}

func (fs Faults) Unwrap() error { return fs[0] }
