package scene

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/model"
)

// The lists that stories use most, below /api/.
const (
	VMs         = "virtualization/virtual-machines"
	Interfaces  = "virtualization/interfaces"
	Disks       = "virtualization/virtual-disks"
	Clusters    = "virtualization/clusters"
	Devices     = "dcim/devices"
	DevicePorts = "dcim/interfaces"
	MACs        = "dcim/mac-addresses"
	Addresses   = "ipam/ip-addresses"
	Prefixes    = "ipam/prefixes"
	VLANs       = "ipam/vlans"
	Tags        = "extras/tags"
	Journal     = "extras/journal-entries"
)

// NetBox is a person's hands on NetBox's API. Any refusal fails the test.
type NetBox struct {
	URL, Token, V1Token string
	scene               *Scene
}

// Try sends a request, and returns the reply whatever its status.
func (n *NetBox) Try(method, path, body string) (int, []byte) {
	s := n.scene
	s.T.Helper()
	req, err := http.NewRequest(method, n.URL+"/api/"+path, strings.NewReader(body))
	s.Must(err)
	req.Header.Set("Authorization", "Token "+n.Token)
	req.Header.Set("Content-Type", "application/json")
	req.Close = IsReal()
	resp, err := http.DefaultClient.Do(req)
	s.Must(err)
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	s.Must(err)
	return resp.StatusCode, reply
}

func (n *NetBox) do(method, path, body string) []byte {
	n.scene.T.Helper()
	status, reply := n.Try(method, path, body)
	if status/100 != 2 {
		n.scene.T.Fatalf("%s %s %s: %d %s", method, path, body, status, model.Line(string(reply), 600))
	}
	return reply
}

// AtLeast reports whether NetBox is 4.minor.patch or newer.
func (n *NetBox) AtLeast(minor, patch int) bool {
	n.scene.T.Helper()
	var have [3]int
	_, err := fmt.Sscanf(Row{JSON: n.do(http.MethodGet, "status/", "")}.Get("netbox-version"), "%d.%d.%d", &have[0], &have[1], &have[2])
	n.scene.Must(err)
	return slices.Compare(have[:], []int{4, minor, patch}) >= 0
}

// List reads all rows of a list that match a query, by id.
func (n *NetBox) List(list, query string) []Row {
	n.scene.T.Helper()
	var rows []Row
	for last := 0; ; last = rows[len(rows)-1].ID() {
		var page struct {
			Next    string
			Results []json.RawMessage
		}
		n.scene.Must(json.Unmarshal(n.do(http.MethodGet, fmt.Sprintf("%s/?limit=1000&ordering=id&id__gt=%d&%s", list, last, query), ""), &page))
		for _, raw := range page.Results {
			rows = append(rows, Row{scene: n.scene, List: list, JSON: raw})
		}
		if page.Next == "" {
			return rows
		}
	}
}

// One reads the only row that matches.
func (n *NetBox) One(list, query string) Row {
	n.scene.T.Helper()
	rows := n.List(list, query)
	if len(rows) != 1 {
		n.scene.T.Fatalf("%s?%s has %d rows, want 1", list, query, len(rows))
	}
	return rows[0]
}

// ExpectCount checks how many rows match.
func (n *NetBox) ExpectCount(list, query string, want int) {
	n.scene.T.Helper()
	if rows := n.List(list, query); len(rows) != want {
		n.scene.T.Errorf("%s?%s has %d rows, want %d: %v", list, query, len(rows), want, Column(rows, "display"))
	}
}

// Post creates a row. A [Row] among the values of the JSON format stands for its id.
func (n *NetBox) Post(list, format string, values ...any) Row {
	n.scene.T.Helper()
	return Row{scene: n.scene, List: list, JSON: n.do(http.MethodPost, list+"/", fmt.Sprintf(format, values...))}
}

// Named creates a row that needs only a name and a slug, such as a site or a tenant.
func (n *NetBox) Named(list, name string) Row {
	n.scene.T.Helper()
	return n.Post(list, `{"name": %q, "slug": %q}`, name, strings.ReplaceAll(strings.ToLower(name), " ", "-"))
}

// NewToken gives a user a token, and returns it as it is sent. Some releases never
// show a secret, so one is proposed; 4.7 makes its own.
func (n *NetBox) NewToken(user Row) string {
	n.scene.T.Helper()
	proposed := (rand.Text() + rand.Text())[:40]
	token := n.Post("users/tokens", `{"user": %s, "key": %q, "token": %[2]q}`, user, proposed)
	if token.Get("version") != "2" {
		return proposed
	}
	return "nbt_" + token.Get("key") + "." + cmp.Or(token.Get("token"), proposed)
}

// Patch edits a row.
func (n *NetBox) Patch(row Row, format string, values ...any) Row {
	n.scene.T.Helper()
	row.JSON = n.do(http.MethodPatch, row.path(), fmt.Sprintf(format, values...))
	return row
}

// Delete deletes a row.
func (n *NetBox) Delete(row Row) {
	n.scene.T.Helper()
	n.do(http.MethodDelete, row.path(), "")
}

// Tag adds tags to a row, and with a leading "-" removes them. Missing tags are created.
func (n *NetBox) Tag(row Row, slugs ...string) Row {
	n.scene.T.Helper()
	have := Column(row.Again().Each("tags"), "slug")
	for _, slug := range slugs {
		slug, remove := strings.CutPrefix(slug, "-")
		if have = slices.DeleteFunc(have, func(other string) bool { return other == slug }); remove {
			continue
		}
		if have = append(have, slug); len(n.List(Tags, "slug="+slug)) == 0 {
			n.Named(Tags, slug)
		}
	}
	for i, slug := range have {
		have[i] = fmt.Sprintf(`{"slug": %q}`, slug)
	}
	return n.Patch(row, `{"tags": [%s]}`, strings.Join(have, ","))
}

// Row is a reply, or a part of one.
type Row struct {
	List  string
	JSON  json.RawMessage
	scene *Scene
}

// ID is the row's.
func (r Row) ID() int {
	id, _ := strconv.Atoi(r.Get("id"))
	return id
}

// String is the id, so that a row can stand in a JSON format or a query.
func (r Row) String() string { return r.Get("id") }

func (r Row) path() string { return r.List + "/" + r.String() + "/" }

// Again reads the row as it is now.
func (r Row) Again() Row {
	r.scene.T.Helper()
	r.JSON = r.scene.NetBox.do(http.MethodGet, r.path(), "")
	return r
}

// at follows a path of keys. One that starts with "pvebox_" is a custom field.
func (r Row) at(path string) json.RawMessage {
	if strings.HasPrefix(path, "pvebox_") {
		path = "custom_fields." + path
	}
	raw := r.JSON
	for key := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(raw, &object) != nil {
			return nil
		}
		raw = object[key]
	}
	return raw
}

// Get gives a value as text: "" for null, a choice's value, a whole number without
// a fraction, and "tags" as their names in order.
func (r Row) Get(path string) string {
	if path == "tags" {
		return strings.Join(slices.Sorted(slices.Values(Column(r.Each(path), "name"))), " ")
	}
	raw := r.at(path)
	var text string
	var choice struct{ Value *string }
	switch {
	case raw == nil || json.Unmarshal(raw, &text) == nil:
		return text
	case json.Unmarshal(raw, &choice) == nil && choice.Value != nil:
		return *choice.Value
	}
	return strings.TrimSuffix(string(raw), ".0")
}

// Each gives the entries of a list in the row.
func (r Row) Each(path string) []Row {
	var list []json.RawMessage
	_ = json.Unmarshal(r.at(path), &list) // What is no list has no entries.
	rows := make([]Row, len(list))
	for i, raw := range list {
		rows[i] = Row{scene: r.scene, JSON: raw}
	}
	return rows
}

// Column gives one value of each row.
func Column(rows []Row, path string) []string {
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = row.Get(path)
	}
	return values
}

// Expect checks pairs of a path and its value. A value that starts with "~" must only be contained.
func (r Row) Expect(pairs ...string) Row {
	r.scene.T.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got := r.Get(pair[0])
		if part, loose := strings.CutPrefix(pair[1], "~"); got != pair[1] && (!loose || !strings.Contains(got, part)) {
			r.scene.T.Errorf("%s: %s is %q, want %q (message: %q)", r.Get("display"), pair[0], got, pair[1], r.Get("pvebox_message"))
		}
	}
	return r
}

// VM reads the virtual machine with a name.
func (s *Scene) VM(name string) Row {
	s.T.Helper()
	return s.NetBox.One(VMs, "name="+url.QueryEscape(name))
}

// Interface reads an interface of a virtual machine.
func (s *Scene) Interface(vm, name string) Row {
	s.T.Helper()
	return s.NetBox.One(Interfaces, fmt.Sprintf("virtual_machine_id=%s&name=%s", s.VM(vm), url.QueryEscape(name)))
}

// Disk reads a disk of a virtual machine.
func (s *Scene) Disk(vm, name string) Row {
	s.T.Helper()
	return s.NetBox.One(Disks, fmt.Sprintf("virtual_machine_id=%s&name=%s", s.VM(vm), url.QueryEscape(name)))
}

// Address reads the only row of an address, given without its mask.
func (s *Scene) Address(address string) Row {
	s.T.Helper()
	return s.NetBox.One(Addresses, "address="+url.QueryEscape(address))
}

// Assign enters an address on an interface, as a person does.
func (s *Scene) Assign(port Row, address string) Row {
	s.T.Helper()
	kind := map[string]string{Interfaces: "virtualization.vminterface", DevicePorts: "dcim.interface"}[port.List]
	return s.NetBox.Post(Addresses, `{"address": %q, "assigned_object_type": %q, "assigned_object_id": %s}`, address, kind, port)
}

// Journal gives the text of a virtual machine's journal entries, oldest first.
func (s *Scene) Journal(vm string) []string {
	s.T.Helper()
	return Column(s.NetBox.List(Journal, "assigned_object_type=virtualization.virtualmachine&assigned_object_id="+s.VM(vm).String()), "comments")
}

// Manage mirrors the cluster, tags some virtual machines, and runs the first pass with the tag.
func (s *Scene) Manage(vms ...string) {
	s.T.Helper()
	s.Sync()
	for _, vm := range vms {
		s.NetBox.Tag(s.VM(vm), model.TagManaged)
	}
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
}

// Intend sets what a row's local config context has under "proxmox", in JSON.
func (s *Scene) Intend(row Row, context string) Row {
	s.T.Helper()
	return s.NetBox.Patch(row, `{"local_context_data": {"proxmox": %s}}`, context)
}

// Stage enters a managed row that asks for a guest. More fields may follow the context.
func (s *Scene) Stage(name, context string, more ...string) Row {
	s.T.Helper()
	return s.NetBox.Post(VMs, `{"name": %q, "cluster": %s, "status": "staged", "tags": [{"slug": %q}], "local_context_data": {"proxmox": %s}%s}`,
		name, s.NetBox.List(Clusters, "")[0], model.TagManaged, context, strings.Join(append([]string{""}, more...), ", "))
}
