package scene

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// releasedCommit is the first release, whose rows every later one must open.
const releasedCommit = "6169e9450cd04776dc0e42df47999057c356a2a8"

var errNoHistory = errors.New("this checkout lacks the first release's commit; fetch the whole history")

// released builds the first release from the checkout's history, once, into bin/.
var released = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(Root(), "bin", "pvebox-"+releasedCommit[:7])
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	source, err := os.MkdirTemp("", "pvebox-released")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	archive := filepath.Join(source, "source.tar")
	if exec.Command("git", "-C", Root(), "archive", "-o", archive, releasedCommit).Run() != nil {
		return "", errNoHistory
	}
	for _, step := range []*exec.Cmd{exec.Command("tar", "-xf", archive), exec.Command("go", "build", "-o", binary, "./cmd/pvebox")} {
		step.Dir = source
		if out, err := step.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", step, err, out)
		}
	}
	return binary, nil
})

// AsReleased runs a part of the story with the first release in place of this build.
func (s *Scene) AsReleased(part func()) {
	s.T.Helper()
	if !s.NetBox.AtLeast(4, 4) {
		s.T.Skip("the first release cannot read NetBox before 4.4.4")
	}
	binary, err := released()
	if errors.Is(err, errNoHistory) {
		s.T.Skip(err)
	}
	s.Must(err)
	s.binary = binary
	defer func() { s.binary = "" }()
	part()
}
