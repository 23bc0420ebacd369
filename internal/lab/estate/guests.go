package estate

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"pvebox/internal/lab/pvesim"
)

// builder makes one guest. Each has its own random stream, so a larger estate starts with the same guests.
type builder struct {
	Options
	index  int
	random *rand.Rand
	guest  pvesim.Guest
}

func (o Options) guest(index int) pvesim.Guest {
	b := &builder{Options: o, index: index, random: rand.New(rand.NewPCG(o.Seed, uint64(index)))}
	b.guest = pvesim.Guest{VMID: firstVMID + index, Kind: pvesim.QEMU, Node: o.nodeName(index % o.Nodes), Running: true}
	switch {
	case o.Shape == Bench:
		b.benchVM()
	case index%50 == 0 && o.Guests >= 10:
		b.vmTemplate()
	case index%50 == 25:
		b.containerTemplate()
	case index%4 == 3:
		b.container()
		b.decorate()
		b.operate()
	default:
		b.mixedVM()
		b.decorate()
		b.operate()
	}
	return b.guest
}

func (b *builder) oneOf(choices ...string) string { return choices[b.random.IntN(len(choices))] }

func (b *builder) percent(chance int) bool { return b.random.IntN(100) < chance }

func (b *builder) hostname() string {
	return b.name(fmt.Sprintf("%s-%03d", b.oneOf("web", "db", "app", "cache", "mail", "ci", "dns", "proxy"), b.index))
}

func (b *builder) mac(nic int) string {
	number := b.index*2 + nic
	return fmt.Sprintf("BC:24:11:%02X:%02X:%02X", 0x80+b.Range, number>>8, number&0xff)
}

func (b *builder) subnet(nic int) int { return nic*subnetsPerNIC + b.index/hostsPerSubnet }

func (b *builder) ipv4(nic int) string {
	return b.address(b.subnet(nic), 10+b.index%hostsPerSubnet).String()
}

func (b *builder) ipv6() string {
	return fmt.Sprintf("2001:db8:%x::%x/64", 0x100+b.Range, 0x10+b.index)
}

func (b *builder) tag() int { return b.vlan(b.index % guestVLANs) }

func (b *builder) volume(storage, prefix string, number int) string {
	if storage == "shared" {
		return fmt.Sprintf("shared:%d/%s-%[1]d-disk-%[3]d.qcow2", b.guest.VMID, prefix, number)
	}
	return fmt.Sprintf("%s:%s-%d-disk-%d", storage, prefix, b.guest.VMID, number)
}

// vm fills in what every VM has: one disk and one NIC.
func (b *builder) vm(storage string) pvesim.Options {
	b.guest.Config = pvesim.Options{
		"name": b.hostname(), "cores": b.oneOf("1", "2", "2", "4", "8"), "sockets": "1", "memory": b.oneOf("1024", "2048", "4096", "8192"),
		"cpu": "x86-64-v2-AES", "ostype": "l26", "scsihw": "virtio-scsi-single", "boot": "order=scsi0;net0", "agent": "1",
		"smbios1": fmt.Sprintf("uuid=%08x-%04x-4000-8000-%012x", b.random.Uint32(), b.Range, b.index),
		"scsi0":   b.volume(storage, "vm", 0) + ",discard=on,iothread=1,size=" + b.oneOf("16G", "32G", "64G"),
		"net0":    fmt.Sprintf("virtio=%s,bridge=vmbr0,tag=%d", b.mac(0), b.tag()),
	}
	return b.guest.Config
}

// report makes the agent report one IPv4 address on each of the first NICs.
func (b *builder) report(nics int) {
	list := []pvesim.GuestInterface{{Name: "lo", MAC: "00:00:00:00:00:00", Addresses: []string{"127.0.0.1/8"}}}
	for nic := range nics {
		list = append(list, pvesim.GuestInterface{Name: fmt.Sprint("eth", nic), MAC: strings.ToLower(b.mac(nic)), Addresses: []string{b.ipv4(nic)}})
	}
	b.guest.Agent.Interfaces = list
}

func (b *builder) benchVM() {
	config := b.vm("local-lvm")
	config["scsi1"] = b.volume("local-lvm", "vm", 1) + ",size=100G"
	config["net1"] = "virtio=" + b.mac(1) + ",bridge=vmbr1"
	b.report(2)
	if b.index%10 == 9 {
		b.snapshot("before-upgrade", "", 3)
	}
}

func (b *builder) mixedVM() {
	storage := b.oneOf("local-lvm", "shared")
	switch {
	case isReplicated(b.index):
		storage = "local-zfs"
	case isUnderHA(b.index):
		storage = "shared"
	}
	config, nics := b.vm(storage), 1
	if b.percent(40) {
		config["scsi1"] = b.volume(storage, "vm", 1) + ",backup=0,size=" + b.oneOf("100G", "500G", "2T", "2252M")
	}
	if b.percent(30) {
		config["net1"], nics = "virtio="+b.mac(1)+",bridge="+b.oneOf("vmbr1", "vmbr1,mtu=1400", b.dmz()), 2
	}
	switch b.index % 8 {
	case 1, 2, 5:
		b.cloudInit(storage)
		config["ipconfig0"] = "ip=" + b.ipv4(0) + ",gw=" + b.gateway(b.subnet(0))
		if b.percent(40) {
			config["ipconfig0"] += ",ip6=" + b.ipv6()
		}
	case 4: // an appliance, which tells nothing
		delete(config, "agent")
		config["ostype"] = "other"
	case 6:
		config["ostype"], config["machine"], config["bios"], config["sockets"] = "win11", "pc-q35-9.0", "ovmf", "2"
		config["efidisk0"] = b.volume(storage, "vm", 2) + ",efitype=4m,size=4M"
		config["ide0"] = "none,media=cdrom"
		b.report(nics)
	default:
		b.report(nics)
		b.guest.Agent.Interfaces = append(b.guest.Agent.Interfaces,
			pvesim.GuestInterface{Name: "docker0", MAC: "02:42:0a:0b:0c:0d", Addresses: []string{"172.17.0.1/16"}})
	}
}

func (b *builder) cloudInit(storage string) {
	volume := fmt.Sprintf("%s:vm-%d-cloudinit", storage, b.guest.VMID)
	if storage == "shared" {
		volume = fmt.Sprintf("shared:%d/vm-%[1]d-cloudinit.qcow2", b.guest.VMID)
	}
	config := b.guest.Config
	config["ide2"], config["ciuser"] = volume+",media=cdrom", b.oneOf("ops", "debian", "deploy")
	config["sshkeys"] = strings.ReplaceAll(url.QueryEscape(b.publicKey()), "+", "%20")
}

// publicKey returns a well-formed key of random bytes, to which nobody has the private half.
func (b *builder) publicKey() string {
	raw := make(ed25519.PublicKey, ed25519.PublicKeySize)
	for i := range raw {
		raw[i] = byte(b.random.Uint32())
	}
	key, _ := ssh.NewPublicKey(raw) // fails only for another length
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " ops@example.net\n"
}

func (b *builder) vmTemplate() {
	config := b.vm("shared")
	b.cloudInit("shared")
	config["name"], config["template"], config["ipconfig0"] = b.name("debian-12"), "1", "ip=dhcp"
	if b.index > 0 {
		config["name"] = b.name("image-" + strconv.Itoa(b.index))
	}
	config["scsi0"] = b.volume("shared", "base", 0) + ",discard=on,iothread=1,size=8G"
	b.guest.Running = false
}

func (b *builder) container() {
	b.guest.Kind = pvesim.LXC
	b.guest.Config = pvesim.Options{
		"hostname": b.hostname(), "arch": "amd64", "ostype": b.oneOf("debian", "ubuntu", "alpine"), "unprivileged": "1",
		"cores": b.oneOf("1", "2"), "memory": b.oneOf("512", "1024", "2048"), "swap": "512", "features": "nesting=1",
		"rootfs": b.volume("local-lvm", "vm", 0) + ",size=8G",
		"net0": fmt.Sprintf("name=eth0,bridge=vmbr0,gw=%s,hwaddr=%s,ip=%s,tag=%d,type=veth",
			b.gateway(b.subnet(0)), b.mac(0), b.ipv4(0), b.tag()),
	}
	if b.percent(40) {
		b.guest.Config["mp0"] = b.volume("local-lvm", "vm", 1) + ",mp=/data,backup=1,size=50G"
	}
	if b.percent(15) {
		b.guest.Config["mp1"] = "/tank/media,mp=/media,ro=1"
	}
}

func (b *builder) containerTemplate() {
	b.container()
	config := b.guest.Config
	delete(config, "mp0")
	delete(config, "mp1")
	config["hostname"], config["template"] = b.name("base-"+strconv.Itoa(b.index)), "1"
	config["rootfs"] = b.volume("local-lvm", "base", 0) + ",size=8G"
	config["net0"] = "name=eth0,bridge=vmbr0,hwaddr=" + b.mac(0) + ",ip=dhcp,type=veth"
	b.guest.Running = false
}

// decorate adds what people add to their guests.
func (b *builder) decorate() {
	config := b.guest.Config
	b.guest.Running, b.guest.Pool = b.percent(85), b.oneOf("", "production", "staging")
	if tags := b.oneOf("", "prod", "backup;prod", "canary;staging", "test"); tags != "" {
		config["tags"] = tags
	}
	if b.percent(60) {
		config["onboot"] = "1"
	}
	if b.percent(25) {
		config["description"] = b.oneOf("Owned by the platform team.", "Rebuilt every night.\nKeep nothing here.", "Zürich office, 100% uptime wanted")
	}
}
