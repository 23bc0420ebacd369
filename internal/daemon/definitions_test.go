package daemon

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"pvebox/internal/definition"
	"pvebox/internal/model"
)

// shelf is a store whose answer depends on the name alone.
type shelf struct{}

func (*rig) Definitions() Definitions { return shelf{} }

func (shelf) List(context.Context) ([]definition.Record, error) { return []definition.Record{}, nil }

func (shelf) Add(_ context.Context, d *definition.Definition) (definition.Record, error) {
	switch d.Name {
	case "taken":
		return definition.Record{}, &definition.Fault{Code: definition.Exists}
	case "refused":
		return definition.Record{}, errors.New("NetBox dislikes " + d.Description)
	}
	return definition.Record{Summary: d.Summary(), Revision: 1}, nil
}

func (shelf) Get(_ context.Context, name string) (definition.Record, error) {
	switch name {
	case "saved":
		return definition.Record{Summary: definition.Summary{Name: name}}, nil
	case "edited":
		return definition.Record{}, definition.Edited(name)
	}
	return definition.Record{}, definition.Missing()
}

func TestDefinitionRoutes(t *testing.T) {
	file, err := os.ReadFile("../../docs/examples/kernel-lab.yaml")
	if err != nil {
		t.Fatal(err)
	}
	const asYAML, save, check = "Content-Type: application/yaml", "POST /api/v1/definitions", "POST /api/v1/definitions/validate"
	example := string(file)
	named := func(name string) string { return strings.Replace(example, "kernel-lab", name, 1) }
	sized := func(size int) string { return example + strings.Repeat("#", size-len(example)) }

	synctest.Test(t, func(t *testing.T) {
		cfg := configOf("@every 1h", "prod")
		r := start(t, cfg, quiet)
		r.expect(200, `"hash": "`, check, example, asYAML+"; charset=utf-8")
		r.expect(200, `"yaml": "apiVersion`, check, named("taken"), asYAML)
		r.expect(201, `"revision": 1`, save, example, asYAML)
		r.expect(409, `"code": "definition_exists"`, save, named("taken"), asYAML)
		r.expect(200, "[]", "GET /api/v1/definitions", "")
		r.expect(200, `"name": "saved"`, "GET /api/v1/definitions/saved", "")
		r.expect(404, `"code": "definition_not_found"`, "GET /api/v1/definitions/validate", "")
		r.expect(409, `"code": "definition_damaged"`, "GET /api/v1/definitions/edited", "")
		r.expect(405, "", "DELETE /api/v1/definitions/saved", "")
		r.expect(200, "", check, sized(definition.MaxSize), asYAML)
		for _, route := range []string{save, check} {
			r.expect(422, `"field": "spec.resources.cpu"`, route, strings.Replace(example, "cpu: 4", "cpu: 65", 1), asYAML)
			r.expect(413, "definition_too_large", route, sized(definition.MaxSize+1), asYAML)
			r.expect(413, "definition_too_large", route, sized(2*maxBody), asYAML)
			r.expect(415, "unsupported_media_type", route, example)
			r.expect(415, "unsupported_media_type", route, example, "Content-Type: text/plain")
		}
		for _, route := range []string{save, check, "GET /api/v1/definitions", "GET /api/v1/definitions/saved"} {
			for _, origin := range []string{"https://example.net", "http://127.0.0.1:9841", "null", ""} {
				r.expect(403, "origin_refused", route, example, asYAML, "Origin: "+origin)
			}
		}
		if got := r.send(save, named("refused"), asYAML); got.Code != 502 || strings.Contains(got.Body.String(), "kernels") {
			t.Errorf("a refusal by NetBox: got %d %s", got.Code, got.Body)
		}
		r.expectAfter(0, "prod", "0s")

		cfg = configOf("@every 1h", "prod")
		cfg.Daemon.APIToken = model.NewSecret("sesame")
		r = start(t, cfg, quiet)
		r.expect(401, "PVEBOX_API_TOKEN", save, example, asYAML)
		r.expect(201, "", save, example, asYAML, "Authorization: Bearer sesame")
	})
}
