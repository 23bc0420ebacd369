// Package nocloud makes the CD-ROM from which cloud-init configures a VM.
//
// Proxmox's own cloud-init drive cannot name packages, and its API cannot upload
// a snippet that does. A [Seed] says all that the drive would, from the same
// options of the VM, and adds the packages and a person's own user data.
package nocloud

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/crypto/bcrypt"

	"pvebox/internal/iso"
	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// Seed is what a VM is told at its boot.
type Seed struct {
	// Config is the VM's: its name, NICs and cloud-init options are read.
	Config   proxmox.Config
	VMID     int
	Packages []string
	// UserData is a person's own. All else then goes in the vendor data, over which cloud-init lays it.
	UserData string
	// Password is the login's. Proxmox shows only a mask of its own copy.
	Password model.Secret
	// Serial is raised to make a new instance of a seed that differs only in its password.
	Serial int
}

// agentPackage is started once it is installed, as some distributions wait for the next boot.
const agentPackage = "qemu-guest-agent"

type userData struct {
	Hostname    string        `yaml:"hostname"`
	FQDN        string        `yaml:"fqdn"`
	ManageHosts bool          `yaml:"manage_etc_hosts"`
	User        *login        `yaml:"user,omitempty"`
	Users       []string      `yaml:"users"`
	DisableRoot *bool         `yaml:"disable_root,omitempty"`
	Password    string        `yaml:"password,omitempty"`
	Expiry      expiry        `yaml:"chpasswd"`
	Keys        []string      `yaml:"ssh_authorized_keys,omitempty"`
	Update      bool          `yaml:"package_update"`
	Upgrade     bool          `yaml:"package_upgrade"`
	Packages    []declaration `yaml:"packages,omitempty"`
	Commands    [][]string    `yaml:"runcmd,omitempty"`
}

type login struct {
	Name string `yaml:"name"`
}

type expiry struct {
	Expire bool `yaml:"expire"`
}

// declaration is NAME or NAME=VERSION.
type declaration string

// MarshalYAML writes a version in the form that cloud-init translates for each package manager.
func (d declaration) MarshalYAML() (any, error) {
	if name, version, _ := strings.Cut(string(d), "="); version != "" {
		return []string{name, version}, nil
	}
	return string(d), nil
}

type metaData struct {
	InstanceID string `yaml:"instance-id"`
	Hostname   string `yaml:"local-hostname"`
}

func (s Seed) user() userData {
	name := cmp.Or(s.Config["name"], fmt.Sprint("VM", s.VMID))
	host, _, qualified := strings.Cut(name, ".")
	u := userData{Hostname: host, FQDN: name, ManageHosts: true, Users: []string{"default"}, Update: true}
	if domains := words(s.Config["searchdomain"]); !qualified && len(domains) > 0 {
		u.FQDN += "." + domains[0]
	}
	if user := s.Config["ciuser"]; user != "" {
		if u.User = (&login{user}); user == "root" {
			u.DisableRoot = new(false)
		}
	}
	for line := range strings.Lines(proxmox.DecodeSSHKeys(s.Config["sshkeys"])) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			u.Keys = append(u.Keys, line)
		}
	}
	u.Upgrade = s.Config["ciupgrade"] == "" || s.Config.Bool("ciupgrade")
	for _, text := range s.Packages {
		u.Packages = append(u.Packages, declaration(text))
	}
	if slices.ContainsFunc(s.Packages, func(text string) bool { return strings.HasPrefix(text+"=", agentPackage+"=") }) {
		u.Commands = [][]string{{"sh", "-c", "systemctl start " + agentPackage + " || true"}}
	}
	return u
}

func words(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ' ' || r == ',' || r == ';' })
}

// ID stands for all that the seed says, but for the password. It is the instance
// id, so cloud-init takes the first boot with a new one for a first boot.
func (s Seed) ID() string {
	// The inputs are hashed, not the files: a new layout of those must not make a first boot.
	u := s.user()
	parts := []string{fmt.Sprint(s.VMID, s.Serial, u.Upgrade), u.FQDN, s.Config["ciuser"], s.Config["nameserver"], s.Config["searchdomain"],
		strings.Join(u.Keys, "\n"), strings.Join(s.Packages, " ")}
	for _, nic := range s.nics() {
		parts = append(parts, nic.name, nic.mac, nic.settings.Sorted())
	}
	if s.UserData != "" {
		parts = append(parts, s.UserData)
	}
	return model.Hash(parts...)
}

// Files are the seed's contents. The password is in them only as a salted hash.
func (s Seed) Files() ([]iso.File, error) {
	user := s.user()
	if s.Password.IsSet() {
		hash, err := bcrypt.GenerateFromPassword([]byte(s.Password.Reveal()), bcrypt.DefaultCost)
		if err != nil {
			return nil, fmt.Errorf("hash the cloud-init password: %w", err)
		}
		user.Password = string(hash)
	}
	files := []iso.File{
		{Path: "user-data", Content: append([]byte("#cloud-config\n"), encode(user)...)},
		{Path: "meta-data", Content: encode(metaData{"pvebox-" + s.ID(), user.Hostname})},
	}
	if s.UserData != "" {
		files[0].Path = "vendor-data"
		files = append(files, iso.File{Path: "user-data", Content: []byte(s.UserData + "\n")})
	}
	// Without the file, cloud-init asks DHCP on the first NIC.
	if network := s.network(); len(network.Config) > 0 {
		files = append(files, iso.File{Path: "network-config", Content: encode(network)})
	}
	return files, nil
}

// Image is the seed as a CD-ROM.
func (s Seed) Image() ([]byte, error) {
	files, err := s.Files()
	if err != nil {
		return nil, err
	}
	return iso.Build("cidata", files)
}

func encode[T userData | metaData | networkData](value T) []byte {
	text, _ := yaml.Marshal(value) // They hold only texts, flags and lists.
	return text
}
