package baseline

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/runner"
)

const (
	baselineName = "lockstep.baseline.yaml"
	frozenName   = "lockstep.frozen"
	defaultSuite = "lockstep.yaml"

	kindTodo      = "todo"
	kindIntended  = "intended"
	kindOracleBug = "oracle-bug"

	stateFixed    = "fixed"
	stateExpired  = "expired"
	stateOrphaned = "orphaned"
	stateChanged  = "changed"
)

// Paths returns the baseline file and the folder of frozen references that
// belong to a suite, whether they exist or not.
func Paths(suite *cases.Suite) []string {
	return []string{baselinePath(suite), filepath.Join(suite.Dir, frozenName)}
}

func baselinePath(suite *cases.Suite) string { return filepath.Join(suite.Dir, baselineName) }

// suiteName tells apart the suites that share a folder.
func suiteName(suite *cases.Suite) string {
	if info, err := os.Stat(suite.Path); suite.Path == "" || err == nil && info.IsDir() {
		return defaultSuite
	}
	return filepath.Base(suite.Path)
}

// reportedIDs returns a suite's cases by their ids, and also by those ids as a
// report has them, in which a word that is a secret's value is masked.
func reportedIDs(suite *cases.Suite) map[string]*cases.Case {
	// If the masker cannot be made, no run has started, so no report has masked ids.
	masker, err := runner.Masker(suite)
	all := make(map[string]*cases.Case, len(suite.Cases))
	for _, c := range slices.Concat(suite.Unchosen, suite.Cases) {
		if all[c.ID] = c; err == nil {
			all[masker.Text(c.ID)] = c
		}
	}
	return all
}

// shown returns a path as a message gives it: from the current folder if it lies below.
func shown(path string) string {
	if cwd, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(cwd, path); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return path
}

// Baseline holds the accepted differences and broken expectations of a suite.
// It implements [runner.Pins], and is safe for concurrent use.
type Baseline struct {
	suite, dir string
	entries    []entry
	byCase     map[string][]*entry
	today      string
	// checking is set for a run of the candidate alone, which finds no differences.
	checking bool
	source   *cases.Suite
	// cases holds the suite's cases by id, if there are entries.
	cases map[string]*cases.Case

	sharedByFingerprint map[string][]*entry
	shared              *sharedUse
}

// Load reads the baseline beside a suite. Without one, or for a one-off
// comparison, the baseline is empty; a corrupt or newer one is an error.
func Load(suite *cases.Suite) (*Baseline, error) {
	b := &Baseline{suite: suiteName(suite), dir: suite.Dir, source: suite, byCase: map[string][]*entry{}, today: today()}
	b.sharedByFingerprint, b.shared = map[string][]*entry{}, new(sharedUse)
	if suite.Path == "" {
		return b, nil
	}
	var err error
	if b.entries, err = readEntries(baselinePath(suite)); err != nil {
		return nil, err
	}
	for i := range b.entries {
		if e := &b.entries[i]; e.suite == b.suite {
			b.byCase[e.id] = append(b.byCase[e.id], e)
		}
	}
	for _, e := range b.byCase[allCases] {
		b.sharedByFingerprint[e.fingerprint] = append(b.sharedByFingerprint[e.fingerprint], e)
	}
	if len(b.entries) > 0 {
		b.cases = reportedIDs(suite)
	}
	return b, nil
}

// today is in UTC, so that an entry expires at one moment on every machine.
func today() string { return time.Now().UTC().Format(time.DateOnly) }

// ForCheck returns the pins for a run of the candidate alone. Such a run finds no
// differences, and must not report the pinned ones as fixed.
func (b *Baseline) ForCheck() runner.Pins {
	checking := *b
	checking.checking = true
	return &checking
}

// Match returns the pin, or nil, for each fingerprint found in a case, and the
// case's entries that have expired or were not found as often as they say.
func (b *Baseline) Match(caseID string, fingerprints []string) (pins []*runner.Pin, stale []runner.StaleEntry) {
	pins = make([]*runner.Pin, len(fingerprints))
	stale = b.matchOwn(caseID, fingerprints, pins)
	return pins, append(stale, b.matchShared(caseID, fingerprints, pins)...)
}

func (b *Baseline) matchOwn(caseID string, fingerprints []string, pins []*runner.Pin) (stale []runner.StaleEntry) {
	entries := b.byCase[caseID]
	if len(entries) == 0 {
		return nil
	}
	unpinned := map[string][]int{}
	for i, fingerprint := range fingerprints {
		unpinned[fingerprint] = append(unpinned[fingerprint], i)
	}
	// missing counts how often each entry has yet to be found.
	missing := make([]int, len(entries))
	changes := map[string][]string{"": nil}
	for n, e := range entries {
		if !b.looksFor(e) || e.expired(b.today) {
			continue
		}
		if _, known := changes[e.inputs]; !known && b.cases[caseID] != nil {
			changes[e.inputs] = changedInputs(b.source, b.cases[caseID], e.inputs)
		}
		found := unpinned[e.fingerprint]
		taken := min(e.count, len(found))
		for _, i := range found[:taken] {
			pins[i] = e.pinFor(changes[e.inputs])
		}
		unpinned[e.fingerprint], missing[n] = found[taken:], e.count-taken
	}
	matchBesideFixes(entries, missing, fingerprints, pins)
	for n, e := range entries {
		if b.looksFor(e) && e.expired(b.today) {
			stale = append(stale, e.stale(stateExpired))
		} else if missing[n] > 0 {
			stale = append(stale, e.stale(stateFixed))
		} else if names := changes[e.inputs]; b.looksFor(e) && len(names) > 0 {
			stale = append(stale, e.staleInputs(names))
		}
	}
	return stale
}

// pinFor returns the entry's pin, given the names of the inputs that have changed.
func (e entry) pinFor(changed []string) *runner.Pin {
	if len(changed) > 0 {
		// Nobody has waived this for the new inputs, so the gate must not.
		e.pin.Kind = kindTodo
	}
	return &e.pin
}

func (e entry) staleInputs(changed []string) runner.StaleEntry {
	s := e.stale(stateChanged)
	s.Pin.Reason += " (" + some(changed) + ` changed since; "lockstep accept" renews the pin)`
	return s
}

// looksFor reports whether this kind of run could find what an entry pins. Only
// check asks a case without expectations to succeed.
func (b *Baseline) looksFor(e *entry) bool {
	if b.checking {
		return e.expectation
	}
	c := b.cases[e.id]
	unchecked := c != nil && expectations(c) == 0 && !c.ExpectOnly
	return !e.expectation || !unchecked || !strings.HasSuffix(e.place, "exit") && !strings.HasSuffix(e.place, "response status")
}

// matchBesideFixes keeps a broken expectation pinned when the fix of another one
// has changed the same content, and with it the fingerprint. Without such a fix,
// any change to the content unpins the expectation.
func matchBesideFixes(entries []*entry, missing []int, fingerprints []string, pins []*runner.Pin) {
	alike := func(e *entry) (found []int) {
		for i := 0; e.expectation && i < len(fingerprints); i++ {
			if pins[i] == nil && expect.SameBreach(e.fingerprint, fingerprints[i]) {
				found = append(found, i)
			}
		}
		return found
	}
	hasFix := map[string]bool{}
	for n, e := range entries {
		if missing[n] > len(alike(e)) {
			hasFix[e.content()] = true
		}
	}
	for n, e := range entries {
		if missing[n] == 0 || !hasFix[e.content()] {
			continue
		}
		found := alike(e)
		for _, i := range found[:min(missing[n], len(found))] {
			pins[i] = new(e.pin)
			missing[n]--
		}
	}
}

// Orphans returns the entries whose case, or whose whole suite, no longer exists, and
// after a run the stale ones among those that are for all cases.
func (b *Baseline) Orphans(suite *cases.Suite) []runner.StaleEntry {
	var stale []runner.StaleEntry
	if len(b.entries) == 0 {
		return nil
	}
	state := b.runState(suite)
	for _, e := range b.entries {
		if state(e) != "" {
			stale = append(stale, e.stale(state(e)))
		}
	}
	return stale
}

// runState returns the state of an entry that is stale for no case of the suite, or "".
func (b *Baseline) runState(suite *cases.Suite) func(entry) string {
	current, shared := reportedIDs(suite), b.sharedState(suite)
	gone := map[string]bool{b.suite: false}
	return func(e entry) string {
		if _, known := gone[e.suite]; !known {
			_, err := os.Stat(filepath.Join(b.dir, e.suite))
			gone[e.suite] = errors.Is(err, fs.ErrNotExist)
		}
		switch own := e.suite == b.suite; {
		case own && e.id == allCases:
			return shared(e)
		case own && current[e.id] == nil || gone[e.suite]:
			return stateOrphaned
		}
		return ""
	}
}

// entry pins one difference or broken expectation, count times over.
type entry struct {
	suite, id, place string
	// left and right are excerpts: the oracle's and the candidate's, or for an
	// expectation the expected and the actual.
	left, right string
	expectation bool
	pin         runner.Pin
	fingerprint string
	count       int
	// inputs is the text of pinInputs, and empty in older baselines.
	inputs string
	// rules is the text of the rules under which the fingerprint was made.
	rules string
}

var contentPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:step .*? )?(traffic|calls)\b|^((?:step .*? )?(?:stdout|stderr|response)\b|(?:files|state) \S*)`)
})

// content returns the stream, response, file, state, traffic or calls in which an
// entry's place lies, or "".
func (e entry) content() string {
	if found := contentPattern().FindStringSubmatch(e.place); found != nil {
		return found[1] + found[2]
	}
	return ""
}

// expired lets an entry count through the day that it names.
func (e entry) expired(today string) bool { return e.pin.Expires != "" && e.pin.Expires < today }

func (e entry) stale(state string) runner.StaleEntry {
	return runner.StaleEntry{Case: e.id, State: state, Place: e.place, Fingerprint: e.fingerprint, Pin: e.pin}
}
