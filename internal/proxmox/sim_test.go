package proxmox

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/model"
)

// eachRelease runs a test against a simulated cluster of each major version.
func eachRelease(t *testing.T, test func(*testing.T, *pvesim.Sim, Options)) {
	for _, major := range []int{8, 9} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			sim := pvesim.StartTest(t, pvesim.Spec{
				Major: major,
				Pools: []pvesim.Pool{{ID: "new"}},
				Zones: []pvesim.Zone{{ID: "lan", Type: "vlan", Bridge: "vmbr1", VNets: []pvesim.VNet{
					{ID: "office", Tag: 20, Subnets: []pvesim.Subnet{{CIDR: "192.0.2.0/24", Gateway: "192.0.2.1"}}},
				}}},
				Guests: []pvesim.Guest{
					{VMID: 100, Running: true, Pool: "old", Config: pvesim.Options{
						"name": "web", "agent": "1", "net0": "virtio=" + mac1 + ",bridge=vmbr0", "ipconfig0": "ip=192.0.2.5/24",
						"scsi0": "shared:100/vm-100-disk-0.raw,size=1G", "ide2": "shared:100/vm-100-cloudinit.qcow2,media=cdrom",
					}},
					{VMID: 101, Kind: pvesim.LXC, Node: "pve2", Running: true, Config: pvesim.Options{
						"hostname": "db", "rootfs": "local-lvm:vm-101-disk-0,size=1G",
						"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac2 + ",ip=192.0.2.6/24,type=veth",
					}},
				},
			})
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(sim.CAPEM())
			test(t, sim, Options{Access: Access{URLs: sim.URLs(), RootCAs: roots, Token: model.NewSecret(sim.Token())}})
		})
	}
}

func TestObservingTheSimulator(t *testing.T) {
	eachRelease(t, func(t *testing.T, sim *pvesim.Sim, token Options) {
		root := token
		root.Token, root.Username, root.Password = model.Secret{}, pvesim.RootUser, model.NewSecret(pvesim.RootPassword)
		everything := Want{Networks: true, Addresses: true}
		for _, o := range []Options{token, root} {
			s := observe(t, New(o), everything)
			if unread := s.SDNUnread + s.PoolsUnread + s.Node("pve2").Unread; unread != "" || s.Name != "lab" || s.Guest(100).Pool != "old" {
				t.Errorf("got %+v; unread: %s", s, unread)
			}
			wantText(t, s.VNets, "office 20 [{192.0.2.0/24 192.0.2.1}]")
			wantText(t, s.Guest(100).Live, mac1+" [192.0.2.5/24")
			wantText(t, s.Guest(101).Live, mac2+" [192.0.2.6/24")
		}

		if err := sim.SetNodeOnline("pve1", false); err != nil {
			t.Fatal(err)
		}
		c := New(token)
		if _, err := c.Survey(t.Context()); err != nil {
			t.Fatal("no failover:", err)
		}
		s := observe(t, c, everything)
		if free, err := c.IsFree(t.Context(), 100); free || err != nil || s.Guest(100).Unread == "" || s.Guest(101).Config == nil {
			t.Errorf("with a node down: free %v, %v; %+v", free, err, s.Guest(100))
		}
	})
}

// finisher returns a function that awaits a write and expects it to succeed.
func finisher(t *testing.T, c *Client) func(UPID, error) {
	return func(task UPID, err error) {
		t.Helper()
		var state TaskState
		if err == nil {
			state, err = c.Await(t.Context(), task, time.Minute)
		}
		if !state.OK {
			t.Fatalf("%+v, %v", state, err)
		}
	}
}

func TestAGuestsLifeInTheSimulator(t *testing.T) {
	eachRelease(t, func(t *testing.T, sim *pvesim.Sim, o Options) {
		c, ctx := New(o), t.Context()
		done := finisher(t, c)
		g := observe(t, c, Want{}).Guest(100)
		ref, keys := g.Ref(), "ü; a+b=c&d"

		done(c.Submit(ctx, ref.Configure(Params{"cores": "4", "description": keys, "digest": g.Config["digest"]})))
		if _, err := c.Submit(ctx, ref.Configure(Params{"cores": "2", "digest": g.Config["digest"]})); !isStale(err) {
			t.Errorf("an old digest: %v", err)
		}
		done(c.Submit(ctx, ref.Resize("scsi0", 2048, "")))
		done(c.Submit(ctx, ref.RegenerateCloudInit()))
		done(c.Submit(ctx, Ref{VMID: 100}.SetPool("old", "new")))
		fresh, err := c.Refresh(ctx, g, true)
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, fmt.Sprint(fresh.Pool, fresh.Detail.Pending, fresh.Config["description"], fresh.Config["scsi0"]), "new[{cores  4 false}]"+keys, "size=2G")

		done(c.Submit(ctx, ref.Migrate(Params{"target": "pve2", "online": "1"})))
		if fresh, err = New(o).Refresh(ctx, g, false); err != nil || fresh.Node != "pve2" {
			t.Fatalf("after a migration: %+v, %v", fresh, err)
		}
		ref = fresh.Ref()
		done(c.Submit(ctx, ref.Power("shutdown", nil)))
		done(c.Submit(ctx, ref.MakeTemplate()))
		done(c.Submit(ctx, ref.Clone(Params{"newid": "200"})))
		clone := Ref{model.KindQEMU, "pve2", 200}
		done(c.Submit(ctx, clone.TakeSnapshot("first", "why")))
		wantText(t, fmt.Sprint(c.Snapshots(ctx, clone)), "[first] <nil>")
		done(c.Submit(ctx, clone.Destroy()))
		wantText(t, fmt.Sprint(c.IsFree(ctx, 200)), "true <nil>")
		if tasks, err := c.Tasks(ctx, "pve2", 200); !slices.ContainsFunc(tasks, func(e TaskEntry) bool { return e.Type == "qmdestroy" && e.OK }) {
			t.Errorf("got %+v, %v", tasks, err)
		}

		if err := sim.Lock(101, "backup"); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Submit(ctx, Ref{model.KindLXC, "pve2", 101}.Configure(Params{"cores": "2"})); !Transient(err) {
			t.Errorf("a locked container: %v", err)
		}
	})
}

func TestStorageInTheSimulator(t *testing.T) {
	eachRelease(t, func(t *testing.T, _ *pvesim.Sim, o Options) {
		c, ctx := New(o), t.Context()
		done := finisher(t, c)
		done(c.Submit(ctx, UploadISO("pve2", "local:iso/seed.iso", image("bytes"))))
		wantText(t, fmt.Sprint(c.Content(ctx, "pve2", "local", "iso")), "[{local:iso/seed.iso iso 0}] <nil>")
		done(c.Submit(ctx, DeleteVolume("pve2", "local:iso/seed.iso")))
		wantText(t, fmt.Sprint(c.Content(ctx, "pve2", "local", "iso")), "[] <nil>")
		wantText(t, fmt.Sprint(c.Storages(ctx, "pve2")), "{local-lvm lvmthin [images rootdir] false true}")

		templates, err := c.Appliances(ctx, "pve1")
		if len(templates) == 0 {
			t.Fatal("no appliances:", err)
		}
		done(c.Submit(ctx, DownloadAppliance("pve1", "local", templates[0])))
		vmid, err := c.NextID(ctx)
		if vmid != 102 {
			t.Fatal(vmid, err)
		}
		done(c.Submit(ctx, Ref{model.KindLXC, "pve1", vmid}.Create(Params{"ostemplate": "local:vztmpl/" + templates[0], "rootfs": "local-lvm:1", "unprivileged": "1"})))
		if g := observe(t, c, Want{}).Guest(vmid); g == nil || g.Status != Stopped || g.Config["rootfs"] == "" {
			t.Errorf("the new container is %+v", g)
		}
	})
}
