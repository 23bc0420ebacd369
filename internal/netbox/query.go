package netbox

import (
	"net/url"
	"strings"
)

const (
	// maxQuery is in bytes. Behind nginx, uWSGI has 4,096 for all of a request but its
	// body. The query is in there twice, and proxies add headers of their own.
	maxQuery = 1200
	// pagingRoom is kept free for the bounds of a page.
	pagingRoom = len("&id__gt=2147483647&id__lt=2147483647")
)

// plainInQuery undoes the escapes that a query does not need, and that fields and addresses are full of.
var plainInQuery = strings.NewReplacer("%2C", ",", "%3A", ":", "%2F", "/")

func encodeQuery(query url.Values) string { return plainInQuery.Replace(query.Encode()) }

// chunkValues cuts the values of a key into as few groups as fit beside the rest of a query.
func chunkValues(rest url.Values, key string, values []string) [][]string {
	var chunks [][]string
	free, room := maxQuery-pagingRoom-len(encodeQuery(rest)), 0
	for _, value := range values {
		size := len("&") + len(encodeQuery(url.Values{key: {value}}))
		if size > room {
			chunks, room = append(chunks, nil), free
		}
		chunks[len(chunks)-1] = append(chunks[len(chunks)-1], value)
		room -= size
	}
	return chunks
}
