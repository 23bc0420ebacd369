package proxmox

import (
	"errors"
	"fmt"
	"testing"
)

func TestARefusalIsClassifiedByItsWholeSentence(t *testing.T) {
	for message, want := range map[string]Refusal{
		"VM is locked (backup)":                                                   Locked,
		"cfs-lock 'storage-nfs' error: got lock request timeout":                  Locked,
		"checksum mismatch (file change by other user?)":                          StaleDigest,
		"Configuration file 'nodes/pve1/lxc/100.conf' does not exist":             NotOnNode,
		"unable to create VM 100 - VM 100 already exists on node 'pve2'":          Overtaken,
		"unable to create VM 100: config file already exists":                     Overtaken,
		"CT 100 already running":                                                  Overtaken,
		"CT 100 not running":                                                      Overtaken,
		"VM quit/powerdown failed - got timeout":                                  ShutdownIgnored,
		"container did not stop":                                                  ShutdownIgnored,
		"VM is paused - cannot shutdown":                                          ShutdownWhilePaused,
		"checksum mismatch: got 'aa' != expected 'bb'":                            Unclassified,
		"unable to create VM 100 - disk image 'vm-100-cloudinit' already exists":  Unclassified,
		"QEMU storage daemon 100 already running with PID 7 (left over process?)": Unclassified,
		"start failed: the dataset is locked":                                     Unclassified,
		"hookscript error for 100 on pre-start: VM 101 not running":               Unclassified,
	} {
		if got := RefusalOf(fmt.Errorf("wrapped: %w", &Error{Message: message})); got != want {
			t.Errorf("%q is of kind %d, want %d", message, got, want)
		}
	}
	if RefusalOf(errors.New("VM is locked (backup)")) != Unclassified {
		t.Error("an error that is not Proxmox's was classified")
	}
}
