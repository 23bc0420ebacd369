package intent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"pvebox/internal/model"
)

func checkBySchema(t *testing.T) func(json.RawMessage) error {
	t.Helper()
	schema, err := ContextSchema("proxmox").Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(raw json.RawMessage) error {
		var value any
		if err := json.Unmarshal(At("proxmox", raw), &value); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(value)
	}
}

func TestSchemaTakesEveryKeyAndNoMisspellingOfIt(t *testing.T) {
	check := checkBySchema(t)
	for _, o := range Options {
		for _, section := range []string{"", "qemu.", "lxc."} {
			path := section + o.Name(o.Slot)
			for _, value := range []string{o.Sample, "null"} {
				if err := check(At(path, json.RawMessage(value))); err != nil {
					t.Errorf("%s: %s: %v", path, value, err)
				}
			}
			if check(At(path+"x", json.RawMessage(o.Sample))) == nil {
				t.Errorf("%sx is accepted", path)
			}
		}
	}
}

func TestSchemasTakeEveryAttributeAndNoMisspellingOfIt(t *testing.T) {
	inContext := checkBySchema(t)
	resources, err := ResourcesSchema().Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range slices.Concat(NodeResources, ClusterResources, []*Resource{GuestConfigDrive}) {
		check := func(entry Object) error {
			raw := JSON(entry)
			if !r.Single {
				raw = json.RawMessage("[" + string(raw) + "]")
			}
			var value any
			if raw = At(r.Key, raw); !slices.Contains(ClusterResources, r) {
				return inContext(raw)
			}
			return cmp.Or(json.Unmarshal(raw, &value), resources.Validate(value))
		}
		entry := Object{}
		for _, a := range r.Attributes {
			entry[a.Path] = json.RawMessage(a.Sample)
		}
		if err := check(entry); err != nil {
			t.Errorf("%s: %v", r.Key, err)
		}
		if entry["comentt"] = JSON("x"); check(entry) == nil {
			t.Errorf("%s takes an unknown attribute", r.Key)
		}
	}
}

func TestSchemaAndParserAgree(t *testing.T) {
	check := checkBySchema(t)
	for text, good := range map[string]bool{
		`{"source": {"image": {"url": "https://example.net/a.qcow2", "checksum": "00112233445566778899aabbccddeeff"}}}`: true,
		`{"source": {"image": {"uri": "https://example.net/a.qcow2"}}}`:                                                 false,
		`{"source": {"clone": 900}, "features": "nesting=1", "balloon": "1G", "numa": 1, "ostype": "debian"}`:           true,
		`{"on_drift": {"default": "report", "memory": "adopt"}}`:                                                        true,
		`{"on_drift": "ignore"}`:                  false,
		`{"cloud_init": {"password": "hunter2"}}`: false,
		`{"networks": {"net32": null}}`:           false,
		`{"sockets": 65}`:                         false,
		`{"hotplug": ["disks"]}`:                  false,
		`{"storage": "a,b"}`:                      false,
		`{"extra": {"args": "-S"}}`:               false,
	} {
		_, problems := Parse(json.RawMessage(text), "proxmox", model.KindQEMU)
		if err := check(json.RawMessage(text)); good != (err == nil) || good != (problems == nil) {
			t.Errorf("%s: the schema says %v, and the parser %v", text, err, problems)
		}
	}
}

func TestEachSampleReadsBackFromProxmoxsForm(t *testing.T) {
	for _, o := range Options {
		if o.IsDirective() || o.Type == Removal || o.Type == SecretName {
			continue
		}
		value, err := o.Read(json.RawMessage(o.Sample))
		if raw, ok := o.Write(o.Normal(value)); err != nil || !ok {
			t.Errorf("%s: %s became %s (%v)", o.Path, o.Sample, raw, err)
		}
	}
}

func TestOverlayMergesAsNetBoxDoes(t *testing.T) {
	got := Overlay([]byte(`{"a": {"x": 1, "y": [1]}, "b": {"x": 1}, "c": {"x": 1}, "d": null}`), nil, []byte(`{"a": {"y": [2]}, "b": {}, "c": null, "d": {"x": 2}}`))
	if want := `{"a":{"x":1,"y":[2]},"b":{},"c":null,"d":{"x":2}}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A schema that differs from one process to the next is written to NetBox by each.
func TestTheSchemaIsAlwaysTheSameText(t *testing.T) {
	first, _ := json.Marshal(ContextSchema("proxmox"))
	for range 30 {
		if again, err := json.Marshal(ContextSchema("proxmox")); err != nil || !bytes.Equal(first, again) {
			t.Fatalf("the schema has changed between two calls; error: %v", err)
		}
	}
}
