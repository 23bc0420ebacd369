package config

import (
	"fmt"
	"testing"
	"time"
)

// check runs a parser over inputs and their right results. "!" means an error.
func check(t *testing.T, parse func(string) (string, error), cases map[string]string) {
	t.Helper()
	for in, want := range cases {
		got, err := parse(in)
		if err != nil {
			got = "!"
		}
		if got != want {
			t.Errorf("%q: got %q (%v), want %q", in, got, err, want)
		}
	}
}

func text[T ~string, P interface {
	*T
	UnmarshalText([]byte) error
}](in string) (string, error) {
	var value T
	err := P(&value).UnmarshalText([]byte(in))
	return string(value), err
}

func TestAddresses(t *testing.T) {
	check(t, text[netboxURL], map[string]string{
		"netbox.example.net": "https://netbox.example.net", "HTTP://NetBox:8000/": "http://netbox:8000",
		"https://nb/api": "https://nb", "https://nb/Base/API/": "https://nb/Base", "nb:8443/?q=1": "https://nb:8443",
		"https://api": "https://api", "https:/nb": "!", "nb:99999": "!", "a b": "!", "": "!",
	})
	check(t, text[proxmoxURL], map[string]string{
		"pve1": "https://pve1:8006", "https://pve1:443/": "https://pve1:443", "pve1:8006/api2/json/": "https://pve1:8006",
		"https://pve1:8006/#v1:0:18:4": "https://pve1:8006", "2001:db8::1": "https://[2001:db8::1]:8006",
		"https://pve1/proxmox": "!", "http://pve1": "!",
	})
	check(t, text[address], map[string]string{
		"9841": "127.0.0.1:9841", ":9841": ":9841", "http://localhost:1/": "localhost:1", "[::1]:0": "[::1]:0", "localhost": "!", ":http": "!",
	})
}

func TestTokens(t *testing.T) {
	check(t, cleanNetBoxToken, map[string]string{
		"Token abc\n": "abc", "bearer nbt_a.b": "nbt_a.b", "Authorization: Token abc": "abc", `"abc"`: "abc", "tokenabc": "tokenabc", "a\nb": "!",
	})
	check(t, cleanProxmoxToken, map[string]string{
		"PVEAPIToken=a@pve!b=c\r\n": "a@pve!b=c", "'me@example.net@oidc!b=c'": "me@example.net@oidc!b=c", "@pve!b=c": "!", "a@!b=c": "!",
	})
}

func TestDurations(t *testing.T) {
	check(t, func(in string) (string, error) {
		d, err := ParseDuration(in)
		return d.String(), err
	}, map[string]string{
		"30d": "720h0m0s", "1d12h": "36h0m0s", "2 Weeks": "336h0m0s", "1.5h": "1h30m0s", "500ms": "500ms", "5 mins": "5m0s", "0": "0s",
		"30": "!", "-1h": "!", "1y": "!", "1M": "!", "99999999d": "!", "": "!",
	})
}

func TestSchedules(t *testing.T) {
	noon := time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)
	check(t, func(in string) (string, error) {
		s, err := ParseSchedule(in)
		if err != nil {
			return "", err
		}
		return s.Next(noon).Sub(noon).String(), nil
	}, map[string]string{
		"@every 1m": "1m0s", "5m": "5m0s", "@every 1d": "24h0m0s", "*/5 * * * *": "5m0s", "TZ=UTC @Daily": "12h0m0s",
		"CRON_TZ=Europe/Berlin\t0 15 * * *": "2h0m0s",
		"CRON_TZ=UTC":                       "!", "TZ=Mars/Base * * * * *": "!", "TZ=UTC TZ=UTC": "!", "@every 0s": "!", "@every": "!", "0 0 30 2 *": "!", "* * *": "!", "": "!",
	})
}

func TestWindows(t *testing.T) {
	check(t, func(in string) (string, error) {
		var w window
		if err := w.UnmarshalText([]byte(in)); err != nil {
			return "", err
		}
		return fmt.Sprint(w.window.Days, w.window.From, w.window.To, w.window.Zone), nil
	}, map[string]string{
		"2:00-24:00":                        "[] 2h0m0s 24h0m0s Local",
		"fri-Mon 22:00 – 01:30 Asia/Tokyo":  "[Sunday Monday Friday Saturday] 22h0m0s 1h30m0s Asia/Tokyo",
		"Saturday, Sunday 01:00-02:00 UTC":  "[Sunday Saturday] 1h0m0s 2h0m0s UTC",
		"Someday 01:00-02:00":               "!",
		"25:00-02:00":                       "!",
		"01:00-02:00 Nowhere/In_Particular": "!",
	})
}
