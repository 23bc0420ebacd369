package nbsim

import (
	"net/http"
	"slices"
	"strings"
)

func userModels() []*model {
	return []*model{userModel(), groupModel(), tokenModel(), permissionModel()}
}

// granted is a user's or group's "permissions". The permission's own row holds the link.
func granted(by string) []*field {
	return []*field{inverse("permissions", permissionType, by, "")}
}

// linkPermissions lets a write to a user or group set that link from its side.
func linkPermissions(by string) func(*call, *draft) *failure {
	return func(c *call, d *draft) *failure {
		if !d.sent.has("permissions") {
			return nil
		}
		wanted, complaint := parseMany(c, many("", permissionType), d.sent["permissions"])
		if complaint != null {
			return &failure{status: http.StatusBadRequest, errors: object{"permissions": complaint}}
		}
		for permission := range c.all(permissionType) {
			holders := slices.DeleteFunc(permission.get(by).ids(), func(id int) bool { return id == d.id })
			if slices.Contains(wanted.ids(), permission.id) {
				holders = append(holders, d.id)
			}
			c.recompute(permission, by, idSet(holders))
		}
		return nil
	}
}

func userModel() *model {
	return &model{
		label: userType, path: "users/users", noun: "user", brief: "username", order: "username", display: displayBy("username"),
		fields: append(granted("users"),
			text("username", 150).required().unique(), text("password", 128).required().hidden(), text("first_name", 150),
			text("last_name", 150), text("email", 254), boolean("is_staff", false).before(v45), boolean("is_active", true),
			boolean("is_superuser", false).hidden().readOnly(), moment("date_joined"), moment("last_login"), many("groups", groupType)),
		clean: func(_ *call, d *draft) *failure {
			password := d.text("password")
			if d.sent.has("password") && (len(password) < 12 || !strings.ContainsAny(password, "0123456789") ||
				password == strings.ToLower(password) || password == strings.ToUpper(password)) {
				return invalid(allFields, "Password must have at least 12 characters, a numeral, and a letter of each case.")
			}
			return nil
		},
		beforeSave: func(c *call, d *draft) {
			if d.get("date_joined") == null {
				d.set("date_joined", c.server.tick())
			}
		},
		afterSave: linkPermissions("users"),
	}
}

func groupModel() *model {
	return &model{
		label: groupType, path: "users/groups", noun: "group", brief: "name description",
		fields:    append(granted("groups"), nameField(150).unique(), description(), count("user_count", userType, "groups")),
		afterSave: linkPermissions("groups"),
	}
}

func tokenModel() *model {
	// From 4.5 the secret is shown once, in the reply to the POST. Some releases lose it on the way.
	secret := computed("token", func(c *call, r *row) value {
		if c.request.Method != http.MethodPost || c.release >= v45+2 && c.release < v46+1 {
			return null
		}
		credential := r.text("credential")
		return str(credential[strings.LastIndexByte(credential, '.')+1:])
	})
	// Up to 4.4 the key is the secret, which by default only 4.2 shows.
	key := func() *field { return text("key", 40).nullable().readOnly() }
	return &model{
		label: tokenType, path: "users/tokens", noun: "token", brief: "version key enabled write_enabled description", order: "-id",
		display: func(r *row) string {
			if r.get("version") == "2" {
				return r.text("key")
			}
			credential := r.text("credential")
			return strings.Repeat("*", 34) + credential[max(len(credential)-6, 0):]
		},
		fields: []*field{
			integer("version", 1, 2).or("2").from(v45), ref("user", userType, cascade).required(),
			key().before(v43), key().hidden().from(v43).before(v45), key().from(v45),
			description(), moment("created").readOnly(), moment("expires"), moment("last_used").readOnly(),
			boolean("enabled", true).from(v45), boolean("write_enabled", true), size("pepper_id").readOnly().from(v45),
			array("allowed_ips"), secret.from(v45), text("credential", 0).indexed().hidden().readOnly(),
		},
		clean: func(c *call, d *draft) *failure {
			if d.old == nil && !c.follow(d.row, "user").is(c.user) && !c.mayAtAll("grant", d.model) {
				return denied()
			}
			if expiry, set := parseTime(d.text("expires")); set && d.old == nil && c.release >= v44 && expiry.Before(c.server.options.Now()) {
				return invalid("expires", "Expiration time must be in the future.")
			}
			return nil
		},
		beforeSave: func(c *call, d *draft) {
			switch {
			case d.old != nil:
			case c.release < v45:
				mint(d.row, d.sent["key"].text())
			case c.release < v47:
				mint(d.row, d.sent["token"].text())
			default:
				mint(d.row, "")
			}
		},
	}
}

func permissionModel() *model {
	return &model{
		label: permissionType, path: "users/permissions", noun: "permission", brief: "name description enabled object_types actions",
		fields: []*field{
			nameField(100), description(), boolean("enabled", true), typeNames("object_types").required(), array("actions").required(),
			document("constraints"), many("groups", groupType).nestedAs("display_url name"),
			many("users", userType).nestedAs("display_url username"),
		},
		filters: []filter{byID("user_id", "users", userType), byID("group_id", "groups", groupType), byObjectType()},
	}
}
