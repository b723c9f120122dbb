package cases

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// The name of a dependency is one of these and then a variable's name, or a path
// or glob from the suite's folder.
const (
	variableDependency = "variable "
	fileDependency     = "file "
)

// Dependencies names the variables and the suite's files that c gives to the oracle,
// as "variable REGION" and "file data". It finds those that the case's text names, and
// those that its scripts and protos name in turn. Secrets and the sides' own
// programs are left out, since both may change.
func (s *Suite) Dependencies(c *Case) []string {
	return slices.Sorted(maps.Keys(s.dependenciesFor("oracle", givenPart(c), c.Matrix)))
}

func (s *Suite) dependenciesFor(role string, inputs *Case, matrix []Binding) map[string]bool {
	d := s.newDependencies(role)
	for _, side := range s.Sides() {
		words := slices.Concat(side.Command, side.Serve)
		for _, word := range words[:min(len(words), 2)] {
			if path := absolute(cmp.Or(side.dir, s.Dir), d.expand(word)); isRegular(path) {
				d.programs = append(d.programs, path)
			}
		}
	}
	inputs.Matrix = matrix
	d.addCase(inputs)
	return d.names
}

// RunDependencies is Dependencies for a whole run of these cases: also those of
// their rules and judges, of both sides, and of the suite's before script.
func (s *Suite) RunDependencies(list []*Case) []string {
	d := s.newDependencies("*")
	for _, c := range list {
		d.addCase(c)
	}
	d.matrix = nil
	for _, shared := range s.Sides() {
		side := *shared
		// A program's location may vary. The side's own digest covers its content.
		for _, word := range slices.Concat(side.Command, side.Serve) {
			if path := d.expand(word); !filepath.IsAbs(path) || !isRegular(path) {
				d.addText(word)
			}
		}
		side.Command, side.Serve, side.Build, side.TLS, side.Artifacts, side.Coverage = nil, nil, "", TLS{}, nil, nil
		d.addTree(sideKeys.write(d.encoder(), &side))
	}
	d.addText(s.Before)
	if s.Gate.Scores != "" {
		d.names[fileDependency+relative(s.Dir, s.Gate.Scores)] = true
	}
	return slices.Sorted(maps.Keys(d.names))
}

// dependencies collects the names of what some text of the suite depends on.
type dependencies struct {
	suite  *Suite
	side   string
	matrix []Binding
	// programs are the sides' own files. A folder that holds one is not an input.
	programs []string
	names    map[string]bool
	// followed holds the scripts that have been read.
	followed map[string]bool
}

func (s *Suite) newDependencies(side string) *dependencies {
	return &dependencies{suite: s, side: side, names: map[string]bool{}, followed: map[string]bool{}}
}

func (d *dependencies) encoder() *encoder {
	return &encoder{
		matrix: d.matrix,
		path: func(path string) string {
			path = d.expand(path)
			// InputDigest has the content of a case's files, but a shard has no such digest.
			if d.side == "*" {
				d.addPath(path)
			}
			if filepath.Ext(path) == ".proto" {
				d.follow(path)
			}
			return "-"
		},
		word: func(word string) string {
			// An absolute path is the machine's own file, such as /bin/sh.
			if !filepath.IsAbs(word) {
				d.addPath(filepath.Join(d.suite.Dir, word))
			}
			return word
		},
	}
}

func (d *dependencies) addCase(c *Case) {
	d.matrix = c.Matrix
	for _, name := range c.PassEnv {
		if value, _ := d.suite.Variable(name); !d.describesMachine(name, value) {
			d.addText("${{ env." + name + " }}")
		}
	}
	d.addTree(d.encoder().testCase(c))
}

// describesMachine reports whether a variable says where a machine keeps its tools, as
// PATH and JAVA_HOME do. Those differ wherever a reference is used.
func (d *dependencies) describesMachine(name, value string) bool {
	if name == "PATH" || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
		return true
	}
	_, err := os.Stat(value)
	return err == nil && filepath.IsAbs(value) && !isRegular(value) && !within(d.suite.Dir, value)
}

func within(dir, path string) bool { return filepath.IsLocal(relative(dir, path)) }

func (d *dependencies) addTree(v *Value) {
	if v == nil {
		return
	}
	if v.Kind == codec.String {
		d.addText(v.Text)
	}
	for _, item := range v.Items {
		d.addTree(item)
	}
	for _, m := range v.Members {
		if d.addText(m.Key); m.Key == "handler" || m.Key == "filter" {
			d.addWords(d.expand(m.Value.Text), "", d.suite.Dir)
		}
		d.addTree(m.Value)
	}
}

// mayRotate reports whether a variable holds a credential. No digest of one is kept.
func (s *Suite) mayRotate(name, value string) bool {
	return slices.Contains(s.Secrets, name) || secret.IsCredential(name, value)
}

// unknown stands for text that only a run can tell.
const unknown = "\x00"

func (d *dependencies) expand(text string) string {
	expanded, err := placeholder.Text(text, func(name string) (*Value, bool) {
		if value, ok := d.suite.staticVars(lookup(d.matrix))(name); ok {
			return value, true
		}
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			if value, _ := d.suite.Variable(variable); !d.suite.mayRotate(variable, value) {
				return codec.NewString(value), true
			}
		}
		if name == "side" {
			return codec.NewString(d.side), true
		}
		return codec.NewString(unknown), true
	})
	if err != nil {
		return text
	}
	return expanded
}

var (
	shellVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\w+|\$?\{[^{}\s]*\}`) })
	pathWord      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\pL\pN_./*@+-]+`) })
)

// addText adds the variables in a text of the suite, and the paths in it that
// start at the suite's folder.
func (d *dependencies) addText(text string) {
	if placeholder.Has(text) {
		for _, name := range placeholder.Names(text) {
			if variable, ok := strings.CutPrefix(name, "env."); ok {
				if value, _ := d.suite.Variable(variable); !d.suite.mayRotate(variable, value) {
					d.names[variableDependency+variable] = true
				}
			}
		}
		text = d.expand(text)
	}
	dir := d.suite.Dir
	for _, rest := range strings.Split(text, dir)[1:] {
		rest, _, _ = strings.Cut(strings.TrimLeft(rest, `"'`), "\n")
		if !strings.HasPrefix(rest, "/") || len(rest) == 1 {
			// As in "cd ${{ suite }}": any other word may be a path from there.
			d.addWords(strings.ReplaceAll(text, dir, " "), "", dir)
			continue
		}
		if path := d.longestPath(rest); !d.addPath(path) && !within(path, dir) && !d.holdsProgram(path) {
			// A file that appears later is a change too.
			d.names[fileDependency+relative(dir, path)] = true
		}
	}
}

// longestPath returns the path at the start of some text. A name may hold spaces, so it
// takes the longest that exists, and else the first word.
func (d *dependencies) longestPath(text string) (path string) {
	text = shellVariable().ReplaceAllString(text[:min(len(text), 1024)], unknown)
	for end := len(text); end > 0; end = strings.LastIndexAny(text[:end], " \t\"'`;|&<>(),:=") {
		name := strings.NewReplacer(`"`, "", `'`, "", `\ `, " ").Replace(text[:end])
		// What a run chooses by itself may be any file of the suite, related or not.
		if first, _, _ := strings.Cut(name[1:], "/"); strings.Trim(first, unknown) == "" {
			return d.suite.Dir
		}
		if path = filepath.Join(d.suite.Dir, strings.ReplaceAll(name, unknown, "*")); len(d.suite.matches(path)) > 0 {
			break
		}
	}
	return path
}

func (d *dependencies) holdsProgram(path string) bool {
	return slices.ContainsFunc(d.programs, func(program string) bool { return within(path, program) })
}

// addPath adds a file, a folder or a glob, and reports whether it exists.
func (d *dependencies) addPath(path string) bool {
	dir, name := d.suite.Dir, fileDependency+relative(d.suite.Dir, path)
	if d.names[name] {
		return true
	}
	if within(path, dir) || d.holdsProgram(path) {
		return false
	}
	found := d.suite.matches(path)
	if len(found) > 0 {
		d.names[name] = true
		d.follow(found[0])
	}
	return len(found) > 0
}

// follow adds what a script or a proto names.
func (d *dependencies) follow(path string) {
	if d.followed[path] || !isRegular(path) {
		return
	}
	d.followed[path] = true
	ext := filepath.Ext(path)
	isCode := slices.Contains([]string{".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".jq", ".awk", ".proto"}, ext)
	if head, _ := source.Read(path, 2); isCode || strings.HasPrefix(string(head), "#!") {
		text, _ := source.Read(path, 1<<20)
		dirs := []string{d.suite.Dir}
		// A proto's imports start at any folder above it.
		for dir := filepath.Dir(path); dir != d.suite.Dir && len(dirs) < 8; dir = filepath.Dir(dir) {
			if dirs = append(dirs, dir); ext != ".proto" {
				break
			}
		}
		d.addWords(string(text), ext, dirs...)
	}
}

// addWords adds each word of a script that names something in one of dirs, also
// with the extension that an import leaves out.
func (d *dependencies) addWords(script, ext string, dirs ...string) {
	for line := range strings.Lines(shellVariable().ReplaceAllString(script, "*")) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") {
			continue
		}
		imports := ext != "" && (strings.Contains(line, "import") || strings.Contains(line, "require"))
		for _, word := range pathWord().FindAllString(line, -1) {
			// "$dir/data" names data, and "$name" names nothing.
			if word = strings.TrimLeft(strings.TrimPrefix(word, "*/"), "/"); strings.Trim(word, "*./") == "" {
				continue
			}
			for _, dir := range dirs {
				if !d.addPath(filepath.Join(dir, word)) && imports {
					d.addPath(filepath.Join(dir, word+ext))
				}
			}
		}
	}
}
