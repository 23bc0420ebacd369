package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/manual"
	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

const configurationPage = "../../docs/configuration.md"

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// ownTables are the types whose keys are listed once, wherever they occur.
var ownTables = map[string]reflect.Type{
	"top": reflect.TypeFor[file](), "netbox": reflect.TypeFor[netboxFile](), "cluster": reflect.TypeFor[clusterFile](),
	"access": reflect.TypeFor[accessFile](), "settings": reflect.TypeFor[settingsFile](), "placement": reflect.TypeFor[placementFile](),
	"match": reflect.TypeFor[selectorFile](), "tenant": reflect.TypeFor[tenantFile](),
}

// keyRows has the descriptions that the JSON Schema has.
func keyRows(t reflect.Type, prefix string) (rows string) {
	switch t.Kind() {
	case reflect.Map:
		return keyRows(t.Elem(), prefix+"NAME.")
	case reflect.Slice, reflect.Pointer:
		return keyRows(t.Elem(), prefix)
	case reflect.Struct:
		for _, own := range ownTables {
			if t == own && prefix != "" {
				return ""
			}
		}
		names, fields := keysOf(t)
		for i, field := range fields {
			if len(field.Index) == 1 {
				rows += manual.Row(manual.Code(prefix+names[i]), field.Tag.Get("jsonschema")) + keyRows(field.Type, prefix+names[i]+".")
			}
		}
	}
	return rows
}

func allKeys(t reflect.Type) (keys []string) {
	switch t.Kind() {
	case reflect.Slice, reflect.Map, reflect.Pointer:
		return allKeys(t.Elem())
	case reflect.Struct:
		names, fields := keysOf(t)
		for i, field := range fields {
			keys = append(append(keys, names[i]), allKeys(field.Type)...)
		}
	}
	return keys
}

func TestTheConfigurationPageIsCurrent(t *testing.T) {
	tables := map[string]string{}
	for name, own := range ownTables {
		tables[name] = manual.Header("Key", "Meaning") + keyRows(own, "")
	}
	manual.Check(t, configurationPage, tables)
}

func TestManualNamesEveryKeyAndWord(t *testing.T) {
	page, words := readPage(t, configurationPage), readPage(t, "../../docs/fields.md")
	for _, word := range slices.Concat(kinds.Skips(), model.Words(kinds.Permits())) {
		if !strings.Contains(words, "`"+word+"`") {
			t.Errorf("docs/fields.md lacks %s", word)
		}
	}
	for _, key := range allKeys(reflect.TypeFor[file]()) {
		if !regexp.MustCompile("[`.]" + key + "` \\|").MatchString(page) {
			t.Errorf("docs/configuration.md lacks %s", key)
		}
	}
	for _, policy := range model.Words(model.Policies) {
		if !regexp.MustCompile("push\\.on_drift` \\|.*\\b" + policy + "\\b").MatchString(page) {
			t.Errorf("docs/configuration.md lacks %s", policy)
		}
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	token := write(t, t.TempDir()+"/token", "a@pve!b=c")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readPage(t, configurationPage), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		mustLoad(t, strings.NewReplacer("/run/secrets/prod", token, "/run/secrets/edge", token).Replace(example[1]), four(nil))
	}
}
