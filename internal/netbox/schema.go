package netbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	gonetbox "github.com/netbox-community/go-netbox/v4"
	"github.com/samber/lo"

	"pvebox/internal/model"
)

// The custom fields of pvebox.
const (
	FieldVMID      = "pvebox_vmid"
	FieldKind      = "pvebox_kind"
	FieldPool      = "pvebox_pool"
	FieldSync      = "pvebox_sync"
	FieldMessage   = "pvebox_message"
	FieldState     = "pvebox_state"
	FieldBridge    = "pvebox_bridge"
	FieldStorage   = "pvebox_storage"
	FieldGateway   = "pvebox_gateway"
	FieldResources = "pvebox_resources"
	FieldAccept    = "pvebox_accept"

	FieldBuiltFrom = "pvebox_definition"

	FieldTemplate  = "pvebox_template"
	FieldNetwork   = "pvebox_network"
	FieldLogin     = "pvebox_login"
	FieldLoginKeys = "pvebox_login_keys"

	FieldCIUser      = "pvebox_ciuser"
	FieldSSHKeys     = "pvebox_sshkeys"
	FieldIPConfig    = "pvebox_ipconfig0"
	FieldKeysCut     = "pvebox_sshkeys_truncated"
	FieldCloudInitAt = "pvebox_cloudinit_synced"
)

// IsOwnTag reports whether a tag is one that never crosses between the sides.
func IsOwnTag(tag string) bool { return strings.HasPrefix(strings.ToLower(tag), model.TagOwn) }

// OwnField describes a custom field that pvebox creates.
type OwnField struct {
	Name, Label, Description string
	Type                     gonetbox.PatchedWritableCustomFieldRequestType
	On                       []*Model
	Group                    string
	Choices                  []string
	Colours                  Colours
	// Editable fields are for people to fill, and no others are in a form. Hidden ones are on no page either.
	Editable, Hidden bool
	// OffPage is Hidden for a field that an earlier release showed.
	OffPage bool
	// Loose fields are filtered by any part of their text.
	Loose bool
	// Cloned fields are copied when a person clones the row.
	Cloned bool
	// Target is what an object field names, and TargetFilter narrows the rows that its form offers.
	Target       *Model
	TargetFilter TargetFilter
}

// TargetFilter has the values of each filter of a list.
type TargetFilter map[string][]string

// The types of pvebox's custom fields.
const (
	TextField     = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_TEXT
	LongTextField = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_LONGTEXT
	IntegerField  = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_INTEGER
	BooleanField  = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_BOOLEAN
	DateField     = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_DATE
	DateTimeField = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_DATETIME
	JSONField     = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_JSON
	ChoiceField   = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_SELECT
	ObjectField   = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTTYPE_OBJECT
)

// ObjectTypes names the models that the field is on.
func (f OwnField) ObjectTypes() []string {
	return lo.Map(f.On, func(m *Model, _ int) string { return m.Type })
}

// Install returns the op that creates the field, or puts it on the models that
// lack it. It is nil if the field is as it should be. A field with Choices still
// needs its "choice_set" when it is created. NetBox shows fields by their place.
func (f OwnField) Install(found *FieldDefinition, place int) (*Op, error) {
	if found == nil {
		return f.create(place), nil
	}
	if string(found.Type) != string(f.Type) && (f.Type != ChoiceField || string(found.Type) != string(TextField)) {
		return nil, fmt.Errorf("the custom field %s is of type %s, but pvebox needs %s; rename or delete it in NetBox", f.Name, found.Type, f.Type)
	}
	types := lo.Union(found.ObjectTypes, f.ObjectTypes())
	if slices.Sort(types); len(types) == len(found.ObjectTypes) {
		return nil, nil
	}
	op := &Op{Stage: StageSchema, Verb: Patch, Model: CustomFields, Row: &found.Ref}
	op.Body.Set("object_types", Texts(types))
	return op, nil
}

func (f OwnField) create(place int) *Op {
	request := gonetbox.WritableCustomFieldRequest{
		Name: f.Name, Label: &f.Label, Description: &f.Description, GroupName: &f.Group, Type: &f.Type,
		ObjectTypes: f.ObjectTypes(), Weight: new(int32(100 + place)),
		FilterLogic: gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTFILTERLOGIC_EXACT.Ptr(),
		UiVisible:   gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTUIVISIBLE_IF_SET.Ptr(),
		UiEditable:  gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTUIEDITABLE_YES.Ptr(),
	}
	if !f.Editable {
		// Nobody searches for these, and each indexed value slows every write.
		request.SearchWeight = new(int32(0))
		// A value that is in a form at all, even disabled, is saved again through it, and so changed.
		request.UiEditable, request.Comments = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTUIEDITABLE_HIDDEN.Ptr(), new(layoutNote)
	}
	if f.Loose {
		request.FilterLogic = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTFILTERLOGIC_LOOSE.Ptr()
	}
	if f.Hidden || f.OffPage {
		request.UiVisible = gonetbox.PATCHEDWRITABLECUSTOMFIELDREQUESTUIVISIBLE_HIDDEN.Ptr()
	}
	if f.Cloned {
		request.IsCloneable = &f.Cloned
	}
	if f.Target != nil {
		request.RelatedObjectType.Set(&f.Target.Type)
	}
	if f.TargetFilter != nil {
		request.RelatedObjectFilter = f.TargetFilter
	}
	op := NewRow(StageSchema, CustomFields, f.Name)
	op.Body = bodyOfModel(request)
	return op
}

// ChoiceSet returns the op that creates the field's choices, under the field's name.
func (f OwnField) ChoiceSet() *Op {
	pairs := lo.Map(f.Choices, func(value string, _ int) [2]string { return [2]string{value, value} })
	raw, _ := json.Marshal(pairs) // Texts always marshal.
	op := NewRow(StageSchema, ChoiceSets, f.Name)
	op.Body.Set("name", Text(f.Name))
	op.Body.Set("extra_choices", Raw(raw))
	return op
}

// Texts is a list of texts.
func Texts(texts []string) Attr {
	raw, _ := json.Marshal(append([]string{}, texts...)) // Texts always marshal.
	return Raw(raw)
}
