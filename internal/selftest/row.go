package selftest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// This file keeps a scratch guest's rows in memory.

// The ids of the rows. Those of parts follow.
const (
	clusterID = iota + 1
	deviceID
	vmID
	firstPartID
)

func newRow(id int, name string) netbox.Row {
	return netbox.Row{Ref: netbox.Ref{ID: id, Name: name}, Custom: netbox.Custom{}}
}

func newPart(id int, name string) netbox.Part {
	return netbox.Part{Ref: netbox.Ref{ID: id, Name: name}, Custom: netbox.Custom{}}
}

func tag(slug string) netbox.Named { return netbox.Named{Ref: netbox.Ref{Name: slug}, Slug: slug} }

func nextPartID(vm *netbox.VM) int { return firstPartID + len(vm.Disks) + len(vm.Ports) }

func addDisk(vm *netbox.VM, slot string, mib int64) {
	vm.Disks = append(vm.Disks, &netbox.Disk{Part: newPart(nextPartID(vm), slot), Size: mib})
}

// keys are those of a config context, by their paths, with their values as JSON.
type keys map[string]string

// nested is the JSON object that has the keys.
func (k keys) nested() json.RawMessage {
	below := map[string]keys{}
	var members []string
	for path, value := range k {
		if first, rest, deeper := strings.Cut(path, "."); deeper {
			below[first] = lo.Assign(below[first], keys{rest: value})
		} else {
			members = append(members, strconv.Quote(path)+":"+value)
		}
	}
	for _, first := range slices.Sorted(maps.Keys(below)) {
		members = append(members, strconv.Quote(first)+":"+string(below[first].nested()))
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

func quoted(text string) string {
	raw, _ := json.Marshal(text) // A text always marshals.
	return string(raw)
}

// mirror carries out a plan's writes to the guest's row and its parts. The rows that those
// refer to, such as MACs and platforms, do not exist: each plan asks for them again.
func mirror(vm *netbox.VM, ops []*netbox.Op) error {
	var err error
	for _, op := range ops {
		if op.Row == &vm.Ref {
			if state := op.SavedState(); state != nil {
				vm.State = state.Clone()
			}
			err = worst(err, patch(vm, &vm.Custom, op))
		}
		for _, disk := range vm.Disks {
			err = worst(err, patchPart(disk, &disk.Part, op))
		}
		for _, port := range vm.Ports {
			err = worst(err, patchPart(port, &port.Part, op))
		}
	}
	return err
}

func patchPart[T any](into *T, part *netbox.Part, op *netbox.Op) error {
	if op.Row != &part.Ref {
		return nil
	}
	part.State = cmp.Or(op.SavedState().AsPart(), part.State)
	return patch(into, &part.Custom, op)
}

func patch[T any](into *T, custom *netbox.Custom, op *netbox.Op) error {
	for name, value := range op.Body.Custom() {
		*custom = lo.OmitByValues(lo.Assign(*custom, netbox.Custom{name: value.String()}), []string{""})
	}
	values, err := json.Marshal(lo.PickBy(op.Body.Attrs(), func(_ string, value netbox.Attr) bool { return value.String() != "" }))
	if err != nil {
		return err
	}
	return json.Unmarshal(values, into)
}

// action is the last that the handler has taken off a row.
func action(vm *netbox.VM) model.TakenAction { return lo.FromPtr(vm.State.Clone().Action) }
