package proxmox

import (
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	pve "github.com/luthermonson/go-proxmox"
)

// ParseBool reads any of the ways in which Proxmox spells a boolean.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "1", "on", "yes", "true":
		return true, true
	case "0", "off", "no", "false":
		return false, true
	}
	return false, false
}

var sizePattern = regexp.MustCompile(`^(\d{1,30}(?:\.\d{1,30})?)(?:([KMGTkmgt])(?:iB)?)?$`)

// ParseSize reads a disk's size: binary K, M, G or T, or bytes with no unit. A
// fraction of a byte is dropped, as in Proxmox.
func ParseSize(text string) (bytes int64, err error) {
	m := sizePattern.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size; write a number and K, M, G or T, such as 32G", text)
	}
	whole, fraction, _ := strings.Cut(m[1], ".")
	size, _ := new(big.Int).SetString(whole+fraction, 10)
	if m[2] != "" {
		size.Lsh(size, 10*uint(1+strings.Index("KMGT", strings.ToUpper(m[2]))))
	}
	size.Quo(size, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil))
	if !size.IsInt64() {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return size.Int64(), nil
}

// MiB converts bytes, rounding up.
func MiB(bytes int64) int64 {
	const mib = 1 << 20
	if bytes%mib > 0 {
		return bytes/mib + 1
	}
	return bytes / mib
}

// SplitTags reads a list of tags, in its order and case, without repeats.
func SplitTags(text string) []string {
	var tags []string
	for tag := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == ',' || r == 0 || unicode.IsSpace(r) }) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

// EncodeSSHKeys gives the value of the option sshkeys, which is percent-encoded
// on top of the request's own encoding.
func EncodeSSHKeys(text string) string { return pve.EncodeSSHKeys(text) }

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// DecodeSSHKeys percent-decodes once. A "+" is part of a key and stays, as does
// a bad escape. A byte that is not UTF-8 becomes U+FFFD.
func DecodeSSHKeys(text string) string {
	decoded := percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		char, _ := url.PathUnescape(escape) // The pattern admits no bad one.
		return char
	})
	return string([]rune(decoded))
}

const dnsLabel = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`

var (
	dnsNamePattern   = regexp.MustCompile(`^(` + dnsLabel + `\.)*` + dnsLabel + `$`)
	tagPattern       = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9_+.-]*$`)
	unsafeInFileName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
)

// IsDNSName reports whether Proxmox takes text as a guest's name.
func IsDNSName(text string) bool { return len(text) <= 255 && dnsNamePattern.MatchString(text) }

// IsTag reports whether Proxmox takes text as one tag.
func IsTag(text string) bool { return tagPattern.MatchString(text) }

// NormalizeFileName gives the name under which Proxmox stores an upload or a
// download: no folder, and "_" for each unusual character.
func NormalizeFileName(name string) string {
	name = strings.TrimSuffix(name, "\n")
	return unsafeInFileName.ReplaceAllString(name[strings.LastIndexAny(name, `/\`)+1:], "_")
}
