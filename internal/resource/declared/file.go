package declared

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/model"
	"pvebox/internal/observe"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// made is Proxmox's side of a file's content, which cannot be read back.
const made = "as it was made"

var errRemade = errors.New("a file is made once, and this one was made from something else; give it a new filename, or purge it and declare it again")

// file is an image or a config drive on the queue's node.
type file struct {
	intent.Entry
	list                     *List
	storage, content, volume string
	thing                    resource.Thing
}

// Fetches maps a file on shared storage to the one node that makes or removes it.
type Fetches map[string]string

// File decides an image or a config drive. Fetches is nil if no other row can declare it.
func (l *List) File(e intent.Entry, fetches Fetches) {
	f := &file{Entry: e, list: l, storage: e.Values["storage"], content: "iso"}
	if e.Resource == intent.Images {
		f.content = e.Text("content")
	}
	f.volume = f.storage + ":" + f.content + "/" + e.Values["filename"]
	f.thing = resource.Thing{Kind: resource.ThingFile, Name: f.volume, Node: l.Node}
	it := Item{Entry: e, Needs: []resource.Thing{{Kind: resource.ThingStorage, Name: f.storage}}}
	it.Have, it.Unread = f.find()
	it.Thing = f.thing
	it.Create = func(proxmox.Params) (resource.Request, error) { return f.create(fetches) }
	it.Remove = func() (resource.Request, error) { return f.remove(fetches) }
	if !e.Purged() {
		// Another node's context may purge the same file.
		l.Plan.Uses = append(l.Plan.Uses, resource.Use{By: string(l.Key), Of: f.thing})
	}
	if l.Merge(it); !e.Purged() && !l.Held {
		f.mergeContent(it.Have)
	}
}

// find looks for the file, and learns whether all nodes see the same one.
func (f *file) find() (proxmox.Config, error) {
	l := f.list
	if slices.Contains(l.Plan.Missing, resource.Thing{Kind: resource.ThingStorage, Name: f.storage}) {
		return nil, nil
	}
	storages, err := l.Plan.Live.Storages.Get(l.Node)
	i := slices.IndexFunc(storages, func(s proxmox.StorageStatus) bool { return s.Name == f.storage })
	switch {
	case err != nil:
		return nil, err
	case i < 0 && !l.Plan.Proxmox.Privileges.Has("/storage/"+f.storage, "Datastore.Audit"):
		return nil, l.Lacks("Datastore.Audit", "/storage/"+f.storage)
	case i < 0 && f.Purged():
		return nil, nil
	case i < 0:
		return nil, resource.Holdf(model.Blocked, "Proxmox has no storage %s; correct the name, or declare it in the cluster's resources", f.storage)
	case !storages[i].Active:
		return nil, resource.Holdf(model.Waiting, "the storage %s is not active on %s", f.storage, l.Node)
	case !slices.Contains(storages[i].Content, f.content):
		return nil, resource.Holdf(model.Blocked, "the storage %s does not take the content type %s; allow that there, or choose another", f.storage, f.content)
	case storages[i].Shared:
		f.thing.Node = ""
	}
	volumes, err := l.Plan.Live.Volumes.Get(observe.StorageContent{Node: l.Node, Storage: f.storage, Content: f.content})
	if !slices.ContainsFunc(volumes, func(v proxmox.Volume) bool { return v.ID == f.volume }) {
		return nil, err
	}
	return proxmox.Config{}, nil
}

// claim lets only one node write a file on shared storage.
func (f *file) claim(fetches Fetches) error {
	if f.thing.Node != "" || fetches == nil {
		return nil
	}
	if other := fetches[f.Field()]; other != "" && other != f.list.Node {
		return resource.Holdf(model.Waiting, "the storage is shared, and the node %s is seeing to it", other)
	}
	fetches[f.Field()] = f.list.Node
	return nil
}

func (f *file) create(fetches Fetches) (resource.Request, error) {
	r := resource.Request{Kind: Upload, Write: proxmox.UploadISO(f.list.Node, f.volume, f.Entry), Prepare: func(s *model.State) {
		s.Base[resource.IntentPrefix+f.contentField()] = model.Agreed(made, recipe(f.Entry))
	}}
	if f.Resource == intent.Images {
		params, err := intent.Download(f.Text, f.content, f.Values["filename"])
		if err != nil {
			return r, err
		}
		r.Kind, r.Write = Download, proxmox.Download(f.list.Node, f.storage, proxmox.Params(params))
	}
	return r, f.claim(fetches)
}

func (f *file) remove(fetches Fetches) (resource.Request, error) {
	user, err := f.list.GuestWith(f.thing.Node, func(_, value string) bool { return slices.Contains(Volumes(value), f.volume) })
	if user != "" {
		err = fmt.Errorf("it is not purged, since %s has it in a drive; take it out there", user)
	}
	if err != nil {
		return resource.Request{}, err
	}
	return resource.Request{Kind: Delete, Write: proxmox.DeleteVolume(f.list.Node, f.volume)}, f.claim(fetches)
}

func (f *file) contentField() string { return f.Field() + ".content" }

// mergeContent holds a file whose entry has changed since it was made. One that
// was there before is taken to be what its entry says.
func (f *file) mergeContent(have proxmox.Config) {
	l, name := f.list, f.contentField()
	if l.owned[name] = true; have == nil {
		return
	}
	if _, known := l.Row.Next.Base[resource.IntentPrefix+name]; !known {
		l.Row.SetBase(resource.IntentPrefix+name, model.Agreed(made, recipe(f.Entry)))
	}
	content := resource.FieldOf[*file, string]{
		Name: name, Owner: model.OwnedByIntent, Class: model.Immutable,
		Codec: resource.Text, Home: resource.Intent(func(f *file) (string, bool) { return recipe(f.Entry), true }),
		Proxmox: func(*file) (string, bool) { return made, true },
		Push:    func(*file, string) error { return errRemade },
	}
	content.Merge(l.Row, f)
}

// recipe is a hash of all that decides a file's bytes. A URL may hold a credential,
// so only this is kept.
func recipe(e intent.Entry) string {
	parts := []string{e.Text("url"), e.Text("checksum"), e.Text("compression"), e.Text("volume_label")}
	for _, name := range slices.Sorted(maps.Keys(e.Files)) {
		parts = append(parts, strings.TrimPrefix(name, "/"), e.Files[name])
	}
	return model.Hash(parts...)
}

// Volumes lists the parts of a guest's option that may name a volume.
func Volumes(value string) []string {
	parts := strings.Split(value, ",")
	for i, part := range parts {
		parts[i] = part[strings.IndexByte(part, '=')+1:]
	}
	return parts
}

// GuestWith returns the key of a guest that has an option which a test picks, on
// one node or with "" on any. A guest that cannot be read might, so is an error.
func (l *List) GuestWith(node string, picks func(key, value string) bool) (model.Key, error) {
	var unread error
	for _, listed := range l.Plan.Proxmox.Guests {
		if node != "" && listed.Node != node {
			continue
		}
		// The pass may have left the guest out, or written to it since.
		g, err := listed, error(nil)
		if listed.Config == nil || l.Plan.Live.Fresh.Asked(listed) {
			g, err = l.Plan.Live.Fresh.Get(listed)
		}
		key := model.GuestKey(listed.Kind, listed.VMID)
		if err != nil || g == nil || g.Config == nil {
			unread = resource.Holdf(model.Waiting, "it is not removed while %s, which may use it, cannot be read", key)
			continue
		}
		for option, value := range g.Config {
			if option != "description" && picks(option, value) {
				return key, nil
			}
		}
	}
	return "", unread
}

// Lacks is the error for a list that may leave something out for want of a privilege.
func (l *List) Lacks(privilege, path string) error {
	return &proxmox.DeniedError{Privilege: privilege, Path: path, Identity: l.Plan.Proxmox.Identity}
}
