package runner

import (
	"path/filepath"
)

// shardInputs returns the digests of the variables and files that the selected cases
// of all shards depend on, so that a merge can refuse shards that had other ones.
func (s *Session) shardInputs() map[string]string {
	if s.options.Shard == nil {
		return nil
	}
	// The selection succeeded when the session opened.
	chosen, _ := s.suite.Select(s.options.Selection)
	list := s.Cases()[:0]
	for _, i := range chosen {
		list = append(list, s.suite.Cases[i])
	}
	names := s.suite.RunDependencies(list)
	// Each shard of accept or freeze changes what is stored.
	if command := s.options.Command; command != "accept" && command != "freeze" {
		names = append(names, "file lockstep.baseline.yaml")
		for _, tag := range []string{s.suite.Oracle.Frozen, s.suite.Candidate.Frozen, s.suite.Gate.Reference} {
			if tag != "" {
				names = append(names, "file "+filepath.Join("lockstep.frozen", tag, filepath.Base(s.suite.Path)+".json"))
			}
		}
	}
	return s.suite.DependencyDigests(names, s.started)
}
