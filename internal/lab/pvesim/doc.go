// Package pvesim simulates a Proxmox VE 8 or 9 cluster behind its HTTPS API.
//
// It follows Proxmox's source and is meant to be as strict: logins, ACLs and
// parameters are checked, lists are filtered and shuffled, values are
// rewritten, and changes stay pending. It has not been compared with a running
// Proxmox. Where PVEBOX_TEST_DATA is set, every request is also checked against
// Proxmox's published schema; elsewhere only the options of guests are.
//
// A test describes a cluster, points the product at it, and reads the result:
//
//	sim := pvesim.StartTest(t, pvesim.Spec{Guests: []pvesim.Guest{{
//		VMID: 101, Running: true,
//		Config: pvesim.Options{
//			"name": "web1", "memory": "2048", "agent": "1",
//			"net0":      "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=10",
//			"scsi0":     "local-lvm:vm-101-disk-0,size=32G",
//			"ipconfig0": "ip=192.0.2.5/24", // which the agent then reports
//		},
//	}}})
//	run(sim.URL(), sim.Token(), sim.CAPEM())
//
//	err := sim.Set(101, pvesim.Options{"memory": "4096"}) // a person's edit
//	sim.ResetRequests()
//	run(sim.URL(), sim.Token(), sim.CAPEM())
//	writes := sim.Writes()                   // what the product changed
//	pending := sim.Guest(101).PendingKeys()  // [memory]
//
// The zero [Spec] is the cluster "lab" on Proxmox 9, with the nodes pve1 and
// pve2, the bridges vmbr0 and vmbr1, and the storages local, local-lvm and
// shared. Package estate generates larger ones.
//
// The methods of [Sim] are safe for concurrent use, and fall into groups:
//
//   - Connect: [Sim.URL], [Sim.URLs], [Sim.CAPEM], [Sim.Fingerprints], [Sim.Client], [Sim.Handler],
//     [Spec.Wrap]; [Sim.Token], [Sim.AddToken], [RootUser] and [RootPassword].
//   - Act as a person, which is never logged or held up: [Sim.AddGuest], [Sim.Set], [Sim.Unset],
//     [Sim.Power], [Sim.Migrate], [Sim.Destroy], [Sim.SetPool], [Sim.SetHA], [Sim.AddFile], and
//     [Sim.Do] for any other call. [Sim.Overwrite], [Sim.Lock] and [Sim.SetRunState] skip Proxmox's checks.
//   - Run the cluster: [Sim.SetBackupJob], [Sim.RunBackup], [Sim.StartBackup], [Sim.Live], [Sim.AddSnapshot],
//     [Sim.SetHARule], [Sim.SetHAState], [Sim.RunHAManager], [Sim.MigrateHAGroups], [Sim.FailOver],
//     [Sim.AddReplication], [Sim.Replicate], [Sim.SetUsage], [Sim.UpgradeNode].
//   - Read back: [Sim.Guest], [Sim.Guests], [Sim.Volumes], [Sim.Node], [Sim.Tasks], and [Sim.Dump],
//     which is equal for equal states. Of the firewall: [Sim.Firewall], [Sim.SecurityGroup], [Sim.Admits].
//   - Inside guests: [Agent], [Sim.SetAgent], [Spec.DHCP], [Sim.SetBootDelay].
//   - Break things: [Sim.SetNodeOnline], [Sim.SetQuorum], [Sim.SetListingLag], [Sim.Inject],
//     [Sim.SetLatency], [Sim.HoldTasks], [Sim.FailNextTask], [Sim.FailNextTaskLate], [Sim.LogNextTask],
//     [Sim.SetTaskDuration], [Sim.SetStorageOnline], [Sim.SetStorageDelay], [Sim.LogIn], [Sim.RestartClusterService].
//   - Watch: [Sim.Requests], [Sim.Writes], [Sim.RequestCount], [Sim.MaxInFlight].
//
// Not simulated are moving disks, the few workers that make a busy node queue
// its requests, and the calls that start a backup or restore, or that write
// mappings. A call without a
// route here gets a 501.
//
// Tasks finish at once unless told otherwise. The simulator's clock runs with
// the real one, and [Sim.Advance] moves it forward without waiting.
package pvesim
