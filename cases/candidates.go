package cases

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/keys"
)

func candidatesKey() keyEntry[Suite] {
	return custom[Suite]("candidates", "Names to sides, in place of candidate. Each case runs on all of them, against one run of the oracle.",
		keys.MapOf(keys.Either(keys.Texts, keys.Ref("side")))).at(late).reads(readCandidates).
		writes(func(e *encoder, s *Suite) *Value {
			return grouped(s.Candidates, func(side Side) (string, *Value) { return side.Name, writeSide(e, side) })
		})
}

func readCandidates(d *decoder, n *node, s *Suite) {
	if len(d.pairs(n)) == 0 {
		fail(d.errorf(n, "there are no candidates").Hint("name each, as in candidates: {small: ./small, large: ./large}"))
	}
	for _, p := range n.Pairs {
		if strings.ContainsAny(d.word(p.Key), "[],=*/ \t\n") {
			fail(d.errorf(p.Key, "%q cannot name a candidate", p.Key.Text).Hint(`use letters, digits, ".", "_" and "-"`))
		}
		side := sideType("the candidate "+p.Key.Text).read(d, p.Value)
		switch side.Name = p.Key.Text; {
		case side.String() == "" || side.Frozen != "":
			fail(d.errorf(p.Key, "the candidate %s has nothing to run", side.Name).Hint("give it a command, a url or serve"))
		case side.Reuse || s.Oracle.Reuse:
			fail(d.errorf(p.Key, `"reuse" does not work with several candidates`).Hint("remove it, or write a suite for each"))
		}
		s.Candidates = append(s.Candidates, side)
	}
}

// Sides returns the oracle, the candidate, and each of the candidates. Any may be empty.
func (s *Suite) Sides() []*Side {
	sides := []*Side{&s.Oracle, &s.Candidate}
	for i := range s.Candidates {
		sides = append(sides, &s.Candidates[i])
	}
	return sides
}

// OracleID returns the id under which the oracle's part of the case is kept. The candidates share it.
func (c *Case) OracleID() string { return cmp.Or(c.BaseID, c.ID) }

// addCandidates turns each case into one for each candidate, next to each other.
func (s *Suite) addCandidates() {
	if s.Candidates == nil {
		return
	}
	all := make([]*Case, 0, len(s.Cases)*len(s.Candidates))
	for _, base := range s.Cases {
		for _, side := range s.Candidates {
			c := *base
			c.ID, c.BaseID, c.Candidate = base.ID+"[candidate="+side.Name+"]", base.ID, side.Name
			all = append(all, &c)
		}
	}
	s.Cases = all
}

// WithCandidate returns the suite with one of its candidates as the only one. Its cases keep
// their ids. With an empty name they are the oracle's cases, under the oracle's ids.
func (s *Suite) WithCandidate(name string) (*Suite, error) {
	at := slices.IndexFunc(s.Candidates, func(side Side) bool { return side.Name == name || name == "" })
	if at < 0 {
		var names []string
		for _, side := range s.Candidates {
			names = append(names, side.Name)
		}
		return nil, fmt.Errorf("the suite has several candidates, so --candidate takes one of their names: %s", either(names))
	}
	one := *s
	one.Candidate, one.Candidates, one.Cases, one.Unchosen = s.Candidates[at], nil, nil, s.Cases
	for _, c := range s.Cases {
		if c.Candidate == one.Candidate.Name {
			own := *c
			if own.Candidate = ""; name == "" {
				own.ID = own.BaseID
			}
			one.Cases = append(one.Cases, &own)
		}
	}
	return &one, nil
}
