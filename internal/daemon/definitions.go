package daemon

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"

	"pvebox/internal/definition"
)

// Definitions is where environment definitions are kept. An error about a
// record is a [*definition.Fault].
type Definitions interface {
	Add(context.Context, *definition.Definition) (definition.Record, error)
	List(context.Context) ([]definition.Record, error)
	Get(ctx context.Context, name string) (definition.Record, error)
}

const definitionsPath = "/api/v1/definitions"

// The faults that only a request can have.
const (
	originRefused    definition.Code = "origin_refused"
	wrongMediaType   definition.Code = "unsupported_media_type"
	unreadableBody   definition.Code = "unreadable_body"
	storeUnavailable definition.Code = "store_unavailable"
)

// faultStatus has the status of each fault that is not 422.
var faultStatus = map[definition.Code]int{
	unreadableBody:         http.StatusBadRequest,
	originRefused:          http.StatusForbidden,
	definition.NotFound:    http.StatusNotFound,
	definition.Exists:      http.StatusConflict,
	definition.Damaged:     http.StatusConflict,
	definition.NewerFormat: http.StatusConflict,
	definition.TooLarge:    http.StatusRequestEntityTooLarge,
	wrongMediaType:         http.StatusUnsupportedMediaType,
	storeUnavailable:       http.StatusBadGateway,
}

type faultReply struct {
	Error *definition.Fault `json:"error"`
}

func (d *daemon) definitionRoutes(mux *http.ServeMux) {
	mux.HandleFunc("POST "+definitionsPath+"/validate", answer(d, http.StatusOK, func(r *http.Request) (definition.Summary, error) {
		given, err := submitted(r)
		if err != nil {
			return definition.Summary{}, err
		}
		return given.Summary(), nil
	}))
	mux.HandleFunc("POST "+definitionsPath, answer(d, http.StatusCreated, func(r *http.Request) (definition.Record, error) {
		given, err := submitted(r)
		if err != nil {
			return definition.Record{}, err
		}
		return d.definitions().Add(r.Context(), given)
	}))
	mux.HandleFunc("GET "+definitionsPath, answer(d, http.StatusOK, func(r *http.Request) ([]definition.Record, error) {
		return d.definitions().List(r.Context())
	}))
	mux.HandleFunc("GET "+definitionsPath+"/{name}", answer(d, http.StatusOK, func(r *http.Request) (definition.Record, error) {
		return d.definitions().Get(r.Context(), r.PathValue("name"))
	}))
}

func (d *daemon) definitions() Definitions { return d.current.Load().engine.Definitions() }

func submitted(r *http.Request) (*definition.Definition, error) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/yaml" {
		return nil, &definition.Fault{Code: wrongMediaType, Message: "send the header Content-Type: application/yaml"}
	}
	source, err := io.ReadAll(io.LimitReader(r.Body, definition.MaxSize+1))
	if err != nil {
		return nil, &definition.Fault{Code: unreadableBody, Message: "the body did not arrive whole; send it again"}
	}
	return definition.Parse(source)
}

// answer turns a function's result into a reply.
func answer[T any](d *daemon, status int, serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := serve(r)
		if err == nil {
			reply(w, status, body)
			return
		}
		fault, ok := errors.AsType[*definition.Fault](err)
		if !ok {
			// NetBox's words may quote what was submitted, so they go to the log alone.
			d.Logger.Error("NetBox failed a request for a definition", "error", err)
			fault = &definition.Fault{Code: storeUnavailable, Message: "NetBox could not be reached, or refused; pvebox's log has the cause"}
		}
		refuse(w, fault)
	}
}

func refuse(w http.ResponseWriter, fault *definition.Fault) {
	reply(w, cmp.Or(faultStatus[fault.Code], http.StatusUnprocessableEntity), faultReply{fault})
}

// noBrowsers refuses a request for definitions from any page, even the daemon's own.
func noBrowsers(next http.Handler) http.Handler {
	refuser := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, sent := r.Header["Origin"]; sent {
			refuse(w, &definition.Fault{Code: originRefused, Message: "a request with an Origin header is refused; use curl or pvebox definition"})
			return
		}
		next.ServeHTTP(w, r)
	})
	mux := http.NewServeMux()
	mux.Handle(definitionsPath, refuser)
	mux.Handle(definitionsPath+"/", refuser)
	mux.Handle("/", next)
	return mux
}
