package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

// These patterns read a sample without any of the product's parsers.
var (
	diskKey  = regexp.MustCompile(`^((ide|sata|scsi|virtio|mp)\d+|rootfs)$`)
	notADisk = regexp.MustCompile(`media=cdrom|\.iso(,|$)|cloudinit|^none`)
	sizeOf   = regexp.MustCompile(`(?:^|,)size=([\d.]+)([KMGT]?)`)
	macIn    = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}`)
	number   = regexp.MustCompile(`\d+`)
)

// shape is what a sample's row must show.
func shape(kind string, config map[string]string) string {
	count := func(key string) int {
		n, _ := strconv.Atoi(cmp.Or(config[key], "1"))
		return n
	}
	vcpus := config["cores"]
	if kind == "qemu" {
		vcpus = cmp.Or(config["vcpus"], strconv.Itoa(count("sockets")*count("cores")))
	}
	parts := []string{"memory=" + cmp.Or(number.FindString(config["memory"]), "512"), "vcpus=" + vcpus}
	for key, value := range config {
		switch {
		case strings.HasPrefix(key, "net"):
			parts = append(parts, key+"="+strings.ToUpper(macIn.FindString(value)))
		case diskKey.MatchString(key) && !notADisk.MatchString(value) && (kind == "qemu" || value[0] != '/'):
			mib := 0.0
			if m := sizeOf.FindStringSubmatch(value); m != nil {
				size, _ := strconv.ParseFloat(m[1], 64)
				mib = math.Ceil(size * math.Pow(1024, float64(strings.Index(" KMGT", cmp.Or(m[2], " "))-2)))
			}
			parts = append(parts, fmt.Sprintf("%s=%.0f", key, mib))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func shapesInNetBox(s *scene.Scene, rows []scene.Row) map[string]string {
	parts := map[string][]string{}
	for list, value := range map[string]string{scene.Interfaces: "primary_mac_address.mac_address", scene.Disks: "size"} {
		for _, part := range s.NetBox.List(list, "") {
			parts[part.Get("virtual_machine.id")] = append(parts[part.Get("virtual_machine.id")], part.Get("name")+"="+part.Get(value))
		}
	}
	shapes := map[string]string{}
	for _, row := range rows {
		all := append(parts[row.String()], "memory="+row.Get("memory"), "vcpus="+row.Get("vcpus"))
		shapes[row.Get("pvebox_vmid")] = strings.Join(slices.Sorted(slices.Values(all)), " ")
	}
	return shapes
}

func TestProxmoxsOwnSampleConfigs(t *testing.T) {
	samples := fixtures.Samples(t)
	var guests []pvesim.Guest
	for i, sample := range samples {
		guests = append(guests, pvesim.SampleGuest(1000+i, sample))
	}
	s := story(t, "guards: {max_changed: 1000}", guests...)
	expectHealthy(s, s.Sync())
	rows := s.NetBox.List(scene.VMs, "")
	shapes := shapesInNetBox(s, rows)
	for i, sample := range samples {
		expect(s, sample.Name, shapes[strconv.Itoa(1000+i)], shape(sample.Type, sample.Config.Text()))
	}
	s.Quiet()

	tagAll(s, rows)
	expectHealthy(s, s.Sync())
	expectPushes(s)

	var edits []string
	for _, row := range rows {
		edits = append(edits, fmt.Sprintf(`{"id": %s, "memory": 16400}`, row))
	}
	status, _ := s.NetBox.Try("PATCH", scene.VMs+"/", "["+strings.Join(edits, ",")+"]")
	expect(s, "the edit's status", status, 200)
	s.PVE.ResetRequests()
	s.Sync()
	sent := map[string][]string{}
	for _, w := range s.PVE.Writes() {
		vmid := strings.Split(w.Path, "/")[4]
		sent[vmid] = append(sent[vmid], strings.Join(slices.Sorted(maps.Keys(w.Params)), "+"))
	}
	for _, row := range s.NetBox.List(scene.VMs, "") {
		vmid := row.Get("pvebox_vmid")
		n, _ := strconv.Atoi(vmid)
		if sample := samples[n-1000]; sample.Config["lock"].Text != "" {
			row.Expect("pvebox_sync", "waiting", "pvebox_message", "~locked")
			expect(s, "what "+sample.Name+" was sent", len(sent[vmid]), 0)
		} else {
			row.Expect("pvebox_sync", "synced")
			expect(s, "what "+sample.Name+" was sent", strings.Join(sent[vmid], " "), "digest+memory")
			expectOptions(s, n, "memory", "~16400")
		}
	}
}
