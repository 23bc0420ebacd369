package netbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jarcoal/httpmock"

	"pvebox/internal/model"
)

const (
	testToken = "nbt_0123456789ab.topsecretpart0123456789"
	tagsURL   = "https://netbox.example.net/base/api/extras/tags/"
)

func mocked() (*Client, *httpmock.MockTransport) {
	c := New(Options{URL: "https://netbox.example.net/base", Token: model.NewSecret(testToken)})
	mock := httpmock.NewMockTransport()
	c.http.Transport = mock
	return c, mock
}

func idsIn(rows []*Ref) string { return strings.Join(idsOf(rows), " ") }

func TestListPagesByIDAndFollowsNoLink(t *testing.T) {
	c, mock := mocked()
	pages := map[string]string{
		"":  `{"next": "https://other.example.net/", "results": [{"id": 1}, {"id": 4}]}`,
		"4": `{"next": null, "results": [{"id": 9}]}`,
	}
	mock.RegisterResponder(http.MethodGet, tagsURL, func(r *http.Request) (*http.Response, error) {
		if got := r.Header.Get("Authorization"); got != "Token "+testToken {
			t.Errorf("Authorization is %q", got)
		}
		return httpmock.NewStringResponse(200, pages[r.URL.Query().Get("id__gt")]), nil
	})
	rows, err := List[Ref](t.Context(), c, Tags, nil)
	if got := idsIn(rows); err != nil || got != "1 4 9" {
		t.Errorf("got rows %q and error %v", got, err)
	}
}

func TestListReadsEachRowOnceHoweverItsIDsAreSpread(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var ids []int
		size, gap := 1+random.IntN(6), 1
		for id, rows := 0, random.IntN(40); len(ids) < rows; ids = append(ids, id) {
			if random.IntN(8) == 0 {
				gap = 1 + random.IntN(50)
			}
			id += gap
		}
		c, mock := mocked()
		mock.RegisterResponder(http.MethodGet, tagsURL, func(r *http.Request) (*http.Response, error) {
			above, _ := strconv.Atoi(r.URL.Query().Get("id__gt"))
			below, _ := strconv.Atoi(r.URL.Query().Get("id__lt"))
			reply := page[Ref]{Results: []*Ref{}}
			for _, id := range ids {
				if id <= above || below != 0 && id >= below {
					continue
				}
				if reply.Count++; reply.Count > size {
					reply.Next = "more"
				} else {
					reply.Results = append(reply.Results, &Ref{ID: id})
				}
			}
			return httpmock.NewJsonResponse(200, reply)
		})
		rows, err := List[Ref](t.Context(), c, Tags, nil)
		if got, want := idsIn(rows), strings.Join(IDs(ids...), " "); err != nil || got != want {
			t.Fatalf("in pages of %d: got %q and error %v, want %q", size, got, err, want)
		}
		if got, limit := mock.GetTotalCallCount(), len(ids)/size+1+pagesInFlight; got > limit {
			t.Fatalf("%d requests for %d rows in pages of %d, want at most %d", got, len(ids), size, limit)
		}
	}
}

func TestListBySplitsALongFilterAndJoinsTheRows(t *testing.T) {
	c, mock := mocked()
	var values, asked []string
	for i := range 60 {
		values = append(values, fmt.Sprintf("%0100d", i))
	}
	seen := make(chan url.Values, len(values))
	mock.RegisterResponder(http.MethodGet, tagsURL, func(r *http.Request) (*http.Response, error) {
		if length := len(r.URL.RawQuery); length > 1200 {
			t.Errorf("a query has %d bytes, which leaves uWSGI too little for the rest", length)
		}
		seen <- r.URL.Query()
		return httpmock.NewStringResponse(200, `{"results": [{"id": 2}, {"id": 3}]}`), nil
	})
	rows, err := ListBy[Ref](t.Context(), c, Tags, nil, "slug", values)
	close(seen)
	for query := range seen {
		asked = append(asked, query["slug"]...)
	}
	if slices.Sort(asked); err != nil || idsIn(rows) != "2 3" || !slices.Equal(asked, values) {
		t.Errorf("got rows %q and error %v, having asked for %d of %d values", idsIn(rows), err, len(asked), len(values))
	}
}

func TestABadReplyIsAnErrorThatNamesTheFix(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `<html>Sign in</html>`, "any login proxy"},
		{200, `{"detail": "ok"}`, "is not a list"},
		{200, `{"results": [{"id": "one"}]}`, "4.2 or newer"},
		{200, `{"results": [{"id": 2}, {"id": 1}]}`, "in order of id"},
		{200, `{"next": "more", "results": [{"id": 1}]}`, "in order of id"},
		{403, `{"detail": "Invalid v2 token"}`, "check PVEBOX_NETBOX_TOKEN"},
		{403, `{"detail": "You do not have permission to perform this action."}`, "lacks the permission extras.view_tag"},
		{404, `<h1>Not found</h1>`, "with any base path"},
		{502, `<h1>Bad Gateway</h1>`, "502 Bad Gateway and no explanation"},
		{400, `{"detail": "got ` + testToken + `"}`, "got nbt_0123456789ab.[hidden]"},
	} {
		client, mock := mocked()
		mock.RegisterResponder(http.MethodGet, tagsURL, httpmock.NewStringResponder(c.status, c.body))
		if _, err := List[Ref](t.Context(), client, Tags, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d %s: got %v, want %q in it", c.status, c.body, err, c.want)
		}
	}
}

func TestARefusalNamesTheBadRowsOfABatch(t *testing.T) {
	batch := []*Op{{Row: &Ref{ID: 7}}, {Row: &Ref{ID: 8}}}
	for body, want := range map[string]map[int]string{
		`[{}, {"name": ["Too long."]}]`:                                  {1: "name: Too long."},
		`{"errors": [{"index": 0, "errors": {"__all__": ["Taken."]}}]}`:  {0: "Taken."},
		`{"errors": [{"id": 8, "errors": {"memory": ["Too small."]}}]}`:  {1: "memory: Too small."},
		`{"errors": [{"index": 2, "errors": {"memory": ["Too big."]}}]}`: {},
		`{"name": ["Too long."]}`:                                        {},
	} {
		if got := (&Error{Status: 400, body: json.RawMessage(body)}).culprits(batch); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", body, got, want)
		}
	}
}

func TestAWriteIsUnderWayUntilItsIDIsKnown(t *testing.T) {
	for method, writes := range map[string]bool{http.MethodGet: false, http.MethodPatch: true} {
		c, mock := mocked()
		var meanwhile bool
		mock.RegisterResponder(method, tagsURL, func(*http.Request) (*http.Response, error) {
			meanwhile = c.OwnWrites().UnderWay()
			reply := httpmock.NewStringResponse(http.StatusOK, "[]")
			reply.Header.Set("X-Request-ID", "a")
			return reply, nil
		})
		if _, err := c.Do(t.Context(), Request{Method: method, Model: Tags}); err != nil {
			t.Fatal(err)
		}
		if meanwhile != writes || c.OwnWrites().UnderWay() || c.OwnWrites().Has("a") != writes {
			t.Errorf("%s: writing meanwhile %t, afterwards %t, own %t", method, meanwhile, c.OwnWrites().UnderWay(), c.OwnWrites().Has("a"))
		}
	}
}
