package nbsim_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pvebox/internal/lab/nbsim"
)

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		if _, err := nbsim.New(nbsim.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkMirror writes an estate as a first pass would, nine rows a guest, and reads it back.
func BenchmarkMirror(b *testing.B) {
	for _, guests := range []int{200, 2000} {
		b.Run(fmt.Sprint(guests), func(b *testing.B) {
			for b.Loop() {
				mirror(b, guests)
			}
		})
	}
}

func mirror(b *testing.B, guests int) {
	server, err := nbsim.New(nbsim.Options{})
	if err != nil {
		b.Fatal(err)
	}
	send := func(method, path, body string) {
		request, recorder := httptest.NewRequest(method, "/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Token "+server.Token)
		request.Header.Set("Content-Type", "application/json")
		if server.ServeHTTP(recorder, request); recorder.Code >= http.StatusMultipleChoices {
			b.Fatalf("%s %s: %d %s", method, path, recorder.Code, recorder.Body)
		}
	}
	send("POST", "virtualization/cluster-types/", `{"name": "t", "slug": "t"}`)
	send("POST", "virtualization/clusters/", `{"name": "c", "type": 1}`)
	send("POST", "extras/tags/", `{"name": "t", "slug": "t"}`)
	send("POST", "extras/custom-fields/", `{"name": "state", "type": "json", "object_types": ["virtualization.virtualmachine",
		"virtualization.vminterface", "virtualization.virtualdisk", "ipam.ipaddress"]}`)
	const state = `"custom_fields": {"state": {"v": 1, "base": {"memory": [2048, 2048], "name": ["a", "a"]}}}`
	bulk := func(method, path string, rows int, item func(i int) string) {
		for first := 0; first < rows; first += 100 {
			items := make([]string, 100)
			for i := range items {
				items[i] = "{" + item(first+i) + ", " + state + "}"
			}
			send(method, path, "["+strings.Join(items, ",")+"]")
		}
		for last := 0; last < rows; last += 1000 {
			send("GET", fmt.Sprintf("%s?ordering=id&limit=1000&id__gt=%d", path, last), "")
		}
	}
	bulk("POST", "virtualization/virtual-machines/", guests, func(i int) string {
		return fmt.Sprintf(`"name": "vm%d", "cluster": 1, "tags": [1]`, i)
	})
	bulk("POST", "virtualization/interfaces/", 2*guests, func(i int) string {
		return fmt.Sprintf(`"virtual_machine": %d, "name": "net%d", "mac_address": "bc241100%04x"`, i/2+1, i%2, i)
	})
	bulk("POST", "virtualization/virtual-disks/", 2*guests, func(i int) string {
		return fmt.Sprintf(`"virtual_machine": %d, "name": "scsi%d", "size": 1024`, i/2+1, i%2)
	})
	bulk("POST", "ipam/ip-addresses/", 2*guests, func(i int) string {
		return fmt.Sprintf(`"address": "10.0.%d.%d/8", "tags": [1], "assigned_object_type": "virtualization.vminterface", "assigned_object_id": %d`,
			i/200, i%200+1, i+1)
	})
	bulk("PATCH", "virtualization/virtual-machines/", guests, func(i int) string {
		return fmt.Sprintf(`"id": %d, "primary_ip4": %d`, i+1, 2*i+1)
	})
}
