package netbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
)

// Error is a reply with a status other than 2xx.
type Error struct {
	Status  int
	request Request
	server  string
	body    []byte
}

// StatusOf returns the HTTP status in an error, or 0.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// IsDenied reports whether NetBox, or a preflight, has refused the token something.
func IsDenied(err error) bool {
	return StatusOf(err) == http.StatusForbidden || errors.As(err, new(*DeniedError))
}

func (e *Error) Error() string {
	detail := flatten(e.body, 0)
	switch {
	case e.badToken():
		return fmt.Sprintf("NetBox refused the token (%s); check PVEBOX_NETBOX_TOKEN, its expiry and its allowed addresses", strings.TrimSuffix(detail, "."))
	case e.Status == http.StatusForbidden && e.request.Model != nil && detail != "":
		return (&DeniedError{Model: e.request.Model, Action: actions[e.request.Method]}).Error()
	case e.Status == http.StatusNotFound && e.request.Method == http.MethodGet:
		return fmt.Sprintf("%s/api/%s is not found; check PVEBOX_NETBOX_URL, with any base path, and that NetBox is 4.2 or newer", e.server, e.request.path())
	case detail == "":
		return fmt.Sprintf("NetBox answered %s %s with %d %s and no explanation; look at its log, and at any proxy in front of it",
			e.request.Method, e.request.path(), e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("NetBox answered %s %s with %d: %s", e.request.Method, e.request.path(), e.Status, detail)
}

func (e *Error) badToken() bool {
	if e.Status != http.StatusForbidden && e.Status != http.StatusUnauthorized {
		return false
	}
	detail := strings.ToLower(flatten(e.body, 0))
	return strings.Contains(detail, "token") || strings.Contains(detail, "credentials") ||
		strings.Contains(detail, "inactive") || strings.Contains(detail, "source ip")
}

// rolledBack reports whether NetBox itself refused a write, so that none of it was saved.
func (e *Error) rolledBack() bool {
	switch e.Status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusPreconditionFailed, http.StatusNotFound, http.StatusRequestEntityTooLarge:
		return true
	case http.StatusForbidden:
		return !e.badToken()
	}
	return false
}

// crashed reports whether NetBox's own code failed, and so has stopped working on the request.
func (e *Error) crashed() bool {
	var crash struct{ Exception string }
	return e.Status == http.StatusInternalServerError && json.Unmarshal(e.body, &crash) == nil && crash.Exception != ""
}

// reason words the refusal of a single row.
func (e *Error) reason() string {
	if e.Status == http.StatusForbidden {
		return e.Error()
	}
	if detail := flatten(e.body, 0); detail != "" {
		return detail
	}
	return http.StatusText(e.Status)
}

// culprits returns why each row of a batch was refused, by its place, where the
// reply tells. Up to NetBox 4.6 only a create's does.
func (e *Error) culprits(batch []*Op) map[int]string {
	found := map[int]string{}
	var parallel []json.RawMessage
	if json.Unmarshal(e.body, &parallel) == nil && len(parallel) == len(batch) {
		for i, item := range parallel {
			if text := flatten(item, 0); text != "" && item[0] == '{' {
				found[i] = text
			}
		}
	}
	var keyed struct {
		Errors []struct {
			Index, ID *int
			Errors    json.RawMessage
		}
	}
	if json.Unmarshal(e.body, &keyed) != nil {
		return found
	}
	for _, item := range keyed.Errors {
		at := slices.IndexFunc(batch, func(op *Op) bool { return item.ID != nil && op.Row.ID == *item.ID })
		if item.Index != nil {
			at = *item.Index
		}
		if text := flatten(item.Errors, 0); text != "" && at >= 0 && at < len(batch) {
			found[at] = text
		}
	}
	return found
}

// unnamed are the keys of an error body that say nothing themselves.
var unnamed = []string{"detail", "__all__", "non_field_errors", "errors", "error"}

// flatten turns any of NetBox's error bodies into one line, and HTML into none.
func flatten(body []byte, depth int) string {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	var parts []string
	switch {
	case depth > 6:
	case json.Unmarshal(body, &text) == nil:
		parts = []string{text}
	case json.Unmarshal(body, &list) == nil:
		parts = lo.Map(list, func(item json.RawMessage, _ int) string { return flatten(item, depth+1) })
	case json.Unmarshal(body, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			part := flatten(object[key], depth+1)
			if part == "" || strings.HasSuffix(key, "_version") {
				continue
			}
			if !slices.Contains(unnamed, key) {
				part = key + ": " + part
			}
			parts = append(parts, part)
		}
	}
	return model.Line(strings.Join(parts, " "), 400)
}

var actions = map[string]string{
	http.MethodGet: "view", http.MethodOptions: "view", http.MethodPost: "add",
	http.MethodPatch: "change", http.MethodDelete: "delete",
}

// DeniedError means that the token lacks a permission. Trying again will not help.
type DeniedError struct {
	Model *Model
	// Action is view, add, change or delete.
	Action string
}

func (e *DeniedError) Error() string {
	fix := "grant it to the token's user under Admin > Permissions"
	if e.Action != "view" {
		fix += ", and let the token write"
	}
	return fmt.Sprintf("the NetBox token lacks the permission %s; %s", e.Model.Permission(e.Action), fix)
}
