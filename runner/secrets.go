package runner

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/normalize"
)

// Masker returns a masker for those of a suite's secrets that are set.
func Masker(suite *cases.Suite) (*normalize.Masker, error) {
	var secrets []normalize.Secret
	for _, name := range suite.Secrets {
		if value, _ := suite.Variable(name); value != "" {
			secrets = append(secrets, normalize.Secret{Name: name, Value: value})
		}
	}
	return normalize.NewMasker(secrets)
}

// redactError is the last pass over an error that leaves this package. Results
// get theirs in Trial.Judge, and reports in Session.Finish. So other code masks a
// text only before it is cut, quoted or used as a key, or to hide a secret capture.
func (s *Session) redactError(err error) error { return redact.Error(s.masker.Text, err) }

// checkSecrets refuses the run once, rather than in every case. A case that may be
// skipped is checked later, when it runs.
func (s *Session) checkSecrets() error {
	for _, c := range s.Cases() {
		if err := s.missingSecret(c); err != nil && c.Skip == "" && c.Requires == nil {
			return err
		}
	}
	return nil
}

func (s *Session) missingSecret(c *cases.Case) error {
	for _, name := range s.suite.Secrets {
		if value, _ := s.suite.Variable(name); value == "" && caseVariable(c, name).Name == "" {
			return fmt.Errorf("the secret %s is not set: export it, put it in env_file, or skip the cases that need it with \"requires: {env: [%[1]s]}\"", name)
		}
	}
	return nil
}

// caseVariable returns what a case's env says of a name, or the zero Variable.
func caseVariable(c *cases.Case, name string) cases.Variable {
	if i := slices.IndexFunc(c.Env, func(v cases.Variable) bool { return v.Name == name }); i >= 0 {
		return c.Env[i]
	}
	return cases.Variable{}
}
