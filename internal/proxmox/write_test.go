package proxmox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jarcoal/httpmock"

	"pvebox/internal/model"
)

func TestWhatEachWriteSends(t *testing.T) {
	var sent string
	mock := httpmock.NewMockTransport()
	mock.RegisterNoResponder(func(r *http.Request) (*http.Response, error) {
		sent = r.Method + " " + strings.TrimPrefix(r.URL.RequestURI(), "/api2/json")
		if r.Body != nil {
			body, _ := io.ReadAll(r.Body)
			sent += " " + string(body)
		}
		return httpmock.NewStringResponse(200, `{"data":"`+string(someTask)+`"}`), nil
	})
	c := New(Options{Access: Access{URLs: []string{"https://pve.test:8006"}, Token: model.NewSecret(testToken)}})
	c.endpoints.http.Transport = mock
	ctx, qemu, lxc := t.Context(), Ref{model.KindQEMU, "n", 100}, Ref{model.KindLXC, "n", 101}
	sends := func(want string) func(UPID, error) {
		return func(task UPID, err error) {
			t.Helper()
			if sent != want || task != someTask || err != nil {
				t.Errorf("sent %s, want %s; got %q, %v", sent, want, task, err)
			}
		}
	}
	sends(`POST /nodes/n/qemu/100/config {"boot":"order=scsi0;net0"}`)(c.Submit(ctx, qemu.Configure(Params{"boot": "order=scsi0;net0"})))
	sends(`PUT /nodes/n/lxc/101/config {"cores":"2"}`)(c.Submit(ctx, lxc.Configure(Params{"cores": "2"})))
	sends(`PUT /nodes/n/qemu/100/resize {"digest":"d","disk":"scsi0","size":"2048M"}`)(c.Submit(ctx, qemu.Resize("scsi0", 2048, "d")))
	sends(`POST /nodes/n/lxc {"vmid":"101"}`)(c.Submit(ctx, lxc.Create(nil)))
	sends(`POST /nodes/n/qemu/100/clone {"newid":"200"}`)(c.Submit(ctx, qemu.Clone(Params{"newid": "200"})))
	sends(`POST /nodes/n/lxc/101/status/start`)(c.Submit(ctx, lxc.Power("start", nil)))
	sends(`POST /nodes/n/qemu/100/migrate {"target":"m"}`)(c.Submit(ctx, qemu.Migrate(Params{"target": "m"})))
	sends(`POST /nodes/n/qemu/100/template`)(c.Submit(ctx, qemu.MakeTemplate()))
	sends(`DELETE /nodes/n/qemu/100?purge=1`)(c.Submit(ctx, qemu.Destroy()))
	sends(`PUT /nodes/n/qemu/100/cloudinit`)(c.Submit(ctx, qemu.RegenerateCloudInit()))
	sends(`POST /nodes/n/qemu/100/snapshot {"snapname":"s"}`)(c.Submit(ctx, qemu.TakeSnapshot("s", "")))
	sends(`POST /nodes/n/storage/local/download-url {"content":"iso"}`)(c.Submit(ctx, Download("n", "local", Params{"content": "iso"})))
	sends(`DELETE /nodes/n/storage/local/content/local:iso%2Fa.iso`)(c.Submit(ctx, DeleteVolume("n", "local:iso/a.iso")))
	sends(`POST /nodes/n/aplinfo {"storage":"local","template":"a.tar.zst"}`)(c.Submit(ctx, DownloadAppliance("n", "local", "a.tar.zst")))
	sends(`PUT /pools {"poolid":"a/b","vms":"100"}`)(c.Submit(ctx, Ref{VMID: 100}.SetPool("", "a/b")))
	sends(`PUT /pools {"allow-move":"1","poolid":"b","vms":"100"}`)(c.Submit(ctx, Ref{VMID: 100}.SetPool("a", "b")))
	sends(`PUT /pools {"delete":"1","poolid":"a","vms":"100"}`)(c.Submit(ctx, Ref{VMID: 100}.SetPool("a", "")))
}

func TestUpload(t *testing.T) {
	const path = "/nodes/n/storage/local/upload"
	f := newFake(t)
	f.on(path, func(w http.ResponseWriter, r *http.Request) {
		parts, err := r.MultipartReader()
		if err != nil || r.ContentLength <= 0 {
			t.Errorf("length %d, %v", r.ContentLength, err)
			return
		}
		var got []string
		for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
			body, _ := io.ReadAll(part)
			got = append(got, fmt.Sprintf("%s(%s)=%s", part.FormName(), part.FileName(), body))
		}
		wantText(t, got, "[content()=iso checksum-algorithm()=sha256 checksum()="+fmt.Sprintf("%x", sha256.Sum256([]byte("bytes")))+" filename(my_seed.iso)=bytes]")
		data(`"`+string(someTask)+`"`)(w, r)
	})
	o := f.options()
	o.URLs = []string{deadURL(), f.URL}
	if task, err := New(o).Submit(t.Context(), UploadISO("n", "local:iso/my seed.iso", image("bytes"))); task != someTask {
		t.Errorf("got %q, %v", task, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	f.on(path, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		hang(w, r)
	})
	if _, err := f.client().Submit(ctx, UploadISO("n", "local:iso/a.iso", image("bytes"))); !errors.Is(err, context.Canceled) || !Uncertain(err) {
		t.Errorf("an interrupted upload: %v", err)
	}
}

func TestAwait(t *testing.T) {
	running := data(`{"status":"running"}`)
	stopped := func(exit string) http.HandlerFunc { return data(`{"status":"stopped","exitstatus":"` + exit + `"}`) }
	for _, c := range []struct {
		name     string
		polls    []http.HandlerFunc
		patience time.Duration
		want     TaskState
		err      error
	}{
		{"through failed polls", []http.HandlerFunc{running, raw(595, ""), raw(200, "x"), stopped("OK")}, time.Minute, TaskState{true, true, "OK"}, nil},
		{"warnings", []http.HandlerFunc{stopped("WARNINGS: 2")}, 0, TaskState{true, true, "WARNINGS: 2"}, nil},
		{"failure", []http.HandlerFunc{stopped(`wget https://me:pw@a.test/\nfailed`)}, 0, TaskState{true, false, "wget https://[hidden]@a.test/ failed"}, nil},
		{"patience ends", []http.HandlerFunc{running, raw(595, "")}, 50 * time.Millisecond, TaskState{}, nil},
		{"unknown", []http.HandlerFunc{raw(400, `{"errors":{"upid":"no such task"}}`)}, time.Minute, TaskState{}, ErrNoTask},
	} {
		f := newFake(t)
		f.on("/nodes/pve-2/tasks/"+string(someTask)+"/status", c.polls...)
		if got, err := f.client().Await(t.Context(), someTask, c.patience); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %+v, %v", c.name, got, err)
		}
	}
	if got, err := newFake(t).client().Await(t.Context(), "", 0); !got.OK || err != nil || got.Err() != nil {
		t.Errorf("a synchronous write: %+v, %v", got, err)
	}
	if err := ended("VM is locked (backup)").Err(); !Transient(err) || err.Error() != "VM is locked (backup)" {
		t.Errorf("a task that met a lock: %v", err)
	}
}

func TestLists(t *testing.T) {
	f := newFake(t)
	f.on("/nodes/n/tasks", data(`[{"upid":"a","type":"qmstart","starttime":1,"endtime":2,"status":"OK"},
		{"upid":"c","type":"qmclone","starttime":"3","status":"RUNNING"},{"upid":"b","type":"qmstop","starttime":2}]`))
	f.on("/nodes/n/storage", data(`[{"storage":"z","type":"nfs","content":"iso,images","shared":1,"active":"1"},{"storage":"a","type":"dir"}]`))
	f.on("/nodes/n/storage/z/content", data(`[{"volid":"z:b","content":"images","size":"5","vmid":"100"},{"volid":"z:a","content":"iso","size":7}]`))
	f.on("/nodes/n/aplinfo", data(`[{"template":"b"},{"template":"a"}]`))
	f.on("/nodes/n/qemu/100/snapshot", data(`[{"name":"current"},{"name":"before"}]`))
	f.on(nextIDPath, data(`"104"`))
	c, ctx := f.client(), t.Context()

	wantText(t, fmt.Sprint(c.Storages(ctx, "n")), "[{a dir [] false false} {z nfs [images iso] true true}] <nil>")
	wantText(t, fmt.Sprint(c.Content(ctx, "n", "z", "")), "[{z:a iso 0} {z:b images 100}] <nil>")
	wantText(t, fmt.Sprint(c.Appliances(ctx, "n")), "[a b] <nil>")
	wantText(t, fmt.Sprint(c.Snapshots(ctx, Ref{model.KindQEMU, "n", 100})), "[before] <nil>")
	wantText(t, fmt.Sprint(c.NextID(ctx)), "104 <nil>")
	if all, err := c.Tasks(ctx, "n", 100); len(all) != 3 || all[0].UPID != "c" || all[0].Done || all[1].Done || !all[2].OK {
		t.Errorf("got %+v, %v", all, err)
	}

}

type image string

func (i image) Image() ([]byte, error) { return []byte(i), nil }
