package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The lists that hold a guest.
const (
	vms        = "virtualization/virtual-machines/"
	interfaces = "virtualization/interfaces/"
	disks      = "virtualization/virtual-disks/"
	addresses  = "ipam/ip-addresses/"
)

// client keeps no connection, as gunicorn may close one just as it is reused.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// api is a JSON API below /api/. It shares no code with the program that is measured.
type api struct{ url, token string }

// row is a row's fields as JSON.
type row map[string]json.RawMessage

func (r row) id() string { return string(r["id"]) }

func (a api) do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.url+"/api/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if a.token != "" {
		req.Header.Set("Authorization", "Token "+a.token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, tail(reply))
	}
	return reply, err
}

// call sends a request, and decodes the reply.
func call[T any](ctx context.Context, a api, method, path, body string) (T, error) {
	var value T
	reply, err := a.do(ctx, method, path, []byte(body))
	if err == nil {
		err = json.Unmarshal(reply, &value)
	}
	return value, err
}

type page struct {
	Count   int
	Next    string
	Results []row
}

// count counts the rows of a list, which may end in a filter.
func (a api) count(ctx context.Context, list string) (int, error) {
	list, filter, _ := strings.Cut(list, "?")
	p, err := call[page](ctx, a, http.MethodGet, list+"?limit=1&fields=id&"+filter, "")
	return p.Count, err
}

// list reads some fields of all rows, a page at a time.
func (a api) list(ctx context.Context, list string, fields []string) ([]row, error) {
	var rows []row
	for last := "0"; ; last = rows[len(rows)-1].id() {
		p, err := call[page](ctx, a, http.MethodGet, list+"?limit=1000&ordering=id&id__gt="+last+"&fields=id,"+strings.Join(fields, ","), "")
		if rows = append(rows, p.Results...); err != nil || p.Next == "" {
			return rows, err
		}
	}
}

// create makes one row, and returns its id.
func (a api) create(ctx context.Context, list, body string) (string, error) {
	made, err := call[row](ctx, a, http.MethodPost, list, body)
	return made.id(), err
}
