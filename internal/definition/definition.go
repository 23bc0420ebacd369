// Package definition reads environment definitions: named recipes from which
// any number of VMs are built.
//
// [Parse] is strict, and its errors never repeat what was submitted. A
// definition is known by the SHA-256 of its canonical form, and is kept as a
// [Record]. The package does no I/O: package store keeps records in NetBox.
package definition

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// The literals that every definition begins with.
const (
	APIVersion = "vmanyware.dev/v1"
	Kind       = "Environment"
)

// Definition is a valid definition, with its defaults filled in.
type Definition struct {
	Name, Description string
	// Image is mapped to a template by the config.
	Image                   string
	CPU, MemoryMiB, DiskGiB int
	SSHKeys, Packages       []string
	// Snapshot asks for one snapshot, once cloud-init has finished.
	Snapshot bool
}

// Canonical is the definition as YAML in one fixed layout. Stored hashes depend
// on every byte of it, so it is written here and not by the YAML library, whose
// choice of quotes and folds may change.
func (d *Definition) Canonical() string {
	return fmt.Sprintf(`apiVersion: %s
kind: %s
metadata:
  name: %s
  description: %s
spec:
  image: %s
  resources:
    cpu: %d
    memoryMiB: %d
    diskGiB: %d
  provisioning:
    cloudInit: true
    sshAuthorizedKeys:%s
    packages:%s
  lifecycle:
    snapshotAfterProvisioning: %t
`, APIVersion, Kind, scalar(d.Name), scalar(d.Description), scalar(d.Image),
		d.CPU, d.MemoryMiB, d.DiskGiB, sequence(d.SSHKeys), sequence(d.Packages), d.Snapshot)
}

// Hash is the SHA-256 of the canonical form, in hex.
func (d *Definition) Hash() string { return digest(d.Canonical()) }

// Summary is what validating a definition tells of it.
type Summary struct {
	Name string `json:"name"`
	// YAML is the canonical form, and Hash its SHA-256.
	YAML string `json:"yaml"`
	Hash string `json:"hash"`
}

// Summary returns the definition's name, canonical form and hash.
func (d *Definition) Summary() Summary { return Summary{d.Name, d.Canonical(), d.Hash()} }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func sequence(items []string) string {
	if len(items) == 0 {
		return " []"
	}
	var b strings.Builder
	for _, item := range items {
		b.WriteString("\n    - " + scalar(item))
	}
	return b.String()
}

var (
	plain = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9 .,+=/@_~-]*[A-Za-z0-9.+=/@_~-])?$`)
	// keyword is what some version of YAML would not read as text.
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// scalar writes a text bare where no reader could mistake it, and else in double quotes.
func scalar(text string) string {
	if plain.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r == '\n':
			b.WriteString(`\n`)
		case invisible(r):
			fmt.Fprintf(&b, `\u%04X`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

// invisible is a fixed list, as Unicode's own tables grow: controls, line
// separators, marks that reorder text, the BOM and the last two non-characters.
func invisible(r rune) bool {
	return r < 0x20 || 0x7f <= r && r <= 0x9f || 0x2028 <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069 ||
		r == 0xfeff || r == 0xfffe || r == 0xffff
}
