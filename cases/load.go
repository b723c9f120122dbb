package cases

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
)

// Load reads the suite at path, which is a file or a folder that holds
// lockstep.yaml, with its included files and its noise file. A fault in any of
// them is an *Error. The sides may be empty, since flags can give them.
func Load(path string) (suite *Suite, err error) {
	defer catch(&err)
	path = must(find(path))
	limit := observe.DefaultLimits().SuiteBytes
	data, err := source.Read(path, limit)
	// The limit guards the very file that may raise it.
	if raised := raisedLimit(data); raised > limit {
		if limit = raised; errors.Is(err, source.ErrTooLarge) {
			data, err = source.Read(path, limit)
		}
	}
	if errors.Is(err, source.ErrTooLarge) {
		return nil, tooLarge(path, limit)
	} else if err != nil {
		return nil, &Error{File: path, Message: "cannot read the suite: " + source.Cause(err).Error()}
	}
	return load(path, must(source.Decode(path, data)), limit)
}

func find(path string) (string, error) {
	path = cmp.Or(path, ".")
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", &Error{File: path, Message: "no such suite", Remedy: `name a file, or a folder that holds lockstep.yaml; "lockstep init" writes one`}
	} else if err != nil || !info.IsDir() {
		return path, nil
	}
	for _, name := range keys.SuiteFiles {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return filepath.Join(path, name), nil
		}
	}
	return "", &Error{File: filepath.Join(path, "lockstep.yaml"), Message: "no such suite", Remedy: `name a suite's file, or write one with "lockstep init"`}
}

func raisedLimit(data []byte) int64 {
	at := bytes.Index(data, []byte("suite_bytes"))
	if at < 0 {
		return 0
	}
	if found := regexp.MustCompile(`suite_bytes["']?\s*:\s*["']?([\d_.]+ ?[A-Za-z]*)`).FindSubmatch(data[at:]); found != nil {
		if size, ok := parseSize(strings.TrimSpace(string(found[1]))); ok {
			return size
		}
	}
	return 0
}

func tooLarge(path string, limit int64) *Error {
	return &Error{File: path, Message: fmt.Sprintf("the file passes the limit suite_bytes (%d)", limit), Remedy: `split it, or raise the limit under "limits" at the top of the suite`}
}

// A loader gathers the cases of a suite's files.
type loader struct {
	*decoder
	root, defaults *node
	noise          map[string][]normalize.Rule
	entries        []entry
	// written finds an entry by the id that it was written with, for use.
	written map[string]int
	ids     map[string]*Case
	// counted is set once all the cases are known to be within the limits.
	counted bool
}

// An entry is a case as it stands in a file.
type entry struct {
	// node is nil for JSON Lines, whose trees are not kept: file and line give
	// it again.
	node     *node
	file     *source.File
	line     source.Line
	defaults *node
}

func (e *entry) tree() *node {
	if e.node != nil {
		return e.node
	}
	return must(e.file.ParseLine(e.line))
}

func load(path string, file *source.File, limit int64) (suite *Suite, err error) {
	s := &Suite{Path: path, Dir: file.Dir, Limits: observe.DefaultLimits(), Gate: defaultGate(), documents: []*source.File{file}, hashes: &sync.Map{}}
	defer func() { s.hideSecrets(err) }()
	defer catch(&err)
	l := &loader{decoder: newDecoder(s), ids: map[string]*Case{}}
	l.addSource(file.Path)

	var root *node
	if !source.IsLines(path) {
		if root = must(file.Parse(limit)); root == nil {
			return nil, file.Errorf(0, 0, "the suite is empty").Hint(`"lockstep init --force" writes one to start from`)
		}
	}
	if root == nil || root.Kind == source.List {
		l.gather(file, root)
	} else {
		l.suiteFile(file, root)
	}
	l.noise = readNoise(l.decoder)
	for i := range l.entries {
		l.addCases(i)
	}
	if gate := l.root.Get("gate"); gate != nil {
		l.owner = ""
		checkGate(l.decoder, gate)
	}
	s.addCandidates()
	s.Digest = s.digest()
	return s, nil
}

func (l *loader) suiteFile(file *source.File, root *node) {
	s := l.suite
	if root.Get("log").Get("entries") != nil {
		fail(root.Errorf("this is a HAR file, not a suite").Hint(`turn it into one with "lockstep import"`))
	}
	l.version(root)
	l.mapping(withoutExtensions(root), suiteKeys.names)
	if suiteKeys.read(l.decoder, root, s, early); int64(len(file.Text)) > s.Limits.SuiteBytes {
		fail(tooLarge(file.Name, s.Limits.SuiteBytes))
	}
	suiteKeys.read(l.decoder, root, s, middle)
	for key, spec := range map[string]*Expect{"refusal": s.Refusal, "degradation": s.Degradation} {
		if spec != nil {
			l.check(root.Find(key).Key, expect.ValidateDefinition(spec, key))
		}
	}
	l.one(root, "candidate", "candidates")
	suiteKeys.read(l.decoder, root, s, late)
	l.root = root
	l.defaults = l.checkDefaults(root.Get("defaults"))
	l.owner = "the defaults"
	l.setScope(scope{fixed: builtinNames, open: true})
	s.Stub = readStub(l.decoder, l.defaults.Get("stub"))
	if n := l.defaults.Get("normalize"); n != nil {
		s.Rules = rulesType().read(l.decoder, n)
	}
	l.owner = ""
	included := map[string]bool{}
	for _, p := range root.Pairs {
		switch {
		case p.Value.IsNull():
		case p.Key.Text == "cases":
			l.gatherList(p.Value, nil)
		case p.Key.Text == "include":
			for _, pattern := range items(p.Value) {
				l.include(pattern, included)
			}
		}
	}
}

// withoutExtensions drops the keys that only hold anchors.
func withoutExtensions(root *node) *node {
	known := *root
	known.Pairs = slices.DeleteFunc(slices.Clone(root.Pairs), func(p source.Pair) bool { return strings.HasPrefix(p.Key.Text, "x-") })
	return &known
}

func (l *loader) checkDefaults(n *node) *node {
	if n != nil {
		l.owner = "the defaults"
		l.mapping(n, caseKeys.names)
		l.refuseKeys(n, "defaults", "put it in a case", "id", "use")
		checkAction(l.decoder, n)
		l.owner = ""
		n.Share()
	}
	return n
}

func (l *loader) include(pattern *node, included map[string]bool) {
	found := false
	for _, path := range l.glob(pattern, doublestar.WithFilesOnly()) {
		// A wide pattern also matches the files that the suite keeps beside itself.
		name := relative(l.suite.Dir, path)
		if !included[path] && (l.sources[path] || name == noiseName || name == "lockstep.baseline.yaml" || strings.HasPrefix(name, "lockstep.frozen/")) {
			continue
		}
		if found = true; included[path] {
			continue
		}
		included[path] = true
		if l.stat(pattern, path).IsDir() {
			fail(l.errorf(pattern, "%s is a folder", source.Display(path)).Hint("name its files, as in %q", filepath.Join(pattern.Text, "*.yaml")))
		}
		file := l.document(pattern, path)
		var root *node
		if !source.IsLines(path) {
			root = must(file.Parse(l.suite.Limits.SuiteBytes))
		}
		l.gather(file, root)
	}
	if !found {
		fail(l.noMatch(pattern))
	}
}

// gather takes the cases of a file that holds nothing else but their defaults.
func (l *loader) gather(file *source.File, root *node) {
	switch {
	case source.IsLines(file.Path):
		for line := range file.Lines() {
			if l.entries = append(l.entries, entry{file: file, line: line}); len(l.entries) > l.suite.Limits.Cases {
				fail(l.tooManyCases(&node{File: file, Line: int32(line.Number), Column: 1}))
			}
		}
	case root == nil:
	case root.Kind == source.List:
		l.gatherList(root, nil)
	case root.Get("id") != nil:
		fail(root.Errorf("the file holds a case, not a list of cases").Hint(`start the case with "- ", or put it under "cases"`))
	default:
		l.version(root)
		l.checkIncluded(withoutExtensions(root))
		defaults := l.checkDefaults(root.Get("defaults"))
		if list := root.Get("cases"); list != nil {
			l.gatherList(list, defaults)
		}
	}
}

// checkIncluded checks the keys of an included file. That may be a suite of its own, as
// --save, import and explore write them, if it asks for nothing that the
// including suite lacks. Its secrets are added.
func (l *loader) checkIncluded(root *node) {
	s := l.suite
	l.mapping(root, suiteKeys.names)
	for _, p := range root.Pairs {
		agrees := l.root.Get(p.Key.Text) != nil
		switch key := p.Key.Text; key {
		case "secrets":
			for _, name := range each(root.Get(key), l.variableName) {
				if !slices.Contains(s.Secrets, name) {
					s.Secrets = append(s.Secrets, name)
				}
			}
			agrees = true
		case "oracle", "candidate":
			own := map[string]Side{"oracle": s.Oracle, "candidate": s.Candidate}[key]
			agrees = own.String() == "" || own.String() == readSide(l.decoder, root.Get(key)).String()
		case "program":
			agrees = p.Value.Text == s.Program || s.Program == "" && (s.Oracle.Command == nil || p.Value.Text == filepath.Base(s.Oracle.Command[0]))
		case "include", "gate", "candidates":
			agrees = false
		}
		if !agrees && !slices.Contains(keys.Included, p.Key.Text) {
			fail(p.Key.Errorf("an included file cannot have its own %q", p.Key.Text).Hint("move it to %s, or remove it", s.documents[0].Name))
		}
	}
}

func (l *loader) gatherList(list, defaults *node) {
	l.want(list, source.List, `start each case with "- id: NAME"`)
	for _, n := range list.Items {
		l.entries = append(l.entries, entry{node: n, defaults: defaults})
	}
}

// manyCases is the number from which cases are counted before they are made.
const manyCases = 20_000

// countFrom refuses matrices that pass a limit only together, or by the length
// of their ids, before they take the memory.
func (l *loader) countFrom(first int) {
	s, owner, documents := l.suite, l.owner, l.suite.documents
	room := s.Limits.Cases - len(s.Cases)
	// An id of a usual length is free, however many there are.
	const usualID = 200
	spare := float64(s.Limits.SuiteBytes)
	for i := first; i < len(l.entries); i++ {
		own := l.entries[i].tree()
		l.checkCase(own)
		if room < 1 {
			fail(l.tooManyCases(own))
		}
		n, idBytes := size(l.matrix(l.inherit(i, own), room))
		if spare -= float64(n) * max(0, idBytes-usualID); spare < 0 {
			fail(l.errorf(own, "the ids of this matrix pass the limit suite_bytes (%d)", s.Limits.SuiteBytes).Hint(`write long values as {id: NAME, text: ...}, or raise it under "limits"`))
		}
		room -= n
	}
	l.owner, s.documents, l.counted = owner, documents, true
}

// addCases adds the case of entry i, or those of its matrix.
func (l *loader) addCases(i int) {
	s, own := l.suite, l.entries[i].tree()
	l.checkCase(own)
	own = withInputFiles(l.decoder, own, nil)
	n := withInputFiles(l.decoder, l.inherit(i, own), nil)
	room := s.Limits.Cases - len(s.Cases)
	if room < 1 {
		fail(l.tooManyCases(own))
	}
	axes := l.matrix(n, room)
	if count, idBytes := size(axes); axes != nil && !l.counted && (len(s.Cases)+count > manyCases || float64(count)*idBytes > 1<<20) {
		l.countFrom(i)
	}
	l.setScope(scope{fixed: builtinNames, matrix: firstBindings(axes), captured: slices.Clip(l.sideCaptures)})
	l.perCombination = nil
	add := func(c *Case) {
		if first := l.ids[c.ID]; first != nil {
			fail(own.Get("id").Errorf("duplicate id %q", c.ID).Hint("the first is at %s:%d; give each case its own", first.Position.File, first.Position.Line))
		}
		if rules := l.noise[c.ID]; rules != nil {
			c.Normalize = slices.Concat(c.Normalize, rules)
		}
		l.ids[c.ID], c.Severity = c, s.Gate.severityOf(c)
		s.Cases = append(s.Cases, c)
	}
	if readsEach(n, axes) {
		l.addEach(i, own, axes, add)
		return
	}
	c := readCase(l.decoder, n, own)
	if axes != nil {
		l.expandMatrix(c, axes, add)
		return
	}
	c.ID = strings.ReplaceAll(c.ID, "$${{", "${{")
	add(c)
}
