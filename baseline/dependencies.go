package baseline

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
)

// changed returns the dependencies whose digests are not the stored ones.
func changed(suite *cases.Suite, stored map[string]string) []string {
	names := slices.Sorted(maps.Keys(stored))
	now := suite.DependencyDigests(names, time.Time{})
	return slices.DeleteFunc(names, func(name string) bool { return now[name] == stored[name] })
}

// caseInput names, among the inputs of a pin, the case's own input digest.
const caseInput = "case"

// pinInputs returns the inputs that a new pin of c stores: the case, its dependencies,
// and the variables of the sides, such as a model. The sides' files are expected to change.
func pinInputs(suite *cases.Suite, c *cases.Case, since time.Time) string {
	names := suite.Dependencies(c)
	digests := suite.DependencyDigests(names, since)
	// The input digest has the files that the case writes, too, and would never match again.
	if digest, err := suite.InputDigest(c); err == nil && len(digests) == len(names) {
		digests[caseInput] = digest[:8]
	}
	maps.Copy(digests, sideVariables(suite, since))
	return joinInputs(digests)
}

// sideInputs is pinInputs for an entry that is for all cases.
func sideInputs(suite *cases.Suite, since time.Time) string {
	return joinInputs(sideVariables(suite, since))
}

func sideVariables(suite *cases.Suite, since time.Time) map[string]string {
	names := slices.DeleteFunc(suite.RunDependencies(nil), func(name string) bool { return !strings.HasPrefix(name, "variable ") })
	return suite.DependencyDigests(names, since)
}

func joinInputs(digests map[string]string) string {
	return strings.Join(convert(slices.Sorted(maps.Keys(digests)), func(name string) string { return name + "=" + digests[name] }), ", ")
}

var inputPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(.+?)=([0-9a-f]+)(?:, |$)`) })

// changedInputs returns the names in the text of pinInputs that have changed since.
func changedInputs(suite *cases.Suite, c *cases.Case, inputs string) []string {
	stored := map[string]string{}
	for _, found := range inputPattern().FindAllStringSubmatch(inputs, -1) {
		stored[found[1]] = found[2]
	}
	own, hasOwn := stored[caseInput]
	delete(stored, caseInput)
	names := changed(suite, stored)
	if hasOwn && c != nil && len(names) == 0 {
		if digest, err := suite.InputDigest(c); err == nil && !strings.HasPrefix(digest, own) {
			return []string{"the case"}
		}
	}
	return names
}
