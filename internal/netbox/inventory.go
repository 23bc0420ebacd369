package netbox

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
)

// Inventory is one cluster's rows, each with its parts, in order of id.
type Inventory struct {
	VMs     []*VM
	Devices []*Device
}

// handful is how many machines a person edits at a time.
const handful = 5

// What a list leaves out: fields of the other kind of port, and costly ones.
var (
	omitOnVMPort     = []string{"device", "type", "lag", "bridge", "parent"}
	omitOnDevicePort = []string{"virtual_machine", "mode", "tagged_vlans", "primary_mac_address", "mac_addresses"}
	omitOnAddress    = []string{"name", "assigned_object"}
)

// ReadInventory reads all that is in a cluster.
func (c *Client) ReadInventory(ctx context.Context, cat *Catalog, cluster int) (*Inventory, error) {
	inv := &Inventory{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		inv.VMs, err = again(func() ([]*VM, error) { return c.readClusterVMs(ctx, cat, cluster) })
		return err
	})
	group.Go(func() (err error) {
		inv.Devices, err = c.ReadDevices(ctx, cluster)
		return err
	})
	return inv, group.Wait()
}

// again repeats a read that named a row which was deleted meanwhile: NetBox
// answers 400 to a filter on an id that it does not have.
func again[T any](read func() (T, error)) (T, error) {
	for range 2 {
		if rows, err := read(); StatusOf(err) != http.StatusBadRequest {
			return rows, err
		}
	}
	return read()
}

func (c *Client) readClusterVMs(ctx context.Context, cat *Catalog, cluster int) ([]*VM, error) {
	var vms []*VM
	var total int
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(into(groupCtx, c, &vms, VMs, url.Values{"cluster_id": IDs(cluster)}))
	group.Go(func() (err error) {
		total, err = c.Count(groupCtx, VMs, nil)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	vms = slices.DeleteFunc(vms, func(vm *VM) bool { return vm.Cluster.ID != cluster })
	// The parts are read after their machines: one that is seen staged has all that was entered before.
	// Disks and addresses have no filter by cluster. Where the cluster is half of
	// NetBox, reading all of them is cheaper than naming their holders, fifty to a request.
	return vms, partsReader{client: c, cluster: cluster, whole: len(vms)*2 >= total}.fill(ctx, cat, vms)
}

// ReadVMs reads some virtual machines with their parts, in whatever cluster they are.
func (c *Client) ReadVMs(ctx context.Context, cat *Catalog, ids []int) ([]*VM, error) {
	return again(func() ([]*VM, error) {
		if len(ids) <= handful {
			return c.readHandful(ctx, cat, ids)
		}
		vms, err := ListBy[VM](ctx, c, VMs, nil, "id", IDs(ids...))
		if err != nil {
			return nil, err
		}
		return vms, partsReader{client: c}.fill(ctx, cat, vms)
	})
}

// readHandful saves steps at a price for each machine: every row's context is
// rendered, and NetBox looks up each one's interfaces to find its addresses.
func (c *Client) readHandful(ctx context.Context, cat *Catalog, ids []int) ([]*VM, error) {
	type withContext struct {
		VM
		Rendered Context `json:"config_context"`
		Own      Context `json:"local_context_data"`
	}
	rows, err := ListBy[withContext](ctx, c, VMs, nil, "id", IDs(ids...))
	if err != nil {
		return nil, err
	}
	vms := make([]*VM, len(rows))
	for i, row := range rows {
		if vms[i] = new(row.VM); row.Managed() {
			vms[i].setContexts(row.Rendered, row.Own)
		}
	}
	return vms, partsReader{client: c, handful: true}.fill(ctx, cat, vms)
}

// partsReader reads the parts of some virtual machines, asking as widely as they allow.
type partsReader struct {
	client *Client
	// cluster is set if they are all of one cluster's.
	cluster int
	whole   bool
	// handful is true if they are very few, and have their contexts already.
	handful bool
}

func (r partsReader) fill(ctx context.Context, cat *Catalog, vms []*VM) error {
	if len(vms) == 0 {
		return nil
	}
	byID := lo.KeyBy(vms, func(vm *VM) int { return vm.ID })
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.fillPorts(ctx, cat.Version, vms, byID) })
	if !r.handful {
		group.Go(func() error { return fillContexts(ctx, r.client, VMs, vms, r.cluster) })
	}
	group.Go(func() error {
		disks, err := listParts[Disk](ctx, r.client, Disks, nil, "virtual_machine_id", idsOf(vms), r.whole)
		for _, disk := range disks {
			if vm := byID[disk.VM.ID]; vm != nil {
				vm.Disks = append(vm.Disks, disk)
			}
		}
		return err
	})
	if cat.Proxbox {
		group.Go(func() error { return r.fillCloudInits(ctx, vms, byID) })
	}
	return group.Wait()
}

func listParts[T any, P Listed[T]](ctx context.Context, c *Client, m *Model, filter url.Values, key string, ids []string, whole bool) ([]*T, error) {
	if whole {
		return List[T, P](ctx, c, m, filter)
	}
	return ListBy[T, P](ctx, c, m, filter, key, ids)
}

func (r partsReader) fillPorts(ctx context.Context, v Version, vms []*VM, byID map[int]*VM) error {
	filter := url.Values{"omit": omitOnVMPort}
	if r.cluster != 0 {
		filter["cluster_id"] = IDs(r.cluster)
	}
	var ports []*Port
	var addresses []*Address
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		ports, err = listParts[Port](groupCtx, r.client, VMPorts, filter, "virtual_machine_id", idsOf(vms), r.cluster != 0)
		return err
	})
	// Then the addresses need not wait for the ids of their interfaces.
	alongside := r.whole || r.handful
	if alongside {
		group.Go(func() (err error) {
			if r.whole {
				addresses, err = List[Address](groupCtx, r.client, Addresses, onAnyVMPort(v))
			} else {
				addresses, err = r.client.listAddresses(groupCtx, "virtual_machine_id", idsOf(vms))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	ports = slices.DeleteFunc(ports, func(p *Port) bool { return byID[p.VM.ID] == nil })
	for _, port := range ports {
		byID[port.VM.ID].Ports = append(byID[port.VM.ID].Ports, port)
	}
	var err error
	if !alongside {
		addresses, err = r.client.listAddresses(ctx, "vminterface_id", idsOf(ports))
	}
	joinAddresses(VMPorts, ports, addresses)
	return err
}

// onAnyVMPort is the filter for the addresses of all virtual machines.
func onAnyVMPort(v Version) url.Values {
	if v.FiltersAddressesByTypeName() {
		return url.Values{"omit": omitOnAddress, "assigned_object_type": {VMPorts.Type}}
	}
	return url.Values{"omit": omitOnAddress, "assigned_to_interface": {"true"}, "interface_id": {"null"}}
}

func (c *Client) listAddresses(ctx context.Context, key string, ids []string) ([]*Address, error) {
	return ListBy[Address](ctx, c, Addresses, url.Values{"omit": omitOnAddress}, key, ids)
}

func joinAddresses(m *Model, ports []*Port, addresses []*Address) {
	byID := lo.KeyBy(ports, func(port *Port) int { return port.ID })
	for _, address := range addresses {
		if port := byID[address.PortID]; port != nil && address.PortType == m.Type {
			port.Addresses = append(port.Addresses, address)
		}
	}
}

// fillCloudInits joins the plugin's rows, whose filter takes only one machine.
func (r partsReader) fillCloudInits(ctx context.Context, vms []*VM, byID map[int]*VM) error {
	filter := url.Values{"omit": {"name"}}
	if len(vms) == 1 {
		filter["virtual_machine"] = IDs(vms[0].ID)
	}
	rows, err := List[CloudInit](ctx, r.client, CloudInits, filter)
	for _, row := range rows {
		if vm := byID[row.VM.ID]; vm != nil {
			vm.CloudInit = row
		}
	}
	return err
}

// fillContexts reads config contexts, which are costly, for managed rows alone.
func fillContexts[H interface{ host() *Host }](ctx context.Context, c *Client, m *Model, rows []H, cluster int) error {
	managed := map[int]*Host{}
	var ids []int
	for _, row := range rows {
		if h := row.host(); h.Managed() {
			managed[h.ID], ids = h, append(ids, h.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	filter := url.Values{"tag": {model.TagManaged}}
	if cluster != 0 {
		filter["cluster_id"] = IDs(cluster)
	}
	contexts, err := listParts[HostContexts](ctx, c, m, filter, "id", IDs(ids...), cluster != 0)
	for _, row := range contexts {
		// A row edited between the two reads keeps no context, and waits for the next pass.
		if h := managed[row.ID]; h != nil && h.Stamp == row.Stamp {
			h.setContexts(row.Rendered, row.Local)
		}
	}
	return err
}

// ReadDevices reads a cluster's devices with their interfaces and addresses.
func (c *Client) ReadDevices(ctx context.Context, cluster int) ([]*Device, error) {
	return again(func() ([]*Device, error) {
		devices, err := List[Device](ctx, c, Devices, url.Values{"cluster_id": IDs(cluster)})
		if err != nil {
			return nil, err
		}
		devices = slices.DeleteFunc(devices, func(d *Device) bool { return d.Cluster.ID != cluster })
		return devices, c.FillDevices(ctx, devices)
	})
}

// FillDevices reads the interfaces, addresses and contexts of some devices.
func (c *Client) FillDevices(ctx context.Context, devices []*Device) error {
	ports, err := ListBy[Port](ctx, c, DevicePorts, url.Values{"omit": omitOnDevicePort}, "device_id", idsOf(devices))
	if err != nil {
		return err
	}
	for _, device := range devices {
		device.Ports = lo.Filter(ports, func(port *Port, _ int) bool { return port.Device.ID == device.ID })
	}
	// Naming the devices costs NetBox a query for each, but their interfaces would fill several requests.
	addresses, err := c.listAddresses(ctx, "device_id", idsOf(devices))
	if err != nil {
		return err
	}
	joinAddresses(DevicePorts, ports, addresses)
	return fillContexts(ctx, c, Devices, devices, 0)
}
