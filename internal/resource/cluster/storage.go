package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/declared"
	"pvebox/internal/resource/intent"
)

func (c *Cluster) storage(e intent.Entry) declared.Item {
	id := e.ID()
	it := c.item(e, c.Plan.Live.StorageConfigs, [2]string{"Datastore.Audit", "/storage/" + id}, [2]string{"Datastore.AllocateSpace", "/storage/" + id})
	it.Create = func(params proxmox.Params) (resource.Request, error) {
		kind := intent.StorageTypeOf(params["type"])
		if lacking := slices.DeleteFunc(slices.Clone(kind.Needed), func(name string) bool { return params[name] != "" }); len(lacking) > 0 {
			return resource.Request{}, fmt.Errorf("a new storage of type %s needs %s", kind.Name, strings.Join(lacking, " and "))
		}
		params["storage"] = id
		return resource.Request{Kind: declared.Create, Write: proxmox.Post("/storage", params)}, nil
	}
	it.Refuses = func(attribute, _ string) error {
		switch {
		case it.Have["type"] != e.Values["type"]:
			return errors.New("the storage of that name in Proxmox is of another type, so it is left alone")
		case attribute == "pool" && it.Have["type"] == "zfspool":
			return declared.ErrFixed
		}
		return nil
	}
	it.Update = func(changed proxmox.Params) (resource.Request, error) {
		// Proxmox refuses a fixed option even with the value that it has, so only what changes is sent.
		return resource.Request{Kind: declared.Update, Write: proxmox.Put(proxmox.Path("storage", id), proxmox.Edit(changed, it.Have["digest"]))}, nil
	}
	it.Remove = func() (resource.Request, error) {
		request := resource.Request{Kind: declared.Delete, Write: proxmox.Delete(proxmox.Path("storage", id), nil)}
		request.Change.Note = "only its definition; the data stays"
		return request, c.checkUnused(id, it.Have)
	}
	return it
}

// checkUnused proves that no guest has a volume on a storage, which Proxmox does not check.
func (c *Cluster) checkUnused(id string, have proxmox.Config) error {
	const used = "it is not purged, since it holds a volume of %s; move or remove that first"
	if id == "local" {
		return errors.New("this storage is built into Proxmox, so it cannot be purged; set disable instead")
	}
	user, err := c.list.GuestWith("", func(_, value string) bool {
		return slices.ContainsFunc(declared.Volumes(value), func(volume string) bool { return strings.HasPrefix(volume, id+":") })
	})
	if user != "" {
		return fmt.Errorf(used, user)
	}
	if err != nil || have.Bool("disable") {
		return err
	}
	// A volume may be in a snapshot alone, or belong to a guest that the token cannot see.
	for _, node := range c.Plan.Proxmox.Nodes {
		if only := intent.SplitList(have["nodes"]); len(only) > 0 && !slices.Contains(only, node.Name) || !node.Online && have.Bool("shared") {
			continue
		}
		volumes, err := c.Plan.Live.Volumes.Get(observe.StorageContent{Node: node.Name, Storage: id})
		if err != nil {
			return resource.Holdf(model.Waiting, "it is not purged until %s can list it, or it has disable set: %s", node.Name, err.Error())
		}
		for _, v := range volumes {
			if v.Content == "images" && v.VMID != 0 || v.Content == "rootdir" {
				return fmt.Errorf(used, fmt.Sprintf("the guest %d (%s)", v.VMID, v.ID))
			}
		}
	}
	return nil
}
