package definition

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// MaxSize is the most bytes that a submitted definition may have.
const MaxSize = 64 << 10

// field is a row of the table from which both the parser and the JSON Schema come.
type field struct {
	name, about string
	optional    bool
	shape       shape
}

var (
	namePattern    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	imagePattern   = regexp.MustCompile(`^[a-z0-9.-]+$`)
	packagePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9+.=:~-]*$`)
	// keyPattern leaves no room for options such as command="..." before the key.
	keyPattern = regexp.MustCompile(`^\s*(ssh|ecdsa|sk)-[a-z0-9@.-]+[ \t]+[A-Za-z0-9+/=]+([ \t][^\r\n]*)?\s*$`)
)

var (
	nameText = text{max: 63, pattern: namePattern,
		rule: "1 to 63 lowercase letters, digits or hyphens, with no hyphen at either end"}
	packageText = text{max: 128, pattern: packagePattern,
		rule: "up to 128 lowercase letters, digits or + . - = : ~, beginning with a letter or digit"}
	keyText = text{max: 8192, pattern: keyPattern, trim: true, identify: keyMaterial,
		rule: "one line of a .pub file, without options and of up to 8192 bytes; paste the key itself, not its path"}
)

// document describes a definition whose values go into d.
func document(d *Definition) object {
	return object{
		{name: "apiVersion", shape: literal(APIVersion)},
		{name: "kind", shape: literal(Kind)},
		{name: "metadata", shape: object{
			{name: "name", about: "VMs tagged " + TagPrefix + "NAME are built from it", shape: nameText.into(&d.Name)},
			{name: "description", optional: true, shape: text{max: 1024, rule: "a text of up to 1024 bytes"}.into(&d.Description)},
		}},
		{name: "spec", shape: object{
			{name: "image", about: "definitions.images in the config maps it to a template",
				shape: text{max: 64, pattern: imagePattern, rule: "1 to 64 lowercase letters, digits, dots or hyphens"}.into(&d.Image)},
			{name: "resources", shape: object{
				{name: "cpu", shape: number{&d.CPU, 1, 64}},
				{name: "memoryMiB", shape: number{&d.MemoryMiB, 256, 262144}},
				{name: "diskGiB", about: "The size of the boot disk", shape: number{&d.DiskGiB, 4, 4096}},
			}},
			{name: "provisioning", shape: object{
				{name: "cloudInit", shape: flag{mustBeTrue: true}},
				{name: "sshAuthorizedKeys", about: "OpenSSH public keys", shape: list{&d.SSHKeys, 1, 16, keyText}},
				{name: "packages", about: "Installed at the first boot; NAME=VERSION pins one", optional: true, shape: list{&d.Packages, 0, 128, packageText}},
			}},
			{name: "lifecycle", optional: true, shape: object{
				{name: "snapshotAfterProvisioning", about: "Take one snapshot once cloud-init has finished", optional: true, shape: flag{value: &d.Snapshot}},
			}},
		}},
	}
}

// IsName reports whether a definition can have that name.
func IsName(name string) bool {
	_, ok := nameText.identity(name)
	return ok
}

// keyMaterial is a key without its comment, so that one key is not listed under two names.
func keyMaterial(line string) (string, bool) {
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil || len(options) > 0 || key.Type() != strings.Fields(line)[0] {
		return "", false
	}
	_, isCertificate := key.(*ssh.Certificate)
	hidden := slices.ContainsFunc([]rune(line), func(r rune) bool { return r != '\t' && invisible(r) })
	return string(key.Marshal()), !isCertificate && !hidden
}
