package daemon_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// person uses NetBox's pages in a browser of their own, and nothing else.
type person struct{ *browser }

func logIn(t *testing.T, user, password string) person {
	t.Helper()
	p := person{startBrowser(t)}
	p.call("Emulation.setDeviceMetricsOverride", `{"width": 1300, "height": 900, "deviceScaleFactor": 1, "mobile": false}`)
	p.visit("/login/")
	p.leave(fmt.Sprintf(`id_username.value = %q; id_password.value = %q; id_password.form.submit()`, user, password))
	if p.path() == "/login/" {
		t.Fatalf("%s cannot log in", user)
	}
	return p
}

func labPassword(t *testing.T) string {
	return mustRun(t, checkout, nil, "bash", "-c", `. .lab/`+labName+`.env && printf %s "$PVEBOX_LAB_PASSWORD"`)
}

// leave runs a script that leads to another page, and waits for that.
func (p person) leave(script string) {
	p.t.Helper()
	if p.eval("window.left = true; "+script+"; true") != "true" {
		p.t.Fatalf("cannot do this on %s: %s\n%s", p.path(), script, p.text())
	}
	eventually(p.t, "a page has loaded", func() bool { return p.eval(`document.readyState == "complete" && !window.left`) == "true" })
}

func (p person) visit(path string) {
	p.t.Helper()
	p.leave(fmt.Sprintf("location.href = %q", netboxURL+path))
}

// follow clicks the link or button with that text.
func (p person) follow(text string) {
	p.t.Helper()
	p.leave(fmt.Sprintf(`[...document.querySelectorAll(".page-wrapper :is(a, button):not([role=tab])")].find(e => e.offsetParent && e.innerText.trim() == %q).click()`, text))
}

func (p person) read(expression string) (text string) {
	_ = json.Unmarshal([]byte(p.eval(expression)), &text) // Empty while a page loads.
	return text
}

func (p person) path() string { return p.read("location.pathname") }

// text is the page as it reads, with single spaces.
func (p person) text() string {
	return strings.Join(strings.Fields(p.read(`document.querySelector(".page-wrapper").innerText`)), " ")
}

// enter types into a field of the form.
func (p person) enter(field, value string) {
	p.t.Helper()
	if p.eval(fmt.Sprintf(`(e => !e.disabled && (e.value = %q, true))(document.querySelector("form [name=%s]"))`, value, field)) != "true" {
		p.t.Fatalf("the form at %s has no field %s to fill in", p.path(), field)
	}
}

// choose picks what a list of the form offers under that label. Most lists come from NetBox's API, with the person's rights.
func (p person) choose(field, label string) {
	p.t.Helper()
	list := fmt.Sprintf(`document.querySelector("form select[name=%s]").tomselect`, field)
	if p.eval(list+`.isDisabled`) != "false" {
		p.t.Fatalf("the form at %s has no list %s to choose from", p.path(), field)
	}
	p.eval(fmt.Sprintf(`(list => list.api_url && list.load(%q))(%s)`, label, list))
	eventually(p.t, fmt.Sprintf("the list %s offers %s", field, label), func() bool {
		return p.eval(fmt.Sprintf(`(list => {
			const option = !list.loading && Object.values(list.options).find(o => o[list.settings.labelField].toLowerCase() == %q.toLowerCase())
			return !!option && (list.addItem(option[list.settings.valueField]), true)
		})(%s)`, label, list)) == "true"
	})
}

// submit presses a form's button, and fails if NetBox shows the form again.
func (p person) submit(button string) {
	p.t.Helper()
	form := p.path()
	if wrong := p.eval(`[...document.querySelectorAll("form.object-edit :invalid")].map(e => e.name + ": " + e.validationMessage)`); wrong != "[]" {
		p.t.Fatalf("the browser would not send the form at %s: %s", form, wrong)
	}
	if p.follow(button); p.path() == form {
		p.t.Fatalf("NetBox refused the form at %s:\n%s", form, p.text())
	}
}

// edit opens a row's form, fills it in and saves it.
func (p person) edit(page string, fill func()) {
	p.t.Helper()
	p.visit(page)
	p.follow("Edit")
	fill()
	p.submit("Save")
}

// awaits loads a page again and again, until it has all the texts. It returns the page's text.
func (p person) awaits(page string, texts ...string) (seen string) {
	p.t.Helper()
	found := false
	defer func() {
		if !found {
			p.t.Logf("%s reads: %s", page, seen)
		}
	}()
	eventually(p.t, fmt.Sprintf("%s says %q", page, texts), func() bool {
		p.visit(page)
		seen, found = p.text(), true
		for _, text := range texts {
			found = found && strings.Contains(seen, text)
		}
		if !found {
			time.Sleep(time.Second) // A page costs NetBox as much as a pass.
		}
		return found
	})
	return seen
}

// keep saves a picture of the page from a heading down, if PVEBOX_TEST_PICTURES names a folder.
func (p person) keep(name, heading string, height int) {
	p.t.Helper()
	if dir := os.Getenv("PVEBOX_TEST_PICTURES"); dir != "" {
		clip := p.eval(fmt.Sprintf(`(page => ({
			x: page.getBoundingClientRect().x, width: page.offsetWidth, height: %d, scale: 1,
			y: scrollY - 12 + [...page.querySelectorAll("h1, h2, h3")].find(e => e.innerText.includes(%q)).getBoundingClientRect().y,
		}))(document.querySelector(".page-wrapper"))`, height, heading))
		picture := p.call("Page.captureScreenshot", `{"captureBeyondViewport": true, "clip": `+clip+`}`)
		must(p.t, os.WriteFile(filepath.Join(dir, name+".png"), picture.Data, 0o600))
	}
}
