package proxmox

import "testing"

func TestWhichRetentionIsLower(t *testing.T) {
	for _, c := range []struct {
		before, after string
		lower         bool
	}{
		{"keep-daily=7", "keep-daily=7", false},
		{"keep-daily=7", "keep-daily=6", true},
		{"keep-daily=9", "keep-daily=10,keep-last=1", false},
		{"keep-daily=7,keep-yearly=1", "keep-daily=999", true},
		{"keep-daily=7", "keep-all=1", false},
		{"keep-daily=7", "keep-daily=0", false},
		{"keep-all=1", "keep-last=999", true},
		{"", "keep-all=0,keep-last=1", true},
		{"", "keep-all=1", false},
	} {
		if got := ParseRetention(c.after).Below(ParseRetention(c.before)); got != c.lower {
			t.Errorf("%q below %q is %t", c.after, c.before, got)
		}
	}
}
