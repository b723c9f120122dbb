package record

import (
	"cmp"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/operand"
	"github.com/lockstep/lockstep/internal/trace"
)

// A mark stands for a placeholder until credentials have been replaced, since that
// step escapes placeholders. No argument, variable or text file holds a NUL.
const (
	cwdMark     = "/\x00cwd\x00"
	homeMark    = "/\x00home\x00"
	projectMark = "/\x00project\x00"
	pathMark    = "/\x00path\x00"
)

// A layout places the paths of one call in a sandbox.
type layout struct {
	*call
	// base becomes the sandbox's working directory. It is Dir, unless the call
	// found files above Dir by itself.
	base  string
	roots []*root
	// respelled maps the relative paths in arguments that leave base to real paths.
	respelled map[string]string
	// renamed maps random names to stable ones.
	renamed map[string]string
	// tempHoldsInput is set if the call found an input by way of TMPDIR.
	tempHoldsInput bool
}

// A root is a file or folder of the recording machine that has a place in the sandbox.
type root struct {
	real string
	// spellings are the texts that mean it. place is a key of "files".
	spellings []string
	place     string
}

var (
	absolutePath = match.Lazy(`(?:^-\w|^|[^\w./~$}-]|file://)(/[\w.+@%~-][\w./+@%~-]*)`)
	// randomName matches the names that mktemp and Python's tempfile choose.
	randomName = match.Lazy(`\btmp(\.[A-Za-z0-9]{10}|[a-z0-9_]{8})\b`)
)

// absolutePaths returns the paths in a text, as far as one can tell where they end.
func absolutePaths(text string) (paths []string) {
	if !strings.Contains(text, "/") {
		return nil
	}
	for _, found := range absolutePath().FindAllStringSubmatch(text, 1000) {
		paths = append(paths, filepath.Clean(found[1]))
	}
	return paths
}

func newLayout(c *call) *layout {
	l := &layout{call: c, base: c.Dir, respelled: map[string]string{}, renamed: map[string]string{}}
	l.findBase()
	if base := l.addRoot(l.base, "."); l.base == "/" || l.isSystem(l.base) {
		base.spellings = nil
	} else if pwd := l.getenv("PWD"); l.base == l.Dir && pwd != l.Dir && filepath.IsAbs(pwd) && l.realPath(pwd) == l.Dir {
		base.spellings = append(base.spellings, pwd)
	}
	if l.Home != "" && l.Home != l.base && l.Home != "/" && !l.isSystem(l.Home) {
		home := l.addRoot(l.Home, "~")
		if spelled := filepath.Clean(l.getenv("HOME")); spelled != l.Home && filepath.IsAbs(spelled) {
			home.spellings = append(home.spellings, spelled)
		}
	}
	l.placeMentioned()
	for _, e := range l.Entries {
		if e.Use&trace.Write != 0 && l.rootOf(e.Path) == nil && !l.isOwnTemp(e) && (e.Exists || !e.Gone) {
			l.wroteOutside(e.Path)
		}
	}
	return l
}

// realPath resolves the links in a path whose files may have gone since the call.
func (c *call) realPath(spelled string) string {
	at := "/"
	for _, name := range strings.Split(spelled, "/") {
		at = filepath.Join(at, name)
		if e := c.byPath[at]; e != nil && e.Mode&fs.ModeSymlink != 0 && !strings.HasSuffix(spelled, "/"+name) {
			at = resolve(filepath.Dir(at), e.Content)
		} else if real, err := filepath.EvalSymlinks(at); e == nil && err == nil {
			at = real
		}
	}
	return at
}

// findBase deals with the paths above the working directory. One that an argument
// names gets another spelling. For one that the call found by itself, such as
// ../.git, the case must start in a folder below the sandbox's working directory.
func (l *layout) findBase() {
	var prefixes []string
	for _, arg := range l.Args {
		for _, word := range operand.Words(arg) {
			real := l.realPath(resolve(l.Dir, word))
			if e := l.byPath[real]; !filepath.IsAbs(word) && !filepath.IsLocal(word) && e != nil && e.Use != 0 && !within(l.Dir, real) {
				l.respelled[word], prefixes = real, append(prefixes, path.Dir(word)+"/")
			}
		}
	}
	for _, e := range l.Entries {
		if within(e.Path, l.Dir) || e.Use == 0 || !e.Exists && e.Use&trace.Write == 0 {
			continue
		}
		above := commonFolder(l.Dir, e.Path)
		first, _, nested := strings.Cut(strings.TrimPrefix(e.Path, above+"/"), "/")
		named := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(e.Spelled, prefix) })
		byDots := strings.Contains("/"+e.Spelled+"/", "/../") && !named && (!e.Mode.IsDir() || e.Use&trace.List != 0 || slices.Contains(l.Args, e.Spelled))
		bySearch := e.Use&trace.Read != 0 && e.Loaded && (!nested || first[0] == '.') && !l.isNamed(e.Path) &&
			above != l.Home && !within(l.program.home(), above) && !within(e.Path, l.Home) == !within(l.Dir, l.Home) &&
			!slices.ContainsFunc(l.changedEnv(), func(pair string) bool { return strings.Contains(pair, e.Path) })
		if (byDots || bySearch && above != "/" && !slices.Contains(l.Temp, above)) && !l.isSystem(above) && len(above) < len(l.base) {
			l.base = above
		}
	}
	for word, real := range l.respelled {
		if within(real, l.base) {
			delete(l.respelled, word)
		}
	}
}

func commonFolder(a, b string) string {
	for !within(b, a) {
		a = filepath.Dir(a)
	}
	return a
}

func (l *layout) addRoot(real, place string) *root {
	l.roots = append(l.roots, &root{real: real, spellings: []string{real}, place: place})
	return l.roots[len(l.roots)-1]
}

// rootOf returns the innermost root that holds a path, or nil.
func (l *layout) rootOf(path string) (best *root) {
	for _, r := range l.roots {
		if within(path, r.real) && (best == nil || len(r.real) > len(best.real)) {
			best = r
		}
	}
	// A call in "/" or in /tmp does not own all that lies below.
	if best != nil && (best.spellings == nil || slices.Contains(l.Temp, best.real) && path != best.real) {
		if e := l.byPath[path]; e == nil || e.Spelled == "" && !l.reachedFromDir(path) {
			return nil
		}
	}
	return best
}

// reachedFromDir reports whether the call used a relative path for a folder that holds path.
func (l *layout) reachedFromDir(path string) bool {
	e := l.byPath[filepath.Dir(path)]
	return e != nil && e.Spelled != "" && e.Use&trace.List != 0
}

// placeMentioned gives a place to the project's folder and to temp folders, as far
// as the call's inputs name them. What the call finds there without being told is
// part of the installed program, or its own temp file.
func (l *layout) placeMentioned() {
	type group struct{ top, folder, spelled string }
	var groups []*group
	mention := func(spelled string, anywhere bool) {
		real := l.realPath(spelled)
		top, holder := l.tempEntry(real), l.rootOf(real)
		inProject := within(real, l.Root) && l.Root != "/" && !slices.Contains(l.Temp, l.Root) && len(l.Root) >= len(top)
		switch {
		case l.isSystem(real), holder != nil && (!inProject || len(holder.real) >= len(l.Root)):
			return
		case inProject:
			top = l.Root
		case top == "" && anywhere:
			top = filepath.Dir(real)
		case top == "" || l.byPath[top] == nil || !l.byPath[top].Exists && !l.usedBelow(top):
			return
		}
		folder := real
		if e := l.byPath[real]; real != top && (e == nil || !e.Mode.IsDir()) {
			folder = filepath.Dir(real)
		}
		i := slices.IndexFunc(groups, func(g *group) bool { return g.top == top })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{top: top, folder: folder})
		}
		if groups[i].folder = commonFolder(groups[i].folder, folder); inProject {
			groups[i].folder = top
		}
		if spelled != real {
			groups[i].spelled = spelled
		}
	}
	for _, text := range l.texts() {
		for _, word := range operand.Words(text) {
			if real := l.respelled[word]; real != "" {
				mention(real, true)
			} else if filepath.IsAbs(word) && l.byPath[filepath.Clean(word)] != nil {
				mention(filepath.Clean(word), false)
			}
		}
		for _, spelled := range absolutePaths(text) {
			mention(spelled, false)
		}
	}
	for _, e := range l.Entries {
		switch {
		case e.Mode&fs.ModeSymlink != 0 && e.Use != 0 && l.rootOf(e.Path) != nil:
			mention(resolve(filepath.Dir(e.Path), e.Content), true)
		case e.Loaded && e.Use&trace.Execute != 0 && strings.Contains(l.getenv("PATH"), filepath.Dir(e.Path)) && !within(e.Path, l.program.home()):
			mention(e.Path, true)
		case e.Loaded && within(e.Path, l.Tmp) && !slices.Contains(l.Temp, l.Tmp) && !l.isNamed(e.Path):
			l.tempHoldsInput = true
			mention(l.Tmp, true)
		}
	}
	for _, g := range groups {
		name, extension := "tmp", ""
		if e := l.byPath[g.folder]; g.top == l.Root {
			name = "project"
		} else if g.folder == g.top && (e == nil || !e.Mode.IsDir()) {
			extension = knownExtension().FindString(g.top)
		}
		r := l.addRoot(g.folder, l.freePlace(name, extension))
		// The same folder may have been named through a link, as /tmp is on macOS.
		if rest := strings.TrimPrefix(l.realPath(g.spelled), g.folder); g.spelled != "" && strings.HasSuffix(g.spelled, rest) {
			r.spellings = append(r.spellings, strings.TrimSuffix(g.spelled, rest))
		}
	}
}

// knownExtension matches the end of a name that is too short to be random.
var knownExtension = match.Lazy(`(\.[a-z][a-z0-9]{0,4})+$`)

// texts returns all that could tell the call a path.
func (l *layout) texts() []string {
	texts := slices.Clone(l.Args)
	for _, pair := range l.changedEnv() {
		if name, value, _ := strings.Cut(pair, "="); isOrdinary(name) {
			texts = append(texts, value)
		}
	}
	// Content can name only a path that the call used, and most calls use none outside.
	if slices.ContainsFunc(l.Entries, func(e *entry) bool { return l.rootOf(e.Path) == nil }) {
		texts = append(texts, l.Stdin)
		for _, e := range l.Entries {
			if e.Loaded && isText(e.Content) {
				texts = append(texts, e.Content)
			}
		}
	}
	return texts
}

func (l *layout) usedBelow(folder string) bool {
	return slices.ContainsFunc(l.Entries, func(e *entry) bool { return e.Use != 0 && within(e.Path, folder) })
}

func (l *layout) freePlace(name, extension string) string {
	for n := 1; ; n++ {
		place := name + extension
		if n > 1 {
			place = name + "-" + strconv.Itoa(n) + extension
		}
		if !slices.ContainsFunc(l.roots, func(r *root) bool { return r.place == place }) &&
			!slices.ContainsFunc(l.Entries, func(e *entry) bool { return within(e.Path, filepath.Join(l.base, place)) }) {
			return place
		}
	}
}

// isOwnTemp reports whether a written path is a temp file that the call chose itself.
func (l *layout) isOwnTemp(e *entry) bool {
	for path := e.Path; l.tempEntry(path) != "" || path != l.Tmp && within(path, l.Tmp); path = filepath.Dir(path) {
		made, inTemp := l.byPath[path], filepath.Dir(path) == l.Tmp || slices.Contains(l.Temp, filepath.Dir(path))
		if inTemp && made != nil && !made.Exists && (made.Gone || made.Use&trace.Create != 0) {
			return true
		}
	}
	return false
}

// place returns the key of "files" for a path, or "" if it has no place.
func (l *layout) place(real string) string {
	r := l.rootOf(real)
	if r == nil {
		return ""
	}
	place := l.stableNames(path.Join(r.place, strings.TrimPrefix(real, r.real)))
	if r.place != "~" && strings.HasPrefix(place+"/", "~/") {
		return "./" + place
	}
	return place
}

// stableNames replaces the random names of the files that the call used.
func (l *layout) stableNames(text string) string {
	if !strings.Contains(text, "tmp") {
		return text
	}
	return randomName().ReplaceAllStringFunc(text, func(name string) string {
		used := within(l.Dir, l.base+"/"+name) || slices.ContainsFunc(l.Entries, func(e *entry) bool { return strings.Contains(e.Path, "/"+name) })
		if l.renamed[name] == "" && used {
			l.renamed[name] = "tmp." + strconv.Itoa(len(l.renamed)+1)
		}
		return cmp.Or(l.renamed[name], name)
	})
}

// argument returns an argument with its paths marked.
func (l *layout) argument(arg string) string {
	for _, word := range operand.Words(arg) {
		place := l.Descriptors[word]
		if real := l.respelled[word]; real != "" {
			if place = l.place(real); l.base != l.Dir || strings.HasPrefix(place, "~") {
				place = l.mark(real)
			} else if place != "" && strings.HasSuffix(word, "/") {
				place += "/"
			}
		}
		if place != "" {
			return strings.TrimSuffix(arg, word) + place
		}
	}
	return l.mark(arg)
}

// mark replaces each absolute path in text that has a place in the sandbox.
func (l *layout) mark(text string) string {
	var out strings.Builder
	done := 0
	for at := 0; at < len(text); at++ {
		if text[at] != '/' || at > 0 && inName(text[at-1]) && !(at == 2 && text[0] == '-') {
			continue
		}
		var best *root
		length := 0
		for _, r := range l.roots {
			for _, spelling := range r.spellings {
				if rest, found := strings.CutPrefix(text[at:], spelling); found && len(spelling) > length && (rest == "" || !inName(rest[0]) || rest == ".") {
					best, length = r, len(spelling)
				}
			}
		}
		if best == nil {
			continue
		}
		marked := cwdMark + "/" + best.place
		if best.place == "." {
			marked = cwdMark
		} else if best.place == "~" {
			marked = homeMark
		}
		out.WriteString(text[done:at] + marked)
		done = at + length
		at = done - 1
	}
	return l.stableNames(out.String() + text[done:])
}

func inName(b byte) bool {
	return b >= 0x80 || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' || strings.IndexByte("._-$", b) >= 0
}

// A placedFile is an entry with its place, and with marks in its content or target.
type placedFile struct {
	place, content string
	mode           fs.FileMode
	// binary content has no marks.
	binary bool
}

// files returns what the sandbox must hold, sorted by place. Outputs are the files
// that the call wrote without a look at them.
func (l *layout) files(withOutputs bool) (files []placedFile) {
	folders := []string{l.Dir}
	for _, r := range l.roots {
		if e := l.byPath[r.real]; e == nil && r.real == l.Root {
			folders = append(folders, r.real)
		}
	}
	for _, folder := range folders {
		if l.byPath[folder] == nil {
			files = append(files, placedFile{place: l.place(folder), mode: fs.ModeDir | 0o755})
		}
	}
	for _, e := range l.Entries {
		file := placedFile{place: l.place(e.Path), mode: e.Mode}
		switch {
		case !e.Exists || file.place == "", !withOutputs && e.Use&trace.Output != 0 && !e.Observed && e.Mode.IsRegular():
			continue
		case e.Mode&fs.ModeSymlink != 0:
			file.content = l.linkTarget(e)
		case e.Mode.IsDir():
		case !e.Mode.IsRegular():
			continue
		case e.Loaded:
			file.content, file.binary = l.content(e.Content)
		case e.Use != 0 && e.Size <= l.MaxFile:
			// The call saw only the size.
			file.content = l.intern([]byte(strings.Repeat(".", int(e.Size))))
		}
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b placedFile) int { return strings.Compare(a.place+"/", b.place+"/") })
	// A folder needs no entry if it holds one.
	var kept []placedFile
	for i, file := range files {
		implied := file.mode&^0o077 == fs.ModeDir|0o700 && i+1 < len(files) && strings.HasPrefix(files[i+1].place, file.place+"/")
		if !implied && file.place != "" && file.place != "." && file.place != "~" {
			kept = append(kept, file)
		}
	}
	return kept
}

func (l *layout) content(content string) (marked string, binary bool) {
	if !isText(content) {
		return content, true
	}
	return l.mark(content), false
}

func (l *layout) linkTarget(e *entry) string {
	target := resolve(filepath.Dir(e.Path), e.Content)
	if !filepath.IsAbs(e.Content) && (l.rootOf(target) == l.rootOf(e.Path) || e.Use == 0) {
		return l.stableNames(e.Content)
	}
	return l.mark(target)
}

// readable returns a text for people, in which no path is random.
func (l *layout) readable(text string) string {
	return strings.NewReplacer(cwdMark, ".", homeMark, "~").Replace(l.mark(text))
}
