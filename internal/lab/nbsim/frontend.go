package nbsim

import "net/http"

// The defaults of the two servers that NetBox's manual describes. A client cannot
// know which it has before it, so the stand-in has the limits of both.
const (
	// maxRequestLine is Gunicorn's.
	maxRequestLine = 4094
	// maxRequestBlock is uWSGI's, for all the variables that nginx hands it.
	maxRequestBlock = 4096
	// fixedVariables is what those take that do not depend on the request's path, query or headers.
	fixedVariables = 420
)

func refuseLongRequest(r *http.Request) (refusal reply, refused bool) {
	switch {
	case len(r.Method)+len(r.URL.RequestURI())+len(r.Proto)+2 > maxRequestLine:
		return page(http.StatusBadRequest, "Bad Request: Request Line is too large"), true
	case requestBlockSize(r) > maxRequestBlock:
		return page(http.StatusBadGateway, "502 Bad Gateway"), true
	}
	return reply{}, false
}

// requestBlockSize counts the path and the query twice: REQUEST_URI repeats PATH_INFO and QUERY_STRING.
func requestBlockSize(r *http.Request) int {
	const lengths = 4 // Two bytes for that of a name, and two for that of its value.
	size := fixedVariables + len(r.URL.RequestURI()) + len(r.URL.Path) + len(r.URL.RawQuery)
	for name, values := range r.Header {
		for _, content := range values {
			size += lengths + len("HTTP_") + len(name) + len(content)
		}
	}
	return size
}
