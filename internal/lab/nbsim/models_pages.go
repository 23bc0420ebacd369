package nbsim

import "strings"

// The models here shape NetBox's pages. The stand-in stores them, and renders and applies neither.

func customLinkModel() *model {
	return &model{
		label: "extras.customlink", path: "extras/custom-links", noun: "custom link", features: hasChangeLog | hasOwner,
		brief: "name", order: "group_name weight name",
		fields: []*field{
			typeNames("object_types").required(), nameField(100).unique(), boolean("enabled", true), text("link_text", 0).required(),
			text("link_url", 0).required(), weight(100), text("group_name", 50), text("button_class", 30).or(str("default")), boolean("new_window", false),
		},
		filters: []filter{byObjectType()},
	}
}

func savedFilterModel() *model {
	return &model{
		label: "extras.savedfilter", path: "extras/saved-filters", noun: "saved filter", features: hasChangeLog | hasOwner,
		brief: "name slug description", order: "weight name",
		fields: []*field{
			typeNames("object_types").required(), nameField(100).unique(), slug().unique(), description(), weight(100),
			boolean("enabled", true), boolean("shared", true), document("parameters").required(),
		},
		filters: []filter{byObjectType()},
		clean: func(_ *call, d *draft) *failure {
			if !strings.HasPrefix(string(d.get("parameters")), "{") {
				return invalid("parameters", "Filter parameters must be stored as a dictionary of keyword arguments.")
			}
			return nil
		},
	}
}
