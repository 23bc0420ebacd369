package nbsim_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A script in testdata is a list of requests, each with what must come back:
//
//	site = POST dcim/sites/ {"name": "$u", "slug": "$u"}
//	  201 {"name": "$u"}
//	@4.6- PATCH dcim/sites/$site/ {"description": "x"}
//	  If-Match: W/"stale"
//	  412
//
// The JSON after the status must be part of the reply: an object may have more
// keys, a string may be longer, and "<absent>" is a key that must be missing.
// @4.4.4-4.6 keeps a request, or one of several statuses, to those releases. $u and $secret are
// unique to the run, $site is the id of the reply named so, and ${site.name} is
// any part of it; so are ${site_etag}, ${site_request} (the request's id) and a
// token's ${token_secret}. "include FILE" runs another script first. A status with a ~
// is a reply that the two servers may word differently.
type step struct {
	where                    string
	name, method, path, body string
	header                   map[string]string
	status                   int
	want                     string
	loose                    bool
}

var (
	guardPattern    = regexp.MustCompile(`^@([.\d]+)?(-?)([.\d]+)? `)
	requestPattern  = regexp.MustCompile(`^(?:(\w+) = )?([A-Z]+) (\S+) ?(.*)$`)
	statusPattern   = regexp.MustCompile(`^(\d{3})(~?) ?(.*)$`)
	variablePattern = regexp.MustCompile(`\$(?:\{([\w.]+)\}|([a-z][a-z0-9]*))`)
)

func applies(line, version string) (rest string, ok bool) {
	m := guardPattern.FindStringSubmatch(line)
	if m == nil {
		return line, true
	}
	first, last := m[1], m[3]
	if m[2] == "" {
		last = first
	}
	return line[len(m[0]):], compareTo(version, first) >= 0 && compareTo(version, last) <= 0
}

// compareTo compares as many parts of a version as a bound has: 4.4.2 equals 4.4, and any equals "".
func compareTo(version, bound string) int {
	numbers := func(text string) (parts []int) {
		for _, part := range strings.FieldsFunc(text, func(r rune) bool { return r == '.' }) {
			n, _ := strconv.Atoi(part)
			parts = append(parts, n)
		}
		return parts
	}
	limit := numbers(bound)
	return slices.Compare(numbers(version)[:len(limit)], limit)
}

func readScript(t *testing.T, file, version string) []*step {
	t.Helper()
	source, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	var steps []*step
	current := &step{}
	for i, raw := range strings.Split(string(source), "\n") {
		line, ok := applies(strings.TrimSpace(raw), version)
		where, indented := fmt.Sprintf("%s:%d", file, i+1), strings.HasPrefix(raw, " ")
		request, status := requestPattern.FindStringSubmatch(line), statusPattern.FindStringSubmatch(line)
		name, content, isHeader := strings.Cut(line, ": ")
		switch {
		case line == "" || line[0] == '#' || indented && !ok:
		case strings.HasPrefix(line, "include "):
			steps = append(steps, readScript(t, strings.TrimPrefix(line, "include "), version)...)
		case request != nil && !indented:
			current = &step{where: where, name: request[1], method: request[2], path: request[3], body: request[4], header: map[string]string{}}
			if ok {
				steps = append(steps, current)
			}
		case status != nil:
			current.status, _ = strconv.Atoi(status[1])
			current.loose, current.want = status[2] != "", status[3]
		case isHeader:
			current.header[name] = content
		default:
			t.Fatalf("%s: cannot read %q", where, line)
		}
	}
	return steps
}

// response is a reply. Its body is JSON of any shape, or nil.
type response struct {
	status int
	header http.Header
	text   string
	body   any
}

// session talks to one NetBox, and remembers the named replies.
type session struct {
	t          *testing.T
	url, token string
	known      map[string]any
	created    []string
}

var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (s *session) send(method, path, body string, header map[string]string) response {
	s.t.Helper()
	if !strings.HasPrefix(path, "http") {
		path = s.url + "/api/" + path
	}
	request, err := http.NewRequest(method, path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Token "+s.token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	for name, content := range header {
		request.Header.Set(name, content)
	}
	reply, err := client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	r := response{status: reply.StatusCode, header: reply.Header, text: string(text)}
	if reply.Header.Get("Content-Type") == "application/json" {
		if err := json.Unmarshal(text, &r.body); err != nil {
			s.t.Fatalf("%s %s: %v in %s", method, path, err, text)
		}
	}
	return r
}

// must sends a request that has to succeed.
func (s *session) must(method, path, body string) response {
	s.t.Helper()
	r := s.send(method, path, body, nil)
	if r.status >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s %s: %d %s", method, path, body, r.status, r.text)
	}
	s.noteCreated(r)
	return r
}

func dig(v any, path ...string) any {
	for _, key := range path {
		switch container := v.(type) {
		case map[string]any:
			v = container[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i >= len(container) {
				return nil
			}
			v = container[i]
		default:
			return nil
		}
	}
	return v
}

func (s *session) expand(text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(match string) string {
		v := dig(s.known, strings.Split(strings.Trim(match, "${}"), ".")...)
		if id := dig(v, "id"); id != nil {
			v = id
		}
		if v == nil {
			return match
		}
		return fmt.Sprint(v)
	})
}

func (s *session) run(st *step) response {
	s.t.Helper()
	header := map[string]string{}
	for name, content := range st.header {
		header[name] = s.expand(content)
	}
	r := s.send(st.method, s.expand(st.path), s.expand(st.body), header)
	s.noteCreated(r)
	if st.name != "" {
		s.known[st.name], s.known[st.name+"_etag"], s.known[st.name+"_request"] = r.body, r.header.Get("ETag"), r.header.Get("X-Request-ID")
		s.known[st.name+"_secret"] = cmp.Or(dig(r.body, "token"), s.known["secret"])
	}
	var want any
	if err := json.Unmarshal([]byte(s.expand(st.want)), &want); st.want != "" && err != nil {
		s.t.Fatalf("%s: %v", st.where, err)
	}
	if r.status != st.status || st.want != "" && !contains(r.body, want) {
		s.t.Errorf("%s at %s: %s %s\n got %d %.1500s\nwant %d %s", st.where, s.url, st.method, s.expand(st.path), r.status, r.text, st.status, s.expand(st.want))
	}
	return r
}

func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, inner := range want {
			v, present := object[key]
			ok = ok && present != (inner == "<absent>") && (!present || contains(v, inner))
		}
		return ok && (len(want) > 0 || len(object) == 0)
	case []any:
		items, ok := got.([]any)
		return ok && slices.EqualFunc(items, want, contains)
	case string:
		text, ok := got.(string)
		return ok && strings.Contains(text, want) && (want != "" || text == "")
	}
	return got == want
}

func (s *session) noteCreated(r response) {
	items, isList := r.body.([]any)
	if !isList {
		items = []any{r.body}
	}
	for _, item := range items {
		if url, ok := dig(item, "url").(string); ok && r.status == http.StatusCreated {
			s.created = append(s.created, url)
		}
	}
}

// cleanUp deletes what the session made, newest first, and twice over for rows that others protected.
func (s *session) cleanUp() {
	slices.Reverse(s.created)
	for range 3 {
		s.created = slices.DeleteFunc(s.created, func(url string) bool {
			status := s.send(http.MethodDelete, url, "", nil).status
			return status == http.StatusNoContent || status == http.StatusNotFound
		})
	}
	if len(s.created) > 0 {
		s.t.Errorf("could not delete %v", s.created)
	}
}
