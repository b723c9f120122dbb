package cases

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/normalize"
)

const noiseName = "lockstep.noise.yaml"

// NoisePath returns the path of the file that holds calibrated rules.
func (s *Suite) NoisePath() string { return filepath.Join(s.Dir, noiseName) }

// readNoise reads the noise file by case id. An id that the suite lacks is no
// fault: the suites of one folder share the file.
func readNoise(d *decoder) map[string][]normalize.Rule {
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
	d.mapping(root, []string{"version", "cases"})
	d.setScope(scope{open: true})
	for _, p := range d.pairs(root.Get("cases")) {
		if !p.Value.IsNull() {
			rules[p.Key.Text] = each(p.Value, func(n *node) normalize.Rule {
				rule := readRule(d, n)
				rule.Source = fmt.Sprintf("%s:%d", noiseName, n.Line)
				return rule
			})
		}
	}
	return rules
}

// WriteNoise replaces the rules of these cases in the noise file, and keeps
// those of all others. An empty list drops a case's entry.
func (s *Suite) WriteNoise(rules map[string][]normalize.Rule) (err error) {
	defer catch(&err)
	// Shards that calibrate at once must not lose each other's rules.
	defer lockFolder(s.Dir)()
	scratch := &Suite{Dir: s.Dir, Limits: s.Limits}
	all := readNoise(newDecoder(scratch))
	maps.Copy(all, rules)
	maps.DeleteFunc(all, func(_ string, list []normalize.Rule) bool { return len(list) == 0 })
	if len(all) == 0 && scratch.documents == nil {
		return nil
	}
	var text strings.Builder
	text.WriteString("# Rules for the oracle's own noise, from \"lockstep calibrate --write\". Review and commit them.\nversion: 1\ncases:")
	if len(all) == 0 {
		text.WriteString(" {}")
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if name := codec.QuoteYAML(id); len(name) > 1000 {
			fmt.Fprintf(&text, "\n  ? %s\n  :", name)
		} else {
			fmt.Fprintf(&text, "\n  %s:", name)
		}
		for _, rule := range all[id] {
			text.WriteString("\n    - " + codec.FlowYAML(writeRule(&encoder{}, rule)))
		}
	}
	return atomicfile.Write(s.NoisePath(), []byte(text.String()+"\n"))
}
