// Thousands of short stories spend much of their time on handshakes and garbage.

//go:debug tlsmlkem=0
package promise

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}
