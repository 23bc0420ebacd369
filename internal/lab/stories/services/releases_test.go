package services

import (
	"fmt"
	"testing"

	"pvebox/internal/lab/scene"
)

// onBoth plays a story on one release of Proxmox, and in a long run or on a real NetBox on both.
func onBoth(t *testing.T, usual int, story func(t *testing.T, major int)) {
	t.Helper()
	t.Parallel()
	for _, major := range []int{8, 9} {
		if major == usual || scene.IsReal() || scene.IsLong() {
			t.Run(fmt.Sprint("Proxmox ", major), func(t *testing.T) { story(t, major) })
		}
	}
}
