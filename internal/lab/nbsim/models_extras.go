package nbsim

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

func extrasModels() []*model {
	return []*model{
		tagModel(), customFieldModel(), choiceSetModel(), contextModel(), profileModel(), journalModel(),
		webhookModel(), eventRuleModel(), changeModel(), jobModel(), customLinkModel(), savedFilterModel(),
	}
}

func byObjectType() filter { return byValue("object_type", "object_types", kindText) }

var tagSlugPattern = regexp.MustCompile(`^[-_\pL\pN]+$`)

func tagModel() *model {
	tagged := computed("tagged_items", func(c *call, r *row) value {
		total := 0
		for _, in := range r.model.inbound {
			if in.model.has(hasTags) && in.field.name == "tags" {
				total += len(c.referrerIDs(in.model.label, "tags", r))
			}
		}
		return num(total)
	})
	return &model{
		label: tagType, path: "extras/tags", noun: "tag", features: hasChangeLog, brief: "name slug color description", order: "weight name",
		fields: []*field{
			slug().unique().matching(tagSlugPattern, `Enter a valid "slug" consisting of Unicode letters, numbers, underscores, or hyphens.`),
			nameField(100).unique(), color(), description(), weight(1000).from(v43), typeNames("object_types"), tagged,
		},
	}
}

func customFieldModel() *model {
	types := options("text", "longtext=Text (long)", "integer", "decimal", "date", "datetime=Date & time", "url=URL", "json=JSON",
		"select=Selection", "multiselect=Multiple selection", "object", "multiobject=Multiple objects")
	types = append(types, option{span{until: v47}, "boolean", "Boolean (true/false)"}, option{span{since: v47}, "boolean", "Boolean"})
	return &model{
		label: customFieldType, path: "extras/custom-fields", noun: "custom field", features: hasChangeLog | hasOwner,
		brief: "name description", order: "group_name weight name",
		display: func(r *row) string {
			if label := r.text("label"); label != "" {
				return label
			}
			return capitalise(strings.ToLower(strings.ReplaceAll(r.text("name"), "_", " ")))
		},
		fields: append(from(v47, fixed(labelled(str("active"), "Active"), "status")),
			typeNames("object_types").required(), choice("type", "", types).required(), typeName("related_object_type"),
			computed("data_type", dataType),
			nameField(50).unique().matching(customNamePattern, "Only alphanumeric characters and underscores are allowed."),
			text("label", 50), text("group_name", 50), description(), boolean("required", false), boolean("unique", false),
			integer("search_weight", 0, math.MaxInt16).or("1000"), choice("filter_logic", "loose", options("disabled", "loose", "exact")),
			choice("ui_visible", "always", options("always", "if-set=If set", "hidden")),
			choice("ui_editable", "yes", options("yes", "no", "hidden")), boolean("is_cloneable", false),
			boolean("nulls_first", true).from(v47), document("default"), document("related_object_filter"), weight(100),
			integer("validation_minimum", math.MinInt64, math.MaxInt64).before(v44), decimal("validation_minimum", math.Inf(-1), 16, 4).from(v44),
			integer("validation_maximum", math.MinInt64, math.MaxInt64).before(v44), decimal("validation_maximum", math.Inf(-1), 16, 4).from(v44),
			text("validation_regex", 500), document("validation_schema").parsedBy(parseSchema).from(v46),
			ref("choice_set", choiceSetType, protect), comments()),
		filters: []filter{byObjectType()},
		clean:   cleanCustomField,
		afterSave: func(c *call, d *draft) *failure {
			c.migrateCustomData(d.old, d.row)
			return nil
		},
		deleted: func(c *call, r *row) { c.migrateCustomData(r, nil) },
	}
}

func dataType(_ *call, r *row) value {
	switch typ := r.text("type"); typ {
	case "integer", "decimal", "boolean", "object":
		return str(typ)
	case "json":
		return str("object")
	case "multiselect", "multiobject":
		return str("array")
	}
	return str("string")
}

func choiceSetModel() *model {
	return &model{
		label: choiceSetType, path: "extras/custom-field-choice-sets", noun: "custom field choice set",
		page:     "extras/custom-field-choices",
		features: hasChangeLog | hasOwner, brief: "name description choices_count",
		fields: slices.Concat([]*field{
			nameField(100).unique(), description(), array("extra_choices").required(), boolean("order_alphabetically", false),
			document("choice_colors").or(emptyObject).from(v46),
			computed("choices_count", func(_ *call, r *row) value { return num(len(r.get("extra_choices").items())) }),
		}, fixed(null, "base_choices")),
		clean: cleanChoiceSet,
	}
}

func dataFileFields() []*field {
	return append(fixed(null, "data_source data_file data_synced"), fixed(blank, "data_path")...)
}

func contextModel() *model {
	return &model{
		label: contextType, path: "extras/config-contexts", noun: "config context", features: hasChangeLog | hasOwner,
		brief: "name description", order: "weight name",
		fields: slices.Concat([]*field{
			nameField(100).unique(), weight(1000), ref("profile", profileType, protect).from(v44), description(),
			boolean("is_active", true), document("data").required(),
		}, assignmentFields(), dataFileFields()),
		filters: []filter{
			byKey("tag", "tags", tagType, "slug"), byID("tag_id", "tags", tagType),
			byID("site_id", "sites", siteType), byID("cluster_id", "clusters", clusterType),
		},
		clean: cleanContext,
	}
}

func profileModel() *model {
	return &model{
		span: span{since: v44}, label: profileType, path: "extras/config-context-profiles", noun: "config context profile",
		features: hasChangeLog | hasOwner | hasTags, brief: "name description",
		fields: append(dataFileFields(), nameField(100).unique(), description(), document("schema").parsedBy(parseSchema), comments()),
	}
}

func journalModel() *model {
	author := ref("created_by", userType, setNull).shownBy(func(_ *call, r *row) value { return r.get("created_by") })
	return &model{
		label: "extras.journalentry", path: "extras/journal-entries", noun: "journal entry", features: standard,
		brief: "created", order: "-created",
		display: func(r *row) string {
			created, _ := parseTime(r.text("created"))
			return fmt.Sprintf("%s (%s)", created.Format("2006-01-02 15:04"), capitalise(r.text("kind")))
		},
		fields: append(requiredGeneric("assigned_object"), author,
			choice("kind", "info", options("info", "success", "warning", "danger")), comments().required()),
		filters: []filter{
			{name: "created_after", path: "created", kind: kindTime, compare: "gte"},
			{name: "created_before", path: "created", kind: kindTime, compare: "lte"},
		},
		beforeSave: func(c *call, d *draft) {
			if d.old == nil && !d.sent.has("created_by") {
				d.set("created_by", num(c.user.id))
			}
		},
	}
}

func webhookModel() *model {
	return &model{
		label: webhookType, path: "extras/webhooks", noun: "webhook", features: owned, brief: "name description",
		fields: []*field{
			nameField(150).unique(), description(), text("payload_url", 500).required(), text("http_method", 30).or(str("POST")),
			text("http_content_type", 100).or(str("application/json")), text("additional_headers", 0), text("body_template", 0),
			text("secret", 255), boolean("ssl_verification", true), text("ca_file_path", 4096).nullable(),
			integer("timeout", 1, 3600).from(v47),
		},
	}
}

func eventRuleModel() *model {
	events := array("event_types").required()
	events.choices = options("object_created", "object_updated", "object_deleted", "job_started", "job_completed", "job_failed", "job_errored")
	return &model{
		label: eventRuleType, path: "extras/event-rules", noun: "event rule", features: owned, brief: "name description",
		fields: slices.Concat([]*field{
			typeNames("object_types").required(), nameField(150).unique(), boolean("enabled", true), events, document("conditions"),
			choice("action_type", "", options("webhook", "script", "notification")).required(), description(),
		}, generic("action_object", cascade, webhookType), from(v47, fixed(yes, "action_is_available"))),
		filters: []filter{byObjectType(), byValue("event_type", "event_types", kindText)},
		clean:   cleanEventRule,
	}
}

func changeModel() *model {
	changed := generic("changed_object", dangle)
	changed[1].isIndexed = false
	return &model{
		label: changeType, path: "core/object-changes", noun: "object change", features: noWrites, order: "-id",
		page: "core/changelog",
		describe: func(c *call, r *row) string {
			return fmt.Sprintf("%s %s %sd by %s", c.byLabel[r.text("changed_object_type")].title(), r.text("object_repr"), r.text("action"), r.text("user_name"))
		},
		fields: append(changed,
			moment("time"), ref("user", userType, setNull), text("user_name", 150), text("request_id", 36),
			choice("action", "", options("create=Created", "update=Updated", "delete=Deleted")),
			text("object_repr", 200).hidden().before(v45), text("object_repr", 200).from(v45),
			text("message", 200).from(v44), document("prechange_data"), document("postchange_data"),
			// NetBox filters by the related object, but does not show it.
			typeName("related_object_type").hidden(), size("related_object_id").hidden()),
		filters: []filter{
			{name: "time_after", path: "time", kind: kindTime, compare: "gte"},
			{name: "time_before", path: "time", kind: kindTime, compare: "lte"},
			// The older filters read one type only, and at first the related type had to be a content type's id.
			{span: span{until: v45}, name: "changed_object_type", path: "changed_object_type", lastOnly: true},
			{span: span{until: v44 + 4}, name: "related_object_type", kind: kindRef, among: "contenttypes.contenttype", amongField: "id"},
			{span: span{until: v45}, name: "related_object_type", path: "related_object_type", lastOnly: true},
			byValue("related_object_type", "related_object_type", kindText), byValue("related_object_id", "related_object_id", kindInteger),
		},
	}
}

func jobModel() *model {
	return &model{
		label: jobType, path: "core/jobs", noun: "job", features: noWrites, brief: "created status", order: "-id",
		fields: []*field{
			text("name", 200), choice("status", "completed", options("pending", "running", "completed", "failed")),
			moment("created"), document("data"),
		},
	}
}
