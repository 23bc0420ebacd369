package tenants

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"pvebox/internal/lab/scene"
)

const password = "Only-in-the-lab-1"

// user may edit one tenant's guests, and nobody else's.
type user struct {
	s   *scene.Scene
	row scene.Row
	api scene.NetBox
	// session is set once the user works with NetBox's pages in place of its API.
	session *http.Client
}

func newUser(s *scene.Scene, tenant scene.Row) *user {
	row := s.NetBox.Post("users/users", `{"username": "ada", "password": %q}`, password)
	grant := func(actions, constraints string, types ...string) {
		list, _ := json.Marshal(types)
		s.NetBox.Post("users/permissions", `{"name": %q, "users": [%s], "actions": [%s], "object_types": %s, "constraints": %s}`, types[0], row, actions, list, constraints)
	}
	const all = `"view", "add", "change", "delete"`
	grant(all, fmt.Sprintf(`{"tenant__slug": %q}`, tenant.Get("slug")), "virtualization.virtualmachine", "ipam.ipaddress")
	grant(all, fmt.Sprintf(`{"virtual_machine__tenant__slug": %q}`, tenant.Get("slug")), "virtualization.vminterface", "virtualization.virtualdisk")
	// The user sees every network, so that it is pvebox that refuses another tenant's, and not the form.
	grant(`"view"`, "null", "tenancy.tenant", "virtualization.cluster", "dcim.device", "dcim.site", "dcim.platform", "dcim.macaddress",
		"extras.tag", "ipam.vlan", "ipam.prefix")
	u := &user{s: s, row: row, api: *s.NetBox}
	u.api.Token = s.NetBox.NewToken(row)
	return u
}

func (u *user) logIn() {
	// A form takes only a template that its user can see.
	u.s.NetBox.Post("users/permissions", `{"name": "templates", "users": [%s], "actions": ["view"], "object_types": ["virtualization.virtualmachine"],
		"constraints": {"custom_field_data__pvebox_kind": "qemu-template"}}`, u.row)
	jar, err := cookiejar.New(nil)
	u.s.Must(err)
	u.session = &http.Client{
		Jar: jar, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	u.submit("/login/", url.Values{"username": {"ada"}, "password": {password}})
}

// edit changes a row, and add makes one. The fields are in the API's JSON.
func (u *user) edit(row scene.Row, format string, values ...any) {
	u.s.T.Helper()
	if u.session == nil {
		u.api.Patch(row, format, values...)
		return
	}
	u.submit(fmt.Sprintf("/%s/%s/edit/", row.List, row), u.asForm(fmt.Sprintf(format, values...)))
}

func (u *user) add(list, format string, values ...any) {
	u.s.T.Helper()
	if u.session == nil {
		u.api.Post(list, format, values...)
		return
	}
	u.submit("/"+list+"/add/", u.asForm(fmt.Sprintf(format, values...)))
}

// asForm gives the API's fields the names and the form that they have on a page.
func (u *user) asForm(body string) url.Values {
	var fields, custom map[string]json.RawMessage
	u.s.Must(json.Unmarshal([]byte(body), &fields))
	_ = json.Unmarshal(fields["custom_fields"], &custom) // There may be none.
	for name, value := range custom {
		fields["cf_"+name] = value
	}
	if port, ok := fields["assigned_object_id"]; ok {
		fields["vminterface"] = port
	}
	form := url.Values{}
	for name, value := range fields {
		items := []json.RawMessage{value}
		if value[0] == '[' {
			u.s.Must(json.Unmarshal(value, &items))
		}
		for _, item := range items {
			var text string
			if json.Unmarshal(item, &text) != nil {
				text = string(item)
			}
			form.Add(name, text)
		}
	}
	return form
}

var (
	control   = regexp.MustCompile(`(?s)<input\b([^>]*)>|<textarea\b([^>]*)>(.*?)</textarea>|<select\b([^>]*)>(.*?)</select>`)
	selected  = regexp.MustCompile(`<option value="([^"]*)"[^>]*\bselected`)
	complaint = regexp.MustCompile(`(?s)(?:text-danger|toast-body|alert-danger)[^>]*>\s*([^<\s][^<]*)`)
)

func attribute(tag, name string) string {
	if m := regexp.MustCompile(`\s` + name + `="([^"]*)"`).FindStringSubmatch(tag); m != nil {
		return html.UnescapeString(m[1])
	}
	return ""
}

// submit loads a page, fills in some of its form's fields, and posts it as a browser does.
func (u *user) submit(path string, typed url.Values) {
	u.s.T.Helper()
	page, status := u.send(http.MethodGet, path, nil)
	form := url.Values{}
	for _, m := range control.FindAllStringSubmatch(page, -1) {
		tag := m[1] + m[2] + m[4]
		switch name, kind := attribute(tag, "name"), attribute(tag, "type"); {
		case name == "", strings.Contains(tag, " disabled"), kind == "checkbox" && !strings.Contains(tag, " checked"):
		case kind == "checkbox":
			form.Set(name, "on")
		case m[1] != "":
			form.Set(name, attribute(tag, "value"))
		case m[2] != "":
			form.Set(name, strings.TrimSpace(html.UnescapeString(m[3])))
		default:
			for _, option := range selected.FindAllStringSubmatch(m[5], -1) {
				form.Add(name, html.UnescapeString(option[1]))
			}
		}
	}
	for name, values := range typed {
		form[name] = values
	}
	if status == http.StatusOK {
		page, status = u.send(http.MethodPost, path, form)
	}
	if status != http.StatusFound {
		u.s.T.Errorf("NetBox did not take the form %s %v: %d %q", path, typed, status, complaint.FindAllString(page, 4))
	}
}

func (u *user) send(method, path string, form url.Values) (string, int) {
	u.s.T.Helper()
	req, err := http.NewRequest(method, u.api.URL+path, strings.NewReader(form.Encode()))
	u.s.Must(err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := u.session.Do(req)
	u.s.Must(err)
	defer func() { _ = resp.Body.Close() }()
	page, err := io.ReadAll(resp.Body)
	u.s.Must(err)
	return string(page), resp.StatusCode
}
