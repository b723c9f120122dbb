package audit

import (
	"net/netip"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

func TestAGapWithinTheNoiseIsNoFinding(t *testing.T) {
	runs := func(milliseconds ...time.Duration) (list []*runner.Observation) {
		for _, n := range milliseconds {
			list = append(list, &runner.Observation{Steps: []observe.Step{{Elapsed: n * time.Millisecond}}})
		}
		return list
	}
	for _, row := range []struct {
		reason            string
		oracle, candidate []*runner.Observation
		want              string
	}{
		{"slow in every run", runs(20, 21, 90), runs(63, 70, 65), "3.0x the time: 63ms against 21ms"},
		{"one quick run shows that the others were disturbed", runs(20, 21, 22), runs(90, 25, 90), ""},
		{"one quick run of the oracle shows nothing", runs(5, 40, 41), runs(60, 60, 60), ""},
		{"both end at once", runs(1, 1, 1), runs(5, 5, 5), ""},
	} {
		if got := costs[0].excess(2, row.oracle, row.candidate); got != row.want {
			t.Errorf("%s: got %q, want %q", row.reason, got, row.want)
		}
	}
}

func TestSettingsNames(t *testing.T) {
	for path, want := range map[string]string{
		"/h/.jq": "~/.jq", "/h/.config/tool/config": "~/.config/tool/config", "/w/.toolrc": ".toolrc", "/w/tool.toml": "tool.toml",
		"/w/data.txt": "", "/etc/toolrc": "", "/h/.local/lib/python3.11/site-packages": "", "/h/.node_modules": "", "/home/other/.jq": "",
	} {
		if got := settingsName(path, "/h", "/w"); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestEveryLoopbackAddressIsTheOracles(t *testing.T) {
	id := identity{Addresses: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:8080")}}
	for address, want := range map[string]bool{"[::1]:8080": true, "[::ffff:127.0.0.1]:8080": true, "0.0.0.0:8080": true, "127.0.0.1:8081": false, "192.0.2.1:8080": false} {
		if id.hasAddress(address) != want {
			t.Errorf("%s: want %t", address, want)
		}
	}
}
