package selftest

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

func findFile(o *observe.Observation, path string) *observe.File {
	i, found := slices.BinarySearchFunc(o.Files, path, func(f observe.File, path string) int { return strings.Compare(f.Path, path) })
	if !found {
		return nil
	}
	return &o.Files[i]
}

// fileLocator finds a file in any run, even if its name holds noise.
type fileLocator struct {
	// name is the path itself, or with noisy set a glob.
	name  string
	noisy bool
	// except lists the files of stable names that the glob matches too.
	except []string
}

func (w fileLocator) matches(o *observe.Observation) (found []*observe.File) {
	for i, f := range o.Files {
		if ok, _ := path.Match(w.name, f.Path); ok && f.Type == observe.Regular && !slices.Contains(w.except, f.Path) {
			found = append(found, &o.Files[i])
		}
	}
	return found
}

func (w fileLocator) in(o *observe.Observation) *observe.File {
	if !w.noisy {
		return findFile(o, w.name)
	}
	if found := w.matches(o); len(found) > 0 {
		return found[0]
	}
	return nil
}

// locate returns the locator of a file of the first run. It reports false if it cannot
// tell which file of the second run is the same.
func (p *planner) locate(name string) (fileLocator, bool) {
	first, second := p.runs[0], p.runs[1]
	if findFile(second, name) != nil {
		return fileLocator{name: name}, true
	}
	// Each counterpart that is tried costs a pass over the files.
	const mostFiles = 200
	if len(second.Files) > mostFiles {
		return fileLocator{}, false
	}
	for _, other := range second.Files {
		if other.Type != observe.Regular || findFile(first, other.Path) != nil || strings.Count(other.Path, "/") != strings.Count(name, "/") {
			continue
		}
		w := fileLocator{name: globOf(name, other.Path), noisy: true}
		for _, f := range w.matches(first) {
			if findFile(second, f.Path) != nil {
				w.except = append(w.except, f.Path)
			}
		}
		if len(w.matches(first)) == 1 && len(w.matches(second)) == 1 {
			return w, true
		}
	}
	return fileLocator{}, false
}

// globOf returns a glob that matches two paths of the same depth. Of a name that
// differs it keeps only the whole words without digits at the start and the end,
// because two runs do not share those by chance.
func globOf(a, b string) string {
	inWord := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	names, others := strings.Split(a, "/"), strings.Split(b, "/")
	for i, name := range names {
		other := others[i]
		if names[i] = match.QuoteGlob(name); name == other {
			continue
		}
		room, head, tail := min(len(name), len(other)), 0, 0
		for head < room && name[head] == other[head] && !unicode.IsDigit(rune(name[head])) {
			head++
		}
		for head+tail < room && name[len(name)-1-tail] == other[len(other)-1-tail] && !unicode.IsDigit(rune(name[len(name)-1-tail])) {
			tail++
		}
		names[i] = match.QuoteGlob(strings.TrimRightFunc(name[:head], inWord)) + "*" + match.QuoteGlob(strings.TrimLeftFunc(name[len(name)-tail:], inWord))
	}
	return strings.Join(names, "/")
}

func sortFiles(o *observe.Observation) {
	slices.SortFunc(o.Files, func(a, b observe.File) int { return strings.Compare(a.Path, b.Path) })
}

// fileSpec returns the spec for a file, with the real path of the folder that holds it.
func (p *planner) fileSpec(op mutation.Op, w fileLocator) mutation.Spec {
	label, file := "<cwd>", w.name
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		label, file = "<home>", rest
	}
	spec := mutation.Spec{Op: op, File: file, Glob: w.noisy}
	for _, name := range w.except {
		spec.Except = append(spec.Except, strings.TrimPrefix(name, "~/"))
	}
	for _, place := range p.runs[0].Facts.Places {
		if place.Label == label {
			spec.Root = place.Text
		}
	}
	return spec
}

func (p *planner) fileTargets() []target {
	const filesOfKind, filesInAll = 3, 30
	if p.oracle.URL != "" {
		return nil
	}
	var list []target
	kinds, room := map[string]int{}, map[bool]int{true: filesInAll, false: filesInAll}
	for _, f := range p.runs[0].Files {
		name := f.Path
		if f.Type != observe.Regular || p.mask(name) != name {
			continue
		}
		after := findFile(p.normalized, name)
		maybeHidden := after == nil || after.Content.Data != nil || !after.Content.Bytes.Equal(f.Content.Bytes)
		kind := fmt.Sprint(path.Dir(name), path.Ext(name), maybeHidden)
		if kinds[kind]++; kinds[kind] > filesOfKind || room[maybeHidden] == 0 {
			continue
		}
		w, found := p.locate(name)
		if !found {
			continue
		}
		room[maybeHidden]--
		base := func(op mutation.Op, kind, change string) target {
			return target{name: "file-" + kind, channel: observe.ChannelFiles, step: anyStep, spec: p.fileSpec(op, w), change: describe(w.name, change)}
		}

		missing := base(mutation.FileMissing, "missing", "was removed")
		missing.read = func(o *observe.Observation) string {
			f := w.in(o)
			return fmt.Sprint(f != nil && f.Type == observe.Regular)
		}
		// A name that holds a clock may agree in two runs, and be another in the mutant's.
		missing.hasChange = func(o *observe.Observation) bool { return len(o.Files) < len(p.runs[0].Files) || p.keepsRunning() }
		missing.apply = func(o *observe.Observation) {
			o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool { return f.Path == name })
		}
		mode := base(mutation.FileMode, "mode", fmt.Sprintf("mode %04o became %04o", f.Mode, mutation.OtherMode(f.Mode)))
		mode.read = func(o *observe.Observation) string {
			if f := w.in(o); f != nil {
				return fmt.Sprint(f.Mode)
			}
			return ""
		}
		mode.hasChange = func(o *observe.Observation) bool { return w.in(o) != nil }
		mode.apply = func(o *observe.Observation) { w.in(o).Mode = mutation.OtherMode(f.Mode) }
		list = slices.Concat(list, []target{missing, mode}, p.tokenTargets(textSource{
			target: base(mutation.FileToken, "content", ""), place: w.name,
			get: func(o *observe.Observation) *observe.Content {
				if f := w.in(o); f != nil {
					return &f.Content
				}
				return nil
			},
			set: func(o *observe.Observation, text string) { w.in(o).Content = observe.Text(text) },
		}))
		// A rule for the numbers in a text also changes the numbers in file names.
		if others := mutation.OtherDigits(path.Base(name)); len(others) > 0 && !w.noisy {
			list = append(list, renameTarget(base(mutation.FileName, "name", "was named "+others[0]), name, others[0]))
		}
	}
	return append(list, p.extraFileTarget())
}

func renameTarget(t target, name, base string) target {
	renamed := path.Join(path.Dir(name), base)
	t.spec.Swap = mutation.Swap{Old: path.Base(name), New: base}
	t.read = func(o *observe.Observation) string {
		return fmt.Sprint(findFile(o, name) != nil, findFile(o, renamed) != nil)
	}
	t.hasChange = func(o *observe.Observation) bool { return findFile(o, renamed) != nil }
	t.apply = func(o *observe.Observation) {
		o.Files = slices.DeleteFunc(o.Files, func(f observe.File) bool { return f.Path == renamed })
		findFile(o, name).Path = renamed
		sortFiles(o)
	}
	return t
}

func (p *planner) extraFileTarget() target {
	const name = "stray-file"
	return target{
		name: "file-extra", channel: observe.ChannelFiles, step: anyStep, spec: p.fileSpec(mutation.FileExtra, fileLocator{name: name}),
		change: describe(name, "was left behind"),
		read:   func(o *observe.Observation) string { return fmt.Sprint(findFile(o, name) != nil) },
		apply: func(o *observe.Observation) {
			o.Files = append(o.Files, observe.File{Path: name, Type: observe.Regular, Mode: 0o644, Content: observe.Text(mutation.AddedValue)})
			sortFiles(o)
		},
	}
}
