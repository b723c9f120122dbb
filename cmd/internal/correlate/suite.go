package correlate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/cases"
)

// Suite returns the cases as a suite in the current folder. A side is a URL, a command
// that starts a server, or empty.
func (r *Result) Suite(oracle, candidate string) (*cases.Suite, error) {
	suite, err := cases.OneOff(nil, nil, nil)
	if err != nil {
		return nil, err
	}
	suite.Cases, suite.Secrets = r.Cases, r.Secrets
	for _, side := range []struct {
		role, spec string
		*cases.Side
	}{{"oracle", oracle, &suite.Oracle}, {"candidate", candidate, &suite.Candidate}} {
		if side.spec == "" {
			continue
		}
		if err := suite.SetSide(side.role, side.spec); err != nil {
			return nil, fmt.Errorf("--%s: %w", side.role, err)
		}
		side.Serve, side.Command = side.Command, nil
	}
	r.RunOn(suite)
	return suite, nil
}

// RunOn marks the cases as not live if lockstep starts both sides of suite, since their
// credentials then reach nothing else.
func (r *Result) RunOn(suite *cases.Suite) {
	if suite.Oracle.Serve != nil && suite.Candidate.Serve != nil && len(r.Secrets)+len(suite.Secrets) > 0 {
		for _, c := range r.Cases {
			c.Live = new(false)
		}
	}
}

// VariableNames returns the variables that must be set to run the cases.
func (r *Result) VariableNames() []string { return slices.Sorted(maps.Keys(r.Variables)) }
