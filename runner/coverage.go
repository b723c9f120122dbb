package runner

import (
	"context"
	"os"
	"path/filepath"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

func coverageFolder(dir string) placeholder.Vars {
	return func(name string) (*codec.Value, bool) { return codec.NewString(dir), name == "coverage" }
}

func coverageEnv(coverage *cases.Coverage, dir string) (env []cases.Variable) {
	for _, v := range coverage.Env {
		v.Value = placeholder.Fill(v.Value, coverageFolder(dir), nil)
		env = append(env, v)
	}
	return env
}

// scratchCoverage returns the side's coverage variables, for a folder that is thrown
// away. Every run sets them, since a program that was built for coverage would
// otherwise complain, or write beside its sources.
func (l *launcher) scratchCoverage() []cases.Variable {
	if l.side.config.Coverage == nil {
		return nil
	}
	dir := filepath.Join(l.workspace.box.Bin, "coverage")
	// A program that needs the folder reports that it is missing.
	_ = os.MkdirAll(dir, 0o755)
	return coverageEnv(l.side.config.Coverage, dir)
}

// Covered returns a copy of a suite whose oracle, which must have Coverage, writes its
// measurements into dir. After a run of that copy, report runs the oracle's report script.
func Covered(suite *cases.Suite, dir string) (_ *cases.Suite, report func(context.Context) ([]byte, error)) {
	covered, coverage := *suite, suite.Oracle.Coverage
	covered.Oracle.Coverage = &cases.Coverage{Env: coverageEnv(coverage, dir)}
	return &covered, func(ctx context.Context) ([]byte, error) {
		masker, err := Masker(suite)
		if err != nil {
			return nil, err
		}
		s := &Session{suite: suite, masker: masker, id: newRunID()}
		vars := func(name string) (*codec.Value, bool) {
			if value, ok := coverageFolder(dir)(name); ok {
				return value, true
			}
			return s.variables("")(name)
		}
		out, err := s.hostScript(coverage.Report, vars).exchange(ctx, judgeTimeout, nil)
		return out, s.redactError(err)
	}
}
