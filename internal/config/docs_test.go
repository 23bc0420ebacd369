package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pvebox/internal/model"
	"pvebox/internal/resource/kinds"
)

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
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

func TestManualNamesEveryKeyAndWord(t *testing.T) {
	reference, err := os.ReadFile("../../docs/fields.md")
	if err != nil {
		t.Fatal(err)
	}
	page, words := manual(t), string(reference)
	for _, word := range append(kinds.Skips(), model.Words(kinds.Permits())...) {
		if !strings.Contains(words, "`"+word+"`") {
			t.Errorf("docs/fields.md lacks %s", word)
		}
	}
	for _, list := range [][]string{allKeys(reflect.TypeFor[file]()), model.Words(model.Policies)} {
		for _, word := range list {
			if !regexp.MustCompile("[`.\\[]" + word + "[`.,]|\\b" + word + ":|, " + word + "[],]").MatchString(page) {
				t.Errorf("docs/configuration.md lacks %s", word)
			}
		}
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	token := write(t, t.TempDir()+"/token", "a@pve!b=c")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		mustLoad(t, strings.NewReplacer("/run/secrets/prod", token, "/run/secrets/edge", token).Replace(example[1]), four(nil))
	}
}
