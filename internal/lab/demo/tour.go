package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/pvesim"
)

// hero is the VM that the tour edits.
const hero = 500

// tour is a demo in progress. After its first error it does nothing more.
type tour struct {
	*Lab
	ctx    context.Context
	binary string
	config string
	out    io.Writer
	err    error
}

// Run shows the tour. It fails if either side does not end up as each step says.
func Run(ctx context.Context, binary string, out io.Writer) error {
	lab, err := Start(Options{Estate: estate.Options{Guests: 11, Nodes: 3, Seed: 1}})
	if err != nil {
		return err
	}
	defer lab.Close()
	config, err := os.CreateTemp("", "pvebox-demo-*.yaml")
	if err != nil {
		return err
	}
	t := &tour{Lab: lab, ctx: ctx, binary: binary, config: config.Name(), out: out}
	_, t.err = lab.proxmox.AddGuest(pvesim.Guest{VMID: hero, Running: true, Config: pvesim.Options{
		"name": "shop", "memory": "2048", "cores": "2", "agent": "1", "smbios1": "uuid=6f0d2c1e-6d6b-4a8e-9b59-0f6a5f3f0a01",
		"net0": "virtio=BC:24:11:AA:00:01,bridge=vmbr1,tag=20", "scsi0": "local-lvm:vm-500-disk-0,size=32G",
	}})
	t.mirror()
	t.ask()
	t.push()
	t.revert()
	t.build()
	t.services()
	t.say("Both sides agree again.")
	t.pvebox("plan", "--exit-code")
	return errors.Join(t.err, config.Close(), os.Remove(config.Name()))
}

func (t *tour) mirror() {
	t.say("A simulated Proxmox cluster has 3 nodes and 12 guests. NetBox (a stand-in) is empty.")
	t.pvebox("sync", "--once")
	t.say("Nothing has changed, so a second pass writes nothing.")
	t.pvebox("plan", "--exit-code")
	t.pvebox("sync", "--once")
}

func (t *tour) push() {
	t.say("In NetBox, somebody tags the VM shop pvebox-managed, doubles its memory, and grows its disk.")
	vm := t.id("virtualization/virtual-machines/?name=shop")
	t.send(http.MethodPatch, "virtualization/virtual-machines/"+vm+"/", `{"memory": 4096, "tags": [{"slug": "pvebox"}, {"slug": "pvebox-managed"}]}`)
	t.send(http.MethodPatch, "virtualization/virtual-disks/"+t.id("virtualization/virtual-disks/?virtual_machine_id="+vm)+"/", `{"size": 65536}`)
	t.pvebox("plan")
	t.pvebox("sync", "--once")
	t.show(hero, "memory", "4096")
	t.show(hero, "scsi0", "size=64G")
}

func (t *tour) revert() {
	t.say("In Proxmox, somebody moves shop to VLAN 99. NetBox decides for this VM, so that is drift.")
	if t.err == nil {
		t.err = t.proxmox.Set(hero, pvesim.Options{"net0": "virtio=BC:24:11:AA:00:01,bridge=vmbr1,tag=99"})
	}
	t.pvebox("sync", "--once")
	t.show(hero, "net0", "tag=20")
}

func (t *tour) build() {
	t.say("In NetBox, somebody enters a VM, blog, with the status Staged and a template to clone.")
	t.send(http.MethodPost, "virtualization/virtual-machines/", `{"name": "blog", "status": "staged", "vcpus": 4, "memory": 8192, "disk": 40960,
		"cluster": `+t.id("virtualization/clusters/")+`, "tags": [{"slug": "pvebox-managed"}], "custom_fields": {"pvebox_vmid": 501},
		"local_context_data": {"proxmox": {"source": {"clone": "debian-12"}, "cloud_init": {"user": "ops"}}}}`)
	t.pvebox("sync", "--once")
	t.show(501, "name", "blog")
	t.show(501, "scsi0", "size=40G")
}

func (t *tour) print(text string) {
	if t.err == nil {
		_, t.err = io.WriteString(t.out, text)
	}
}

func (t *tour) say(text string) { t.print("\n### " + text + "\n") }

func (t *tour) pvebox(args ...string) {
	if t.print("\n$ pvebox " + strings.Join(args, " ") + "\n"); t.err != nil {
		return
	}
	// Only the lab's variables, and a config of its own: the demo must never reach anybody's real systems.
	cmd := exec.CommandContext(t.ctx, t.binary, append(args, "--config", t.config)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = t.Environment(), t.out, t.out
	if err := cmd.Run(); err != nil {
		t.err = fmt.Errorf("%s %s: %w", t.binary, strings.Join(args, " "), err)
	}
}

// show prints a guest's option, and checks it.
func (t *tour) show(vmid int, option, want string) {
	t.shows(fmt.Sprintf("for VM %d: %s", vmid, option), t.proxmox.Guest(vmid).Config[option], want)
}

// shows prints something that Proxmox has, and checks it.
func (t *tour) shows(what, value, want string) {
	if t.print(fmt.Sprintf("Proxmox now has, %s: %s\n", what, value)); t.err == nil && !strings.Contains(value, want) {
		t.err = fmt.Errorf("Proxmox should have %q %s", want, what)
	}
}

// create adds a row, and returns its id.
func (t *tour) create(list, body string) string {
	var row struct{ ID json.Number }
	if reply := t.send(http.MethodPost, list, body); t.err == nil {
		t.err = json.Unmarshal(reply, &row)
	}
	return row.ID.String()
}

// send acts as a person in NetBox.
func (t *tour) send(method, path, body string) []byte {
	if t.err != nil {
		return nil
	}
	req, reply := httptest.NewRequestWithContext(t.ctx, method, "/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Authorization", "Token "+t.netbox.Token)
	req.Header.Set("Content-Type", "application/json")
	if t.netbox.ServeHTTP(reply, req); reply.Code/100 != 2 {
		t.err = fmt.Errorf("%s %s: %d %s", method, path, reply.Code, reply.Body)
	}
	return reply.Body.Bytes()
}

// id is that of the first row of a list.
func (t *tour) id(list string) string {
	var page struct{ Results []struct{ ID json.Number } }
	if reply := t.send(http.MethodGet, list, ""); t.err == nil && (json.Unmarshal(reply, &page) != nil || len(page.Results) == 0) {
		t.err = fmt.Errorf("NetBox has nothing in %s", list)
	}
	if t.err != nil {
		return ""
	}
	return page.Results[0].ID.String()
}
