package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// Merge joins the reports of all the shards of one run into the report that a
// single run would have given. A lone report that is no shard comes back as it is.
func Merge(parts []*Document) (*Document, error) {
	if len(parts) == 0 {
		return nil, errors.New("no report to merge")
	}
	if len(parts) == 1 && parts[0].Run.Shard == nil {
		return parts[0], nil
	}
	shards, err := orderShards(parts)
	if err != nil {
		return nil, err
	}
	whole := &Document{Report: &runner.Report{Version: formatVersion, Run: wholeRun(shards), Cases: []*runner.Result{}}}
	shardOf := map[string]*Document{}
	for _, shard := range shards {
		for _, r := range shard.Cases {
			if other := shardOf[r.ID]; other != nil {
				return nil, fmt.Errorf("case %q is in both %s and %s; run the shards again", r.ID, other.name(), shard.name())
			}
			shardOf[r.ID] = shard
		}
		whole.Cases = append(whole.Cases, shard.Cases...)
		whole.Notices = append(whole.Notices, shard.Notices...)
		whole.Stale = append(whole.Stale, shard.Stale...)
		whole.Rules = append(whole.Rules, shard.Rules...)
		whole.Mutants = append(whole.Mutants, shard.Mutants...)
		whole.Vacuous = append(whole.Vacuous, shard.Vacuous...)
	}
	if len(whole.Cases) != whole.Run.Selected {
		return nil, fmt.Errorf("the shards hold %s, but the run selected %d; run the shards again", phrase.Count(len(whole.Cases), "case"), whole.Run.Selected)
	}
	slices.SortStableFunc(whole.Cases, func(a, b *runner.Result) int { return a.Index - b.Index })
	whole.Notices, whole.Stale, whole.Rules = distinct(whole.Notices), distinct(whole.Stale), mergeRules(whole.Rules)
	whole.Notices = append(whole.Notices, portNotices(shards)...)
	if whole.Run.Command == "selftest" {
		whole.concludeSelftest()
	}
	whole.Tally()
	return whole, nil
}

func (d *Document) name() string {
	if d.path != "" {
		return d.path
	}
	return "the report of run " + d.Run.ID
}

// orderShards checks that parts are each shard of one run once, and whole.
func orderShards(parts []*Document) ([]*Document, error) {
	first, byIndex, firstWith := parts[0], map[int]*Document{}, map[string]*Document{}
	for _, part := range parts {
		shard := part.Run.Shard
		if shard == nil {
			return nil, fmt.Errorf("%s is not a shard; only the reports of runs with --shard can be merged", part.name())
		}
		if why := mismatch(first.Run, part.Run); why != "" {
			return nil, fmt.Errorf("%s is not from the same run as %s: %s", part.name(), first.name(), why)
		}
		// A shard leaves out the files that it wrote, so each input is checked against all.
		for _, name := range slices.Sorted(maps.Keys(part.Run.Inputs)) {
			if other := firstWith[name]; other == nil {
				firstWith[name] = part
			} else if other.Run.Inputs[name] != part.Run.Inputs[name] {
				return nil, fmt.Errorf("%s is not from the same run as %s: the %s differs; run every shard with the same one", part.name(), other.name(), name)
			}
		}
		if part.Run.Partial {
			return nil, fmt.Errorf("%s is partial: shard %d/%d stopped early; run it again to its end", part.name(), shard.Index, shard.Count)
		}
		if other := byIndex[shard.Index]; other != nil {
			return nil, fmt.Errorf("shard %d/%d is repeated, in %s and %s; give each shard once", shard.Index, shard.Count, other.name(), part.name())
		}
		byIndex[shard.Index] = part
	}
	total := first.Run.Shard.Count
	var shards []*Document
	var missing []string
	for i := 1; i <= total && len(missing) < 10; i++ {
		if byIndex[i] == nil {
			missing = append(missing, fmt.Sprintf("%d/%d", i, total))
		}
		shards = append(shards, byIndex[i])
	}
	if absent := total - len(parts); absent > 0 {
		if absent > len(missing) {
			missing = append(missing, fmt.Sprintf("and %d more", absent-len(missing)))
		}
		return nil, fmt.Errorf("missing shard %s; give the reports of all %d", strings.Join(missing, ", "), total)
	}
	return shards, nil
}

var roles = []string{"oracle", "candidate"}

// sideKeys returns the keys of a run's sides, the oracle first.
func sideKeys(run runner.RunInfo) []string {
	keys := slices.Sorted(maps.Keys(run.Sides))
	return append(filter(keys, func(key string) bool { return key == "oracle" }), filter(keys, func(key string) bool { return key != "oracle" })...)
}

// mismatch says how run b differs from run a in anything that can change a verdict.
func mismatch(a, b runner.RunInfo) string {
	switch {
	case a.Command != b.Command:
		return fmt.Sprintf("its command is %s, not %s", b.Command, a.Command)
	case a.Shard.Count != b.Shard.Count:
		return fmt.Sprintf("it is one of %d shards, not of %d", b.Shard.Count, a.Shard.Count)
	case a.SuiteDigest != b.SuiteDigest || a.SuiteCases != b.SuiteCases:
		return "its suite has other content"
	case fmt.Sprintf("%q", a.Selection) != fmt.Sprintf("%q", b.Selection) || a.Selected != b.Selected:
		return "its selection of cases is another"
	case a.Strict != b.Strict:
		return "only one of them had --strict"
	case a.Repeat != b.Repeat:
		return "only one of them had this --repeat"
	case a.Sanity != b.Sanity:
		return "only one of them had --sanity"
	case a.Lockstep != b.Lockstep:
		return fmt.Sprintf("it was written by lockstep %s, not %s", b.Lockstep, a.Lockstep)
	}
	for _, role := range slices.Concat(sideKeys(a), sideKeys(b)) {
		x, y := a.Sides[role], b.Sides[role]
		switch {
		case x.Kind != y.Kind || invocation(x) != invocation(y):
			return fmt.Sprintf("its %s is %q, not %q", role, y.Target, x.Target)
		case x.Target != y.Target && x.Kind == "url" && slices.ContainsFunc(sideKeys(a), func(other string) bool { return a.Sides[other].Target == y.Target }):
			return fmt.Sprintf("its %s is %q, which is the other side there", role, y.Target)
		case x.Digest != y.Digest:
			return fmt.Sprintf("its %s is another build; build once, and give every shard the same files", role)
		case !maps.Equal(x.Artifacts, y.Artifacts):
			return fmt.Sprintf("its %s has other artifacts", role)
		}
	}
	return ""
}

// portNotices names the servers of a side that had several. Nothing shows that
// they ran the same build.
func portNotices(shards []*Document) (notices []runner.Notice) {
	for _, role := range sideKeys(shards[0].Run) {
		targets := distinct(each(shards, func(d *Document) string { return d.Run.Sides[role].Target }))
		if shards[0].Run.Sides[role].Kind == "url" && len(targets) > 1 {
			text := fmt.Sprintf("the shards had different servers as the %s, which are taken to be copies of one: %s", role, phrase.List(targets, excerpt.names))
			notices = append(notices, runner.Notice{Kind: "servers", Text: text})
		}
	}
	return notices
}

// invocation is a side's target without what may vary between the shards of one
// run: the port of a local server, and the folders of its files.
func invocation(side runner.SideInfo) string {
	if u, err := url.Parse(side.Target); err == nil && side.Kind == "url" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
		u.Host = "localhost"
		return u.String()
	}
	return withoutFolders(side)
}

// withoutFolders returns a side's target with the bare names of the files that
// its digest stands for.
func withoutFolders(side runner.SideInfo) string {
	words, err := shell.Split(side.Target)
	if side.Digest == "" || err != nil {
		return side.Target
	}
	for i, word := range words {
		if strings.HasPrefix(word, "/") {
			words[i] = path.Base(word)
		}
	}
	return commandLine(words)
}

// wholeRun describes the shards as one run, from the first start to the last end.
func wholeRun(shards []*Document) runner.RunInfo {
	run := shards[0].Run
	run.Shard, run.Args = nil, withoutShard(run.Args)
	var end time.Time
	for _, shard := range shards {
		if shard.Run.Started.Before(run.Started) {
			run.Started = shard.Run.Started
		}
		if t := shard.Run.Started.Add(time.Duration(shard.Run.Seconds * float64(time.Second))); t.After(end) {
			end = t
		}
	}
	run.Seconds = end.Sub(run.Started).Seconds()
	return run
}

// withoutShard drops the flags that each shard has a value of its own for.
func withoutShard(args []string) []string {
	var kept []string
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case args[i] == "--":
			return append(kept, args[i:]...)
		case name != "--shard" && name != "--json":
			kept = append(kept, args[i])
		case !joined:
			i++
		}
	}
	return kept
}

func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

func mergeRules(uses []runner.RuleUse) []runner.RuleUse {
	var merged []runner.RuleUse
	// The folder of a source depends on where its shard was started.
	for _, list := range gather(uses, func(u runner.RuleUse) string { return path.Base(u.Source) + "\x00" + u.Rule }) {
		sum := list[0]
		for _, use := range list[1:] {
			sum.Matched, sum.Hid = sum.Matched || use.Matched, sum.Hid+use.Hid
		}
		merged = append(merged, sum)
	}
	slices.SortFunc(merged, func(a, b runner.RuleUse) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Rule, b.Rule))
	})
	return merged
}

// concludeSelftest judges the mutants again, because one shard may have caught a
// mutant that another missed.
func (d *Document) concludeSelftest() {
	index := map[string]int{}
	for _, r := range d.Cases {
		index[r.ID] = r.Index
	}
	slices.SortStableFunc(d.Vacuous, func(a, b string) int { return index[a] - index[b] })
	d.Mutants = selftest.Conclude(d.Report, d.Mutants)
	d.Scores = selftest.Scores(d.Mutants)
}
