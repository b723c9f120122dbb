package report

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// headersLast orders differences for a reader. A new framework changes many headers,
// and they would push a wrong status or body out of sight.
func headersLast(list []runner.Difference) []runner.Difference {
	isHeader := func(d runner.Difference) bool {
		return d.Channel == observe.ChannelResponse && strings.HasPrefix(d.Path, "header ")
	}
	return append(filter(list, func(d runner.Difference) bool { return !isHeader(d) }), filter(list, isHeader)...)
}

// serverFault matches a status or an RPC code with which a server blames itself.
var serverFault = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(status )?(5[0-9][0-9]|internal|unknown|unavailable|data_loss)\b`)
})

// logHelps reports whether a side broke down. If it only gave another answer, its log
// rarely says more than that it started.
func logHelps(r *runner.Result, role string) bool {
	broke := func(channel, path, value string) bool {
		return channel == observe.ChannelExit && value != "0" && value != "" ||
			(path == "status" || path == "code") && serverFault().MatchString(value)
	}
	differs := func(d runner.Difference) bool {
		if role == "oracle" {
			return broke(d.Channel, d.Path, d.Oracle)
		}
		return broke(d.Channel, d.Path, d.Candidate)
	}
	fails := func(f runner.Failure) bool { return role != "oracle" && broke(f.Channel, f.Path, f.Actual) }
	return r.Verdict == runner.Error || slices.ContainsFunc(r.Differences, differs) || slices.ContainsFunc(r.Failures, fails)
}
