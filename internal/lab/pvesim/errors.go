package pvesim

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// Error is Proxmox's refusal of a call.
type Error struct {
	Status   int
	Message  string
	Problems schema.Problems // of a 400, by parameter
}

func (e *Error) Error() string {
	text := e.Message
	for _, key := range sortedKeys(e.Problems) {
		text += " " + key + ": " + e.Problems[key]
	}
	return text
}

// The statuses with which one node reports trouble in reaching another.
const (
	StatusNoConnection = 595 // nothing was sent
	StatusBrokeLater   = 596 // the call may have been carried out
)

// die is a handler's plain refusal, which is always a 500.
func die(format string, args ...any) error {
	return &Error{Status: http.StatusInternalServerError, Message: fmt.Sprintf(format, args...)}
}

func invalid(problems schema.Problems) error {
	return &Error{Status: http.StatusBadRequest, Message: "Parameter verification failed.", Problems: problems}
}

func badParam(name, format string, args ...any) error {
	return invalid(schema.Problems{name: fmt.Sprintf(format, args...)})
}

func forbidden(detail string) error {
	return &Error{Status: http.StatusForbidden, Message: "Permission check failed (" + detail + ")"}
}

func notImplemented(format string, args ...any) error {
	return &Error{Status: http.StatusNotImplemented, Message: fmt.Sprintf(format, args...)}
}

func asError(err error) *Error {
	var refusal *Error
	if errors.As(err, &refusal) {
		return refusal
	}
	return &Error{Status: http.StatusInternalServerError, Message: err.Error()}
}

func firstLine(text string) string {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}
