package render

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pvebox/internal/model"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func object(key, name string) model.Object { return model.Object{Key: model.Key(key), Name: name} }

func change(o model.Object, target model.Side, action model.Action, part string, fields ...model.FieldChange) model.Change {
	return model.Change{Object: o, Target: target, Action: action, Part: part, Fields: fields}
}

func everyday() *model.Report {
	cache := object("lxc/140", "cache-02")
	return &model.Report{
		Cluster: "east", Seconds: 1.24, Objects: []model.Count{{Count: 40}, {Count: 2}},
		Changes: []model.Change{
			change(object("qemu/101", "db-01"), model.NetBox, model.ActionUpdate, "",
				model.FieldChange{Name: "scsi0", Old: "32 GiB", New: "64 GiB", Reason: "grown in Proxmox"}),
			change(cache, model.NetBox, model.ActionCreate, "", model.FieldChange{Name: "memory", New: "512 MiB"}),
			change(cache, model.NetBox, model.ActionCreate, "interface net0", model.FieldChange{Name: "bridge", New: "vmbr0"}),
			change(object("qemu/117", "web-03"), model.Proxmox, model.ActionUpdate, "",
				model.FieldChange{Name: "vcpus", Old: "2", New: "4", Reason: "edited in NetBox", Restart: true}),
		},
		Holds: []model.Hold{{
			Object: object("qemu/122", "mail-01"), Status: model.Conflict, Field: "memory",
			Reason: "was 2048 MiB; Proxmox 4096, NetBox 8192 Run: pvebox resolve mail-01 --use netbox|proxmox",
		}},
		Unread: []model.Unread{{What: "12 guests on node pve3", Reason: "node offline"}},
	}
}

func eventful() *model.Report {
	app, web := object("qemu/1000", "app"), object("qemu/200", "web")
	adopt := change(web, model.NetBox, model.ActionAdopt, "", model.FieldChange{Name: "comments", New: strings.Repeat("long ", 30)})
	adopt.Note = "matched by name"
	return &model.Report{
		Cluster: "west", Adoption: model.Adoption{Rows: 1, Names: 1}, Unsettled: true,
		Changes: []model.Change{
			change(app, model.Proxmox, model.ActionCreate, "", model.FieldChange{Name: "source", New: "debian-12"}),
			change(app, model.Proxmox, model.ActionStart, ""),
			change(app, model.NetBox, model.ActionUpdate, "", model.FieldChange{Name: "status", Old: "staged", New: "active"}),
			change(object("lxc/9", "old"), model.Proxmox, model.ActionDestroy, ""),
			change(object("shared/netbox", ""), model.NetBox, model.ActionCreate, "tag prod"),
			adopt, change(web, model.NetBox, model.ActionDelete, "address 192.0.2.1/24"),
		},
		Guard: &model.GuardHold{Hash: "1f3a9c", Reasons: []string{"would orphan all 2 guests"}, Changes: []model.Change{
			change(object("qemu/300", "a"), model.NetBox, model.ActionOrphan, ""),
			change(object("qemu/301", "b"), model.NetBox, model.ActionOrphan, ""),
		}},
		Holds: []model.Hold{
			{Object: object("node/pve1", "pve1"), Status: model.Failed, Reason: "NetBox refused it"},
			{Object: web, Status: model.Mirrored, Reason: "192.0.2.7 is also on nas1"},
		},
	}
}

func TestGolden(t *testing.T) {
	both := []*model.Report{everyday(), eventful(), {Cluster: "down", Error: "no reply"}}
	dry := everyday()
	dry.DryRun = true
	explained := []*model.Explanation{{
		Cluster: "east", Object: object("qemu/101", "db-01"), Managed: true, Status: model.Synced,
		Fields: []model.FieldExplained{{Name: "memory", Proxmox: "2048", NetBox: "4096", Owner: model.OwnedByProxmox, Next: "push"}},
	}}
	for name, write := range map[string]func(*bytes.Buffer) error{
		"plan":         func(b *bytes.Buffer) error { return Plan(b, both[:1], Options{}) },
		"plan-verbose": func(b *bytes.Buffer) error { return Plan(b, both[:1], Options{Verbose: true}) },
		"plan-several": func(b *bytes.Buffer) error { return Plan(b, both, Options{}) },
		"plan-quiet":   func(b *bytes.Buffer) error { return Plan(b, []*model.Report{{}}, Options{}) },
		"summary":      func(b *bytes.Buffer) error { return Summary(b, both, Options{}) },
		"summary-dry":  func(b *bytes.Buffer) error { return Summary(b, []*model.Report{dry}, Options{}) },
		"explain":      func(b *bytes.Buffer) error { return Explanations(b, explained, Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			var got bytes.Buffer
			path := filepath.Join("testdata", name+".txt")
			err := write(&got)
			if err == nil && *update {
				err = os.WriteFile(path, got.Bytes(), 0o644)
			}
			want, readErr := os.ReadFile(path)
			if err != nil || readErr != nil {
				t.Fatal(err, readErr)
			}
			if diff := cmp.Diff(string(want), got.String()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNoControlCharacterGetsThrough(t *testing.T) {
	const text = "a\x1b[2J\r\nforged\u009b\u202e\x7f"
	o := object(text, text+"b")
	c := model.Change{Object: o, Target: model.Proxmox, Part: text, Note: text, Fields: []model.FieldChange{{Name: text, Old: text, New: text, Reason: text}}}
	r := &model.Report{
		Cluster: text, Changes: []model.Change{c}, Unread: []model.Unread{{What: text, Reason: text}},
		Holds: []model.Hold{{Object: o, Status: model.Failed, Field: text, Reason: text + " Run: " + text}},
		Guard: &model.GuardHold{Hash: text, Reasons: []string{text}, Changes: []model.Change{c}},
	}
	e := &model.Explanation{Cluster: text, Object: o, Message: text, Fields: []model.FieldExplained{{Name: text, Proxmox: text, Next: text}}}
	var out, encoded bytes.Buffer
	for _, err := range []error{
		Plan(&out, []*model.Report{r, r}, Options{}), Summary(&out, []*model.Report{r}, Options{}),
		Explanations(&out, []*model.Explanation{e}, Options{}), JSON(&encoded, r),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if all := out.String() + encoded.String(); strings.ContainsAny(all, "\x1b\r\u009b\u202e\x7f") || strings.Contains(all, "\nforged") {
		t.Errorf("got %q", all)
	}
	var back model.Report
	if err := json.Unmarshal(encoded.Bytes(), &back); err != nil || back.Cluster != text {
		t.Errorf("JSON gave back %q (%v)", back.Cluster, err)
	}
}
