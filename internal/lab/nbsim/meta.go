package nbsim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

const (
	pythonVersion = "3.12.12"
	pluginVersion = "0.0.29.post6"
)

func (c *call) root() value {
	apps := object{}
	for app := range strings.FieldsSeq("circuits core dcim extras ipam plugins status tenancy users virtualization vpn wireless") {
		apps[app] = str(c.base + "/api/" + app + "/")
	}
	return apps.value()
}

func (c *call) status() value {
	plugins, workers := object{}, 1
	if c.server.options.Plugin {
		plugins["netbox_proxbox"] = str(pluginVersion)
	}
	if c.server.options.NoWorker {
		workers = 0
	}
	version := c.release.String()
	status := object{
		"django-version": str("5.2"), "python-version": str(pythonVersion), "netbox-version": str(version),
		"plugins": plugins.value(), "rq-workers-running": num(workers),
	}
	if c.release < v43 {
		// This series adds the build to the version, as the container image shows.
		status["netbox-version"], status["installed-apps"] = str(version+"-Docker-3.2.1"), emptyObject
	} else {
		status["netbox-full-version"], status["installed_apps"], status["hostname"] = str(version), emptyObject, str("netbox")
	}
	return status.value()
}

// className is the model's name in Python, as a 404 gives it.
func (m *model) className() string {
	name := ""
	for word := range strings.FieldsSeq(m.noun) {
		name += capitalise(word)
	}
	return cmp.Or(m.class, name)
}

// metadata answers OPTIONS. Its "actions" has POST with the permission to add,
// and PUT with the permission to change; nothing shows the one to delete.
func (c *call) metadata(m *model, view string) reply {
	actions := object{}
	if !m.has(noWrites) {
		if view == "List" && c.mayAtAll("add", m) {
			actions[http.MethodPost] = c.describe(m)
		}
		if c.mayAtAll("change", m) {
			actions[http.MethodPut] = c.describe(m)
		}
	}
	body := object{
		"name": str(capitalise(m.noun) + " " + view), "description": blank,
		"renders": list(str("application/json"), str("text/html")),
		"parses":  list(str("application/json"), str("multipart/form-data")),
	}
	if len(actions) > 0 {
		body["actions"] = actions.value()
	}
	return reply{status: http.StatusOK, body: body.value()}
}

func (c *call) describe(m *model) value {
	typeNames := map[kind]string{
		kindText: "string", kindInteger: "integer", kindGenericID: "integer", kindDecimal: "decimal",
		kindBool: "boolean", kindTime: "datetime", kindRef: "nested object",
	}
	fields := object{}
	for _, f := range m.fields {
		if f.isHidden && f.isReadOnly {
			continue
		}
		info := object{
			"type": str("field"), "required": flag(f.isRequired), "read_only": flag(f.isReadOnly && f.name != "custom_fields"),
			"label": str(capitalise(strings.ReplaceAll(f.name, "_", " "))),
		}
		if name, ok := typeNames[f.kind]; ok {
			info["type"] = str(name)
		}
		if f.limit > 0 {
			info["max_length"] = num(f.limit)
		}
		if f.kind == kindChoice {
			offered := slices.DeleteFunc(slices.Clone(f.choices), func(o option) bool { return !o.covers(c.release) })
			info["choices"] = listOf(offered, func(o option) value {
				return object{"value": str(o.value), "display_name": str(o.label)}.value()
			})
		}
		fields[f.name] = info.value()
	}
	return fields.value()
}
