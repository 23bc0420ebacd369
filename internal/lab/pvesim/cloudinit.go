package pvesim

import (
	"cmp"
	"fmt"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

func (s *Sim) cloudInitRoutes() []route {
	return []route{
		s.guestRoute(QEMU, "GET /cloudinit", listCloudInit, "VM.Audit"),
		s.guestRoute(QEMU, "PUT /cloudinit", s.regenerateCloudInit, "VM.Config.Cloudinit"),
		s.guestRoute(QEMU, "GET /cloudinit/dump", dumpCloudInit, "VM.Audit"),
	}
}

// cloudInitSlot returns the option that holds the cloud-init drive, or "".
func (g *guest) cloudInitSlot(options Options) string {
	for key, value := range options {
		if strings.Contains(value, "cloudinit") && g.isDrive(key) && isCloudInit(g.volID(key, value)) {
			return key
		}
	}
	return ""
}

// cloudInitValues returns what goes into the drive, or nil if there is none.
func (g *guest) cloudInitValues() Options {
	if g.kind != QEMU || g.cloudInitSlot(g.current) == "" {
		return nil
	}
	values := Options{}
	for key, value := range g.current {
		if index, isNIC := strings.CutPrefix(key, "net"); isNIC && g.current.has("ipconfig"+index) {
			values[key] = "macaddr=" + g.parse(key, value)["macaddr"]
		} else if key == "name" || among(family(key), cloudInitOptions) {
			values[key] = value
		}
	}
	return values
}

func (g *guest) rebuildCloudInit() { g.cloudInit = g.cloudInitValues() }

func listCloudInit(_ *call, g *guest) (reply, error) {
	rows, now := []object{}, g.cloudInitValues()
	for key, built := range g.cloudInit {
		row := object{"key": key, "value": g.typed(key, built)}
		if !now.has(key) {
			row["delete"] = 1
		} else if now[key] != built {
			row["pending"] = g.typed(key, now[key])
		}
		rows = append(rows, row)
	}
	for key, value := range now {
		if !g.cloudInit.has(key) {
			rows = append(rows, object{"key": key, "pending": g.typed(key, value)})
		}
	}
	return rows, nil
}

func (s *Sim) regenerateCloudInit(c *call, g *guest) (reply, error) {
	if err := firstError(s.lockFile(c, g), g.checkLock()); err != nil {
		return nil, err
	}
	g.rebuildCloudInit()
	return nil, nil
}

func dumpCloudInit(c *call, g *guest) (reply, error) {
	var out strings.Builder
	switch c.params["type"] {
	case "meta":
		fmt.Fprintf(&out, "instance-id: %s\n", g.instanceID())
	case "network":
		out.WriteString("version: 1\nconfig:\n")
		for _, key := range g.nics() {
			_, index := schema.Slot(key)
			if ip := g.addressing(key, g.current)["ip"]; ip != "" {
				subnet := "static\n        address: '" + ip + "'"
				if ip == "dhcp" {
					subnet = "dhcp4"
				}
				fmt.Fprintf(&out, "    - type: physical\n      name: eth%d\n      mac_address: '%s'\n      subnets:\n      - type: %s\n",
					index, strings.ToLower(g.parse(key, g.current[key])["macaddr"]), subnet)
			}
		}
	default:
		host, _, _ := strings.Cut(cmp.Or(g.current["name"], "VM"+g.id()), ".")
		fmt.Fprintf(&out, "#cloud-config\nhostname: %s\nmanage_etc_hosts: true\n", host)
		for _, field := range [][2]string{{"user", "ciuser"}, {"password", "cipassword"}} {
			if g.current.has(field[1]) {
				fmt.Fprintf(&out, "%s: %s\n", field[0], g.current[field[1]])
			}
		}
		if keys := strings.TrimSpace(unescape(g.current["sshkeys"])); keys != "" {
			out.WriteString("ssh_authorized_keys:\n  - " + strings.ReplaceAll(keys, "\n", "\n  - ") + "\n")
		}
		if g.current["ciupgrade"] != "0" {
			out.WriteString("package_upgrade: true\n")
		}
	}
	return out.String(), nil
}

// instanceID changes with the user and network data, and a boot with a new one is a first boot.
func (g *guest) instanceID() string { return digestOf(fmt.Sprint(g.cloudInitValues())) }
