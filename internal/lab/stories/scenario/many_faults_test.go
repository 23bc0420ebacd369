package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// unknownKeys joins many keys that mean nothing, each written by a format.
func unknownKeys(count int, format, separator string) string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(keys, separator)
}

// expectCapped checks that a command's list of faults is short, and says that there are more.
func expectCapped(s *scene.Scene, what string, result scene.Result, code int) {
	s.T.Helper()
	output := result.Stdout + result.Stderr
	expect(s, "the exit code of "+what, result.Code, code)
	if len(output) > 64<<10 || !strings.Contains(output, "there are more faults") {
		s.T.Errorf("%s printed %d bytes, which end in: %s", what, len(output), output[max(len(output)-300, 0):])
	}
}

func TestAFileFullOfUnknownKeysPrintsAShortList(t *testing.T) {
	s := story(t, "")
	s.Sync()
	s.Configure(unknownKeys(90_000, "k%d: 1", "\n"))
	expectCapped(s, "validate", command(s, "validate", "--offline"), 2)
	s.Configure(strings.Repeat("site: a\n", 90_000))
	expectCapped(s, "sync", command(s, "sync", "--once"), 2)
	s.Configure("")

	file := filepath.Join(s.Dir, "definition.yaml")
	s.Must(os.WriteFile(file, []byte(unknownKeys(5000, "k%d: 1", "\n")), 0o600))
	expectCapped(s, "definition validate", command(s, "definition", "validate", file), 1)
}

func TestIntentFullOfUnknownKeysPrintsAShortList(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Manage("web")
	keys := unknownKeys(20_000, `"k%d": 1`, ",")
	for _, intent := range []string{"{" + keys + "}", `{"on_drift": {` + keys + "}}", `{"cloud_init": {` + keys + "}}"} {
		s.Intend(s.VM("web"), intent)
		expectCapped(s, "validate", command(s, "validate"), 1)
		expectCapped(s, "plan", command(s, "plan"), 0)
	}
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~unknown key")
	s.Intend(s.VM("web"), "{}")

	node := s.NetBox.Tag(s.NetBox.One(scene.Devices, "name=pve1"), model.TagManaged)
	for _, intent := range []string{"{" + keys + "}", `{"images": [{` + keys + "}]}", `{"images": [` + unknownKeys(20_000, `{"k%d": 1}`, ",") + "]}"} {
		s.Intend(node, intent)
		expectCapped(s, "validate", command(s, "validate"), 1)
		expectCapped(s, "plan", command(s, "plan"), 0)
	}
	s.Intend(node, "{}")
	s.Sync()
}
