package runner

import (
	"fmt"
	"os"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/redact"
	"github.com/lockstep/lockstep/normalize"
)

// Masker returns a masker for those of a suite's secrets that are set.
func Masker(suite *cases.Suite) (*normalize.Masker, error) {
	var secrets []normalize.Secret
	for _, name := range suite.Secrets {
		if value, _ := callerVariable(suite, name); value != "" {
			secrets = append(secrets, normalize.Secret{Name: name, Value: value})
		}
	}
	return normalize.NewMasker(secrets)
}

// redactError is the last pass over an error that leaves this package. Results
// get theirs in Trial.Judge, and reports in Session.Finish. So other code masks a
// text only before it is cut, quoted or used as a key, or to hide a secret capture.
func (s *Session) redactError(err error) error { return redact.Error(s.masker.Text, err) }

// callerVariable reads the caller's environment, and then the suite's env_file.
// CI systems export a secret that a job may not see as an empty variable, so an
// empty one yields to the file.
func callerVariable(suite *cases.Suite, name string) (string, bool) {
	value, set := os.LookupEnv(name)
	if fromFile, ok := suite.EnvFile[name]; ok && value == "" {
		return fromFile, true
	}
	return value, set
}

// checkSecrets refuses the run once, rather than in every case. A case that may
// yet be skipped is left to say so for itself.
func (s *Session) checkSecrets() error {
	for _, index := range s.indexes {
		c := s.suite.Cases[index]
		if c.Skip == "" && c.Requires == nil {
			if err := s.missingSecret(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) missingSecret(c *cases.Case) error {
	for _, name := range s.suite.Secrets {
		if value, _ := callerVariable(s.suite, name); value == "" && getsSecret(c, name) {
			return fmt.Errorf("the secret %s is not set: export it, put it in env_file, or skip the cases that need it with \"requires: {env: [%[1]s]}\"", name)
		}
	}
	return nil
}

// getsSecret reports whether a case leaves a secret's variable as it is.
func getsSecret(c *cases.Case, name string) bool {
	return !slices.ContainsFunc(c.Env, func(v cases.Variable) bool { return v.Name == name })
}
