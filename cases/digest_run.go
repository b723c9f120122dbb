package cases

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// RunDigest is InputDigest for a stored run, which must stand for a new run exactly. It
// also covers what decides whether a case runs, and how long a side is watched. The
// files that a case only names are left to CaseDependencies, since it may write them.
func (s *Suite) RunDigest(c *Case) (string, error) {
	return s.inputDigest(runPart(c), c.Matrix, false)
}

func runPart(c *Case) *Case {
	given := givenPart(c)
	given.Settle, given.Requires = c.Settle, c.Requires
	if c.Stub != nil {
		given.Stub = new(*c.Stub)
		given.Stub.Upstream = withoutPort(c.Stub.Upstream)
	}
	for i, step := range c.Steps {
		switch {
		case step.Eventually > 0:
			// The step was tried until its expectation held.
			given.Steps[i].Eventually, given.Steps[i].Expect = step.Eventually, step.Expect
			if step.Expect == nil && i == len(c.Steps)-1 {
				given.Expect = c.Expect
			}
		case step.Expect != nil && step.Expect.Traffic != nil && len(c.Steps) > 1:
			// The step's own requests were told from the others.
			given.Steps[i].Expect = &Expect{Exit: []string{"traffic"}}
		}
	}
	return given
}

// CaseDependencies is Dependencies for what c gives to either side.
func (s *Suite) CaseDependencies(c *Case) []string {
	oracle, candidate := s.dependenciesFor("oracle", runPart(c), c.Matrix), s.dependenciesFor("candidate", runPart(c), c.Matrix)
	maps.Copy(oracle, candidate)
	return slices.Sorted(maps.Keys(oracle))
}

// SideDigest identifies how the suite starts and calls a side. It leaves out the side's
// build and label, where the suite lies, and a local port. A hyphen parts the digest of its
// command or URL from that of its other keys.
func (s *Suite) SideDigest(side Side) (digest string, err error) {
	defer catch(&err)
	here := strings.NewReplacer(s.Dir+"/", "", "${{ suite }}/", "")
	words := codec.NewArray(codec.NewString(side.Frozen), codec.NewString(side.URL), codec.NewBool(side.Serve != nil))
	for _, word := range slices.Concat(side.Command, side.Serve) {
		// A word becomes absolute once it names a file, which a build may have yet to make.
		words.Items = append(words.Items, codec.NewString(filepath.Clean(here.Replace(word))))
	}
	side.Command, side.Serve, side.URL, side.Build, side.Label, side.Artifacts, side.TLS, side.Coverage = nil, nil, "", "", "", nil, TLS{}, nil
	// More patience changes no reply that was stored.
	side.Retry = nil
	tree := sideKeys.write(&encoder{forDigest: true, path: here.Replace}, &side)
	// A flag may have put a secret into the side, so the digests are too short to give one away.
	sum := func(v *Value) []byte { return new(sha256.Sum256([]byte(withoutPort(v.JSON()))))[:4] }
	return fmt.Sprintf("%x-%x", sum(words), sum(tree)), nil
}

// SideDependencies names the variables and files that both sides and the before script reach.
func (s *Suite) SideDependencies() []string {
	unscored := *s
	unscored.Gate.Scores = ""
	return unscored.RunDependencies(nil)
}

func withoutPort(text string) string { return localPort().ReplaceAllString(text, "localhost") }
