package pvesim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim/schema"
)

const (
	maxBody   = 512 << 10
	maxUpload = 256 << 20 // the simulator's own limit, as it keeps uploads in memory
)

// call is one API request on its way through the simulator.
type call struct {
	method string
	path   string  // below /api2/json, still escaped
	sent   Options // the query and the body
	upload []byte
	entry  string // the node that the client talks to

	user   string // user@realm, or user@realm!token
	route  *route
	params Options // sent, and the parts of the path
	node   *node   // the node that the path names

	envelope object // keys of the reply beside "data"
	delay    time.Duration
}

func newCall(method, path string) *call {
	return &call{method: method, path: path, sent: Options{}, envelope: object{}}
}

func (c *call) vmid() int { return c.params.number("vmid", 0) }

func (c *call) isRoot() bool { return c.user == RootUser }

// readCall always returns a call, so that a refused one can be logged.
func readCall(r *http.Request) (*call, error) {
	path, isAPI := strings.CutPrefix(r.URL.EscapedPath(), apiRoot)
	c := newCall(r.Method, path)
	body, err := io.ReadAll(io.LimitReader(r.Body, maxUpload+1))
	if err != nil {
		return c, &Error{Status: http.StatusBadRequest, Message: "unable to read the request"}
	}
	contentType, attributes, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	isUpload := contentType == "multipart/form-data" && r.Method == http.MethodPost && strings.HasSuffix(path, "/upload")
	switch {
	case !isAPI:
		return c, die("no such file '%s'", r.URL.Path)
	case slices.Contains(r.TransferEncoding, "chunked"):
		return c, notImplemented("chunked transfer encoding not supported")
	case len(body) > 0 && r.Method != http.MethodPost && r.Method != http.MethodPut:
		return c, notImplemented("Unexpected content for method '%s'", r.Method)
	case len(body) > maxUpload, len(body) > maxBody && !isUpload:
		return c, notImplemented("for data too large")
	case len(body) == 0:
	case isUpload:
		err = c.readUpload(multipart.NewReader(bytes.NewReader(body), attributes["boundary"]))
	case contentType == "application/json":
		err = c.readJSON(body)
	case contentType == "" || contentType == "application/x-www-form-urlencoded":
		c.readForm(string(body))
	default:
		return c, &Error{Status: 506, Message: "upload 'Content-Type '" + contentType + "' not implemented"}
	}
	c.readForm(r.URL.RawQuery)
	return c, err
}

func (c *call) add(key, value string) {
	if earlier, repeated := c.sent[key]; repeated {
		value = earlier + schema.ListSeparator + value
	}
	c.sent[key] = value
}

// readForm splits on semicolons too, as Proxmox does.
func (c *call) readForm(form string) {
	for _, pair := range strings.FieldsFunc(form, func(r rune) bool { return r == '&' || r == ';' }) {
		key, value, _ := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
		c.add(unescape(key), unescape(value))
	}
}

// unescape decodes percent signs, and leaves alone those that start no escape.
func unescape(text string) string {
	parts := strings.Split(text, "%")
	for i, part := range parts[1:] {
		if decoded, err := url.PathUnescape("%" + part); err == nil {
			parts[i+1] = decoded
		} else {
			parts[i+1] = "%" + part
		}
	}
	return strings.Join(parts, "")
}

func (c *call) readJSON(body []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return die("malformed JSON string: %v", err)
	}
	for key, raw := range fields {
		items := []json.RawMessage{raw}
		if raw[0] == '[' {
			items = nil
			if err := json.Unmarshal(raw, &items); err != nil {
				return err
			}
		}
		for _, item := range items {
			var text string
			switch item[0] {
			case 'n':
				continue
			case 't', 'f':
				text = map[byte]string{'t': "1", 'f': "0"}[item[0]]
			case '{', '[':
				return badParam(key, "type check ('string') failed - got HASH")
			case '"':
				if err := json.Unmarshal(item, &text); err != nil {
					return err
				}
			default:
				text = string(item)
			}
			c.add(key, text)
		}
	}
	return nil
}

// readUpload takes the parts only in the order that Proxmox's streaming parser expects.
func (c *call) readUpload(parts *multipart.Reader) error {
	expected := []string{"content", "checksum-algorithm", "checksum", "filename"}
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) && c.sent.has("filename") {
			return nil
		}
		if err != nil {
			return notImplemented("upload failed: %v", err)
		}
		at := slices.Index(expected, part.FormName())
		if at < 0 {
			return notImplemented("wrong field name '%s' for file upload, expected 'filename'", part.FormName())
		}
		expected = expected[at+1:]
		data, err := io.ReadAll(part)
		if err != nil {
			return notImplemented("upload failed: %v", err)
		}
		if part.FormName() == "filename" {
			c.sent["filename"], c.upload = cmp.Or(part.FileName(), "."), data
		} else {
			c.sent[part.FormName()] = string(data)
		}
	}
}
