package pvesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

// Agent is the inside of a guest: what a VM's agent answers, and what a
// container's interfaces are. The zero value reports each NIC with its static
// addresses (ipconfigN at the last start, or a container's ip=) and a link-local one.
// A VM still needs "agent: 1" in its config.
type Agent struct {
	// DHCP gives each NIC without a static IPv4 address one from [Spec.Lease].
	// The lease follows the NIC's bridge and VLAN as of the last start.
	DHCP bool
	// Interfaces, if not nil, is reported as it is, in place of the NICs.
	Interfaces []GuestInterface
	// Raw, if set, is the JSON of the whole list: a VM's "result", or a container's "data".
	Raw string

	// OS is the answer to get-osinfo. The default is Debian 12, or Windows Server 2022 if the ostype is one of Windows.
	OS Options

	Silent  bool          // the agent is not running
	Refused bool          // the guest has disabled every command
	Delay   time.Duration // added to each answer

	// Commands holds what each command line prints. "cloud-init status" works without.
	Commands map[string]Output
	// Files holds files by path. Those that mark the end of cloud-init are there without.
	Files map[string]string
	// CloudInitBusy means that cloud-init has not finished.
	CloudInitBusy bool
	// IgnoresShutdown makes a shutdown or reboot time out, unless it is forced.
	IgnoresShutdown bool
}

// GuestInterface is a network interface as the guest sees it.
type GuestInterface struct {
	Name      string
	MAC       string   // "" leaves the key out
	Addresses []string // with masks; nil leaves the key out
}

// Output is the result of a command in a guest.
type Output struct {
	Stdout   string
	ExitCode int
	Running  bool // it never exits
}

// Lease is a NIC's request for an address.
type Lease struct {
	VMID, NIC int
	Bridge    string
	VLAN      int
}

// DefaultLease gives an address in 10.N.0.0/16, where N follows the VLAN, or the bridge if there is none.
func DefaultLease(l Lease) netip.Prefix {
	_, bridge := schema.Slot(l.Bridge)
	network := l.VLAN % 240
	if l.VLAN == 0 {
		network = 241 + bridge%13
	}
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(network), byte(l.VMID/250 + 64*l.NIC), byte(l.VMID%250 + 2)}), 16)
}

// addressing returns a NIC's ip and ip6 settings.
func (g *guest) addressing(nic string, options Options) Options {
	if g.kind == QEMU {
		nic = "ipconfig" + strings.TrimPrefix(nic, "net")
	}
	return g.parse(nic, options[nic])
}

func (s *Sim) isBooting(g *guest) bool { return s.now().Sub(g.startedAt) < s.bootDelay }

func (s *Sim) guestInterfaces(g *guest) []GuestInterface {
	if g.agent.Interfaces != nil {
		return g.agent.Interfaces
	}
	list := []GuestInterface{{"lo", "00:00:00:00:00:00", []string{"127.0.0.1/8", "::1/128"}}}
	for _, key := range g.nics() {
		_, index := schema.Slot(key)
		nic := g.parse(key, g.current[key])
		inside := GuestInterface{Name: cmp.Or(nic["name"], fmt.Sprint("eth", index)), MAC: strings.ToLower(nic["macaddr"] + nic["hwaddr"])}
		if !nic.on("link_down") {
			inside.Addresses = s.addresses(g, key, inside.MAC)
		}
		list = append(list, inside)
	}
	return list
}

func (s *Sim) addresses(g *guest, key, mac string) (addresses []string) {
	settings := g.addressing(key, g.current)
	if g.kind == QEMU {
		settings = g.addressing(key, g.booted)
	}
	asksDHCP := settings["ip"] == "dhcp" || g.kind == QEMU && settings["ip"] == ""
	if asksDHCP && (g.agent.DHCP || s.spec.DHCP) && !s.isBooting(g) {
		_, index := schema.Slot(key)
		plugged := g.parse(key, cmp.Or(g.booted[key], g.current[key]))
		settings["ip"] = s.spec.Lease(Lease{g.vmid, index, plugged["bridge"], plugged.number("tag", 0)}).String()
	}
	for _, version := range []string{"ip", "ip6"} {
		if _, err := netip.ParsePrefix(settings[version]); err == nil {
			addresses = append(addresses, settings[version])
		}
	}
	if o := strings.Split(mac, ":"); len(o) == 6 {
		linkLocal, _ := netip.ParsePrefix(fmt.Sprintf("fe80::%s%s:%sff:fe%s:%s%s/64", o[0], o[1], o[2], o[3], o[4], o[5]))
		addresses = append(addresses, linkLocal.String())
	}
	return addresses
}

// interfaceRows encodes the interfaces as the agent does, or as Proxmox does for a container.
func (s *Sim) interfaceRows(g *guest) reply {
	if g.agent.Raw != "" {
		return json.RawMessage(g.agent.Raw)
	}
	rows := []object{}
	for _, inside := range s.guestInterfaces(g) {
		row, entries := object{"name": inside.Name}, []object{}
		for _, cidr := range inside.Addresses {
			address, bits, _ := strings.Cut(cidr, "/")
			version := g.kind.pick("ipv4", "inet")
			if strings.Contains(address, ":") {
				version = g.kind.pick("ipv6", "inet6")
			}
			entry := Options{"ip-address": address, "ip-address-type": version, "prefix": bits}
			if entries = append(entries, entry.object(g.kind.pick("prefix", ""))); g.kind == LXC {
				row[version] = cidr
			}
		}
		if inside.Addresses != nil {
			row["ip-addresses"] = entries
		}
		if inside.MAC != "" {
			row["hardware-address"], row[g.kind.pick("hardware-address", "hwaddr")] = inside.MAC, inside.MAC
		}
		rows = append(rows, row)
	}
	return rows
}

func (s *Sim) containerInterfaces(c *call, g *guest) (reply, error) {
	if !g.running || g.agent.Silent {
		return nil, nil
	}
	c.delay += g.agent.Delay
	return s.interfaceRows(g), nil
}

func (s *Sim) agentRoutes() []route {
	command := func(methodAndPath, privilege string, handle guestHandler) route {
		anyOf := []string{"VM.Monitor"}
		if s.spec.Major >= 9 {
			anyOf = strings.Fields(privilege + " VM.GuestAgent.Unrestricted")
		}
		return s.guestRoute(QEMU, methodAndPath, s.withAgent(handle), anyOf...).withoutQuorum()
	}
	query := func(methodAndPath string, result func(*guest) reply) route {
		return command(methodAndPath, "VM.GuestAgent.Audit", func(_ *call, g *guest) (reply, error) {
			if g.agent.Refused {
				return object{"result": object{"error": object{"class": "CommandNotFound", "desc": commandDisabled}}}, nil
			}
			return object{"result": result(g)}, nil
		})
	}
	return []route{
		query("GET /agent/network-get-interfaces", s.interfaceRows),
		query("POST /agent/ping", func(*guest) reply { return object{} }),
		query("GET /agent/info", func(*guest) reply { return object{"version": "7.2.0", "supported_commands": []object{}} }),
		query("GET /agent/get-host-name", func(g *guest) reply { return object{"host-name": g.name()} }),
		query("GET /agent/get-fsinfo", func(*guest) reply { return []object{} }),
		query("GET /agent/get-osinfo", osInfo),
		command("POST /agent/exec", "", agentExec),
		command("GET /agent/exec-status", "", agentExecStatus),
		command("GET /agent/file-read", "VM.GuestAgent.FileRead", agentFileRead),
	}
}

// Linux returns what the agent reports of a distribution, from the fields of its os-release.
func Linux(id, name, versionID, prettyName string) Options {
	return Options{
		"id": id, "name": name, "version-id": versionID, "version": strings.TrimPrefix(prettyName, name+" "), "pretty-name": prettyName,
		"kernel-release": "6.1.0-37-amd64", "kernel-version": "#1 SMP PREEMPT_DYNAMIC", "machine": "x86_64",
	}
}

// WindowsServer returns what the agent reports of Windows Server of a year, such as "2022".
func WindowsServer(year string) Options {
	return Options{
		"id": "mswindows", "name": "Microsoft Windows", "version-id": year, "version": "Microsoft Windows Server " + year,
		"pretty-name": "Windows Server " + year + " Standard", "variant": "server", "variant-id": "server",
		"kernel-release": "20348", "kernel-version": "10.0", "machine": "x86_64",
	}
}

func osInfo(g *guest) reply {
	switch {
	case g.agent.OS != nil:
		return g.agent.OS
	case isWindows(g.current["ostype"]):
		return WindowsServer("2022")
	}
	return Linux("debian", "Debian GNU/Linux", "12", "Debian GNU/Linux 12 (bookworm)")
}

const (
	commandDisabled  = "The command has been disabled for this instance"
	silentAgentDelay = 3 * time.Second
)

func (s *Sim) withAgent(handle guestHandler) guestHandler {
	return func(c *call, g *guest) (reply, error) {
		switch {
		case !g.current.has("agent"):
			return nil, die("No QEMU guest agent configured")
		case !g.running:
			return nil, die("%s is not running", g.label())
		case !g.parse("agent", g.booted["agent"]).on("enabled"), g.agent.Silent, g.qmpStatus != "", s.isBooting(g):
			s.stall(c, silentAgentDelay)
			return nil, die("QEMU guest agent is not running")
		}
		c.delay += g.agent.Delay
		return handle(c, g)
	}
}

func agentExec(c *call, g *guest) (reply, error) {
	line := strings.ReplaceAll(c.params["command"], schema.ListSeparator, " ")
	output, known := g.agent.Commands[line]
	arguments := strings.Split(c.params["command"], schema.ListSeparator)
	switch {
	case g.agent.Refused:
		return nil, die("Agent error: %s", commandDisabled)
	case known:
	case len(arguments) < 2 || !among(arguments[0], "cloud-init /usr/bin/cloud-init") || arguments[1] != "status":
		return nil, die("Agent error: Guest agent command failed, error was 'Failed to execute child process (No such file or directory)'")
	case g.agent.CloudInitBusy:
		output = Output{Stdout: "status: running\n", Running: among("--wait", line)}
	default:
		output = Output{Stdout: "status: done\n"}
	}
	g.processes = append(g.processes, output)
	return object{"pid": firstGuestPID + len(g.processes) - 1}, nil
}

const firstGuestPID = 1000

func agentExecStatus(c *call, g *guest) (reply, error) {
	i := c.params.number("pid", 0) - firstGuestPID
	if i < 0 || i >= len(g.processes) {
		return nil, die("Agent error: Invalid parameter 'pid'")
	}
	if g.processes[i].Running {
		return object{"exited": 0}, nil
	}
	return object{"exited": 1, "exitcode": g.processes[i].ExitCode, "out-data": g.processes[i].Stdout}, nil
}

var cloudInitMarks = Options{
	"/var/lib/cloud/instance/boot-finished": "12.34 - finished\n",
	"/run/cloud-init/result.json":           `{"v1": {"datasource": "DataSourceNoCloud", "errors": []}}` + "\n",
}

func agentFileRead(c *call, g *guest) (reply, error) {
	if g.agent.Refused {
		return nil, die("Agent error: %s", commandDisabled)
	}
	content, exists := g.agent.Files[c.params["file"]]
	if !exists && !g.agent.CloudInitBusy {
		content, exists = cloudInitMarks[c.params["file"]]
	}
	if !exists {
		return nil, die("Agent error: failed to open file '%s' (mode: 'r'): No such file or directory", c.params["file"])
	}
	return object{"content": content, "bytes-read": len(content)}, nil
}
