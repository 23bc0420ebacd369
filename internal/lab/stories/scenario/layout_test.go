package scenario

import (
	"slices"
	"testing"

	"pvebox/internal/lab/scene"
)

func customField(s *scene.Scene, name string) scene.Row {
	s.T.Helper()
	return s.NetBox.One("extras/custom-fields", "name="+name)
}

func expectColour(s *scene.Scene, set, choice, colour string) {
	s.T.Helper()
	if s.NetBox.AtLeast(6, 0) {
		s.NetBox.One("extras/custom-field-choice-sets", "name="+set).Expect("choice_colors."+choice, colour)
	}
}

func TestTheFormsHaveOnlyWhatPeopleFillIn(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Sync()
	fields := s.NetBox.List("extras/custom-fields", "")
	expect(s, "a disabled input", slices.Contains(scene.Column(fields, "ui_editable"), "no"), false)
	expect(s, "an empty field on the page", slices.Contains(scene.Column(fields, "ui_visible"), "always"), false)
	customField(s, "pvebox_sshkeys_truncated").Expect("ui_visible", "hidden")
	customField(s, "pvebox_template").Expect("ui_editable", "yes", "is_cloneable", "true", "related_object_filter.cf_pvebox_kind", "~qemu-template")
	expectColour(s, "pvebox_sync", "synced", "green")
}

func TestAnUpgradeUpdatesTheFieldsLookAndKeepsPeoplesChanges(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.AsReleased(func() { s.Sync() })
	s.NetBox.Patch(customField(s, "pvebox_message"), `{"ui_editable": "yes"}`)
	s.NetBox.Patch(customField(s, "pvebox_ciuser"), `{"label": "Account", "description": "Ours", "comments": "Ask Ann"}`)

	_, withhold := leastNetBox(s, false)
	withhold("extras.change_customfield", "extras.change_customfieldchoiceset", "extras.add_customfield")
	s.Configure("")
	expect(s, "the exit code", s.Run("sync", "--once").Code, 0)
	customField(s, "pvebox_sync").Expect("ui_editable", "no")
	expectColour(s, "pvebox_sync", "failed", "")

	withhold()
	s.Configure("")
	s.Sync()
	customField(s, "pvebox_sync").Expect("ui_editable", "hidden")
	customField(s, "pvebox_sshkeys_truncated").Expect("ui_visible", "hidden")
	customField(s, "pvebox_message").Expect("ui_editable", "yes")
	customField(s, "pvebox_ciuser").Expect("ui_editable", "hidden", "label", "Account", "description", "Ours", "comments", "~Ask Ann")

	s.NetBox.Patch(customField(s, "pvebox_sync"), `{"ui_editable": "no"}`)
	s.NetBox.Post("users/permissions", `{"name": "colours", "object_types": ["extras.customfieldchoiceset"], "actions": ["change"], "users": [%s]}`,
		s.NetBox.One("users/users", "username=pvebox"))
	s.Configure("")
	s.Sync()
	customField(s, "pvebox_sync").Expect("ui_editable", "no")
	expectColour(s, "pvebox_sync", "failed", "red")
}
