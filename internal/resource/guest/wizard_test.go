package guest

import "testing"

func TestAPlatformNamesItsOSType(t *testing.T) {
	for platform, want := range map[string]string{
		"": "l26", "Debian 11": "l26", "Darwin 10": "l26", "FreeBSD 14": "other", "Oracle Solaris 11": "solaris",
		"Windows 11": "win11", "Microsoft Windows 11 Pro": "win11", "win11": "win11", "Windows": "win11", "Windows Server 2025": "win11",
		"Windows 10": "win10", "windows-server-2019": "win10", "Windows 8.1": "win8", "Windows Server 2012R2": "win8",
		"Windows Server 2008 R2": "win7", "Windows Server 2008": "w2k8", "Windows XP": "wxp", "Windows 2000": "w2k",
	} {
		if got := ostypeOf(platform); got != want {
			t.Errorf("%q is %s, want %s", platform, got, want)
		}
	}
}
