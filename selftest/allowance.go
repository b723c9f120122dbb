package selftest

import (
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// ownRehearsals lets each kind of mutant find a target that no rule hides, even
// when the shared ones are used up.
const ownRehearsals = 20

// allowance bounds the rehearsals of a case.
type allowance struct {
	shared int
	own    map[string]int
	// untried is the planner's count, to which refusals are added.
	untried *int
	// ignored holds the texts that a rule leaves out whole, and whose other tokens
	// would only say so again.
	ignored map[text]bool
}

type text struct {
	mutant, file string
	step         int
}

func (e *exam) newAllowance() *allowance {
	return &allowance{shared: e.rehearsals(), own: map[string]int{}, untried: &e.untried, ignored: map[text]bool{}}
}

// admits charges for a rehearsal of t. done says that its kind has its plain mutant.
func (a *allowance) admits(t target, done bool) bool {
	switch {
	case a.ignored[text{t.name, t.order.File, t.step}]:
		return false
	case !done && (a.own[t.name] == 0 || !t.suspect && a.own[t.name] < ownRehearsals):
		a.own[t.name]++
	case a.shared > 0:
		a.shared--
	default:
		if t.suspect {
			*a.untried++
		}
		return false
	}
	return true
}

func (a *allowance) noteHidden(t target, rule *normalize.Rule) {
	if rule != nil && len(rule.IgnoreFiles)+len(rule.IgnoreChannel) > 0 {
		a.ignored[text{t.name, t.order.File, t.step}] = true
	}
}

// rehearsals returns how many changes may be tried against the rules, of which
// each reads all that the case produced.
func (e *exam) rehearsals() int {
	o := e.runs[0]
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
	if slices.ContainsFunc(e.rules, func(r normalize.Rule) bool { return r.Filter != "" }) {
		most = 100
	}
	return int(min(most, max(10, 64<<20/size)))
}
