package validate

import (
	"errors"
	"fmt"
	"testing"

	"pvebox/internal/definition"
	"pvebox/internal/resource/intent"
)

func TestAHoldIsKnownByItsCause(t *testing.T) {
	known := []Fault{{Path: "proxmox.cpu", Reason: "unknown key"}, {Path: "proxmox", Reason: "must be an object"}, {Reason: "it was edited"}}
	for _, c := range []struct {
		name  string
		cause error
		want  bool
	}{
		{"the same fault", fmt.Errorf("in the context, %w", intent.Problem{Path: "proxmox", Reason: "must be an object"}), true},
		{"the same key in other words", intent.Problem{Path: "proxmox.cpu", Reason: "is for VMs"}, true},
		{"another fault of the whole context", intent.Problem{Path: "proxmox", Reason: "is too large"}, false},
		{"another key", intent.Problem{Path: "proxmox.bios", Reason: "unknown value"}, false},
		{"a damaged definition", fmt.Errorf("web cannot be used: %w", &definition.Fault{Message: "it was edited"}), true},
		{"only the same words", errors.New("proxmox.cpu: unknown key"), false},
		{"no cause", nil, false},
	} {
		if got := isKnown(c.cause, known); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
