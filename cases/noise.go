package cases

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/normalize"
)

const noiseName = "lockstep.noise.yaml"

// NoisePath returns the path of the file that holds calibrated rules.
func (s *Suite) NoisePath() string { return filepath.Join(s.Dir, noiseName) }

// noiseRules reads the noise file by case id. An id that the suite lacks is no
// fault: the suites of one folder share the file.
func (d *decoder) noiseRules() map[string][]normalize.Rule {
	rules := map[string][]normalize.Rule{}
	path := d.suite.NoisePath()
	data, err := source.Read(path, d.suite.Limits.SuiteBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return rules
	case errors.Is(err, source.ErrTooLarge):
		fail(tooLarge(source.Display(path), d.suite.Limits.SuiteBytes))
	case err != nil:
		fail(&Error{File: source.Display(path), Message: "cannot read it: " + source.Cause(err).Error()})
	}
	file := must(source.Decode(path, data))
	d.addSource(path)
	d.suite.documents = append(d.suite.documents, file)
	root := must(file.Parse(d.suite.Limits.SuiteBytes))
	if root.Get("version") == nil {
		fail(file.Errorf(1, 1, "the noise file has no version").Hint(`restore it, or delete it and run "lockstep calibrate --write"`))
	}
	d.version(root)
	d.mapping(root, keys.Noise)
	d.setScope(scope{open: true})
	for _, p := range d.pairs(root.Get("cases")) {
		if !p.Value.IsNull() {
			rules[p.Key.Text] = each(p.Value, func(n *node) normalize.Rule {
				rule := d.rule(n)
				rule.Source = fmt.Sprintf("%s:%d", noiseName, n.Line)
				return rule
			})
		}
	}
	return rules
}
