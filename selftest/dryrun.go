package selftest

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// reservedDryRuns lets each kind of mutant look for a target that no rule hides, even
// when the shared dry runs are used up.
const reservedDryRuns = 20

// budget limits the dry runs of a case.
type budget struct {
	shared   int
	reserved map[string]int
	// untried counts the targets that the rules seem to hide, and that spend refused.
	untried int
	// ignored holds the texts that a rule ignores completely. More of their tokens would
	// only give the same result.
	ignored map[textKey]bool
}

type textKey struct {
	mutant, file string
	step         int
}

// spend takes one dry run for t, and reports whether there was one. done says that t's
// kind already has a mutant that no rule hides.
func (b *budget) spend(t target, done bool) bool {
	switch {
	case b.ignored[textKey{t.name, t.spec.File, t.step}]:
		return false
	case !done && (b.reserved[t.name] == 0 || !t.maybeHidden && b.reserved[t.name] < reservedDryRuns):
		b.reserved[t.name]++
	case b.shared > 0:
		b.shared--
	default:
		if t.maybeHidden {
			b.untried++
		}
		return false
	}
	return true
}

func (b *budget) noteHidden(t target, rule *normalize.Rule) {
	if rule != nil && len(rule.IgnoreFiles)+len(rule.IgnoreChannel) > 0 {
		b.ignored[textKey{t.name, t.spec.File, t.step}] = true
	}
}

// dryRunLimit returns the number of shared dry runs. Each reads all the output of the
// case, so a large output gets fewer.
func (cc *caseCheck) dryRunLimit() int {
	o := cc.runs[0]
	size := int64(1 + 100*len(o.Files) + 1000*len(o.Traffic))
	for s := range observe.Slots(o) {
		// State and notifications are usually small, and a dry run skips large files.
		if s.Content == nil || s.Channel == observe.ChannelState || s.Part == observe.PartNotifications {
			continue
		}
		if n := s.Content.Bytes.Len(); n <= mutatedBytes || s.Channel != observe.ChannelFiles {
			size += n
		}
	}
	most := int64(5000)
	if slices.ContainsFunc(cc.rules, func(r normalize.Rule) bool { return r.Filter != "" }) {
		most = 100
	}
	return int(min(most, max(10, 64<<20/size)))
}

// dryRun applies a target to a copy of the oracle's run, and returns the rule that
// would hide it, if any. A target is not worthwhile if it makes no difference even
// without rules.
func (cc *caseCheck) dryRun(ctx context.Context, t target) (rule *normalize.Rule, worthwhile bool, err error) {
	original, changed := observe.Clone(cc.runs[0]), observe.Clone(cc.runs[0])
	t.apply(changed)
	// A file this large gets no content mutant, and would slow every dry run by a second.
	for i, f := range original.Files {
		if f.Content.Bytes.Len() <= mutatedBytes {
			continue
		}
		if other := findFile(changed, f.Path); other != nil {
			original.Files[i].Content, other.Content = observe.Content{}, observe.Content{}
		}
	}
	hides := func(rules []normalize.Rule) bool {
		// A filter may fail on the changed text. The real mutant then reports that.
		comparison, err := cc.trial.Compare(ctx, original, changed, rules)
		return err == nil && !cc.differsAt(comparison, t)
	}
	if !hides(cc.rules) {
		return nil, true, ctx.Err()
	}
	if len(cc.rules) == 0 || hides(nil) {
		return nil, false, ctx.Err()
	}
	for i := range cc.rules {
		if (rule == nil || declares(&cc.rules[i], t)) && hides(cc.rules[i:i+1]) {
			if rule = &cc.rules[i]; declares(rule, t) {
				break
			}
		}
	}
	for i := 1; rule == nil; i++ {
		if i == len(cc.rules) || hides(cc.rules[:i]) {
			rule = &cc.rules[i-1] // no rule hides it alone, and this one completes the work
		}
	}
	// What belongs to one run only, such as a process id, is always noise.
	return rule, !rule.Hides().RunOnly, ctx.Err()
}
