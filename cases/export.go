package cases

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Format writes cases as a YAML list that Load reads back. Paths are absolute,
// and the values of a matrix are written in where they can be.
func Format(cases []*Case) (text []byte, err error) {
	defer catch(&err)
	if len(cases) == 0 {
		return []byte("[]\n"), nil
	}
	return []byte(codec.BlockYAML(list(cases, (&encoder{}).testCase), 0)), nil
}

// Export returns the text of a suite that has s's sides and settings and these
// cases, to be saved at path: it runs as it stands, and s can include it. The
// format follows path's extension; JSON Lines can hold only the cases.
//
// Unless nil, hide masks secrets as <secret:NAME>. Each is written as
// ${{ env.NAME }}, and one that cannot be is an error.
func (s *Suite) Export(path string, cases []*Case, hide func(string) string) (text []byte, err error) {
	defer catch(&err)
	e := s.encoderFor(path, hide)
	trees := cmp.Or(list(cases, e.testCase), codec.NewArray())
	if source.IsLines(path) {
		for _, tree := range trees.Items {
			text = append(tree.AppendJSON(text), '\n')
		}
		return text, checkText(text)
	}
	e.matrix = nil
	if root := suiteKeys.write(e, s).Add("cases", trees); source.IsJSON(path) {
		text = []byte(root.Indented() + "\n")
	} else {
		text = []byte(codec.BlockYAML(root, 0))
	}
	return text, checkText(text)
}

func checkText(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("a case holds bytes that JSON cannot spell; write to a .yaml file")
	}
	return nil
}

// encoderFor returns an encoder whose paths start from the folder of path.
func (s *Suite) encoderFor(path string, hide func(string) string) *encoder {
	dir := filepath.Dir(must(filepath.Abs(path)))
	e := &encoder{hide: hide, path: func(path string) string { return portable(dir, s.Dir, path) }}
	if dir != s.Dir && s.Dir != "" {
		e.suite = placeholder.Literal(relative(dir, s.Dir))
		e.word = func(word string) string {
			if path := filepath.Join(s.Dir, word); strings.ContainsAny(word, "/.") && !filepath.IsAbs(word) && isRegular(path) {
				return explicit(relative(dir, path))
			}
			return word
		}
	}
	return e
}

// portable writes path from dir if it lies within that folder or the suite's,
// which move together. Anything else, such as /usr/bin/sort, stays absolute.
func portable(dir, suite, path string) string {
	within := func(folder string) bool { return folder != "/" && filepath.IsLocal(relative(folder, path)) }
	if filepath.IsAbs(path) && (within(dir) || within(suite)) {
		return relative(dir, path)
	}
	return path
}

// inlineBytes is the size up to which a saved case holds a file's content, so
// that it still runs when the file has gone.
const inlineBytes = 32 << 10

// Append adds c, a case of s, to the suite or case file at path, under an id
// that is not yet taken. The file's own text, comments and encoding stay as they
// are; a new file also gets s's sides. hide is as for Export.
func Append(path string, s *Suite, c *Case, hide func(string) string) (err error) {
	defer catch(&err)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = must(find(path))
	}
	defer lockFolder(filepath.Dir(path))()
	limit := observe.DefaultLimits().SuiteBytes
	data, err := source.Read(path, limit)
	if errors.Is(err, source.ErrTooLarge) {
		return tooLarge(path, limit)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file := must(source.Decode(path, data))
	var root *node
	var existing []*node
	if source.IsLines(path) {
		for line := range file.Lines() {
			existing = append(existing, must(file.ParseLine(line)))
		}
	} else if root = must(file.Parse(limit)); root != nil {
		existing = items(caseList(root))
	}
	saved := selfContained(c, hide)
	saved.ID = freeName(saved.ID, "-", takenIDs(file, existing))

	text := file.Text
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if root == nil {
		text += string(must(s.Export(path, []*Case{saved}, hide)))
	} else {
		text = insert(file.WithText(text), root, s.encoderFor(path, hide).testCase(saved))
	}
	return atomicfile.Write(path, must(file.Encode(text)))
}

// AppendAll adds the cases and the secrets of s to the YAML suite at path, whose
// own text and comments stay as they are. The ids must not be taken.
func AppendAll(path string, s *Suite) (err error) {
	defer catch(&err)
	defer lockFolder(filepath.Dir(path))()
	limit := observe.DefaultLimits().SuiteBytes
	file := must(source.Decode(path, must(source.Read(path, limit))))
	file = file.WithText(strings.TrimSuffix(file.Text, "\n") + "\n")
	root := must(file.Parse(limit))
	if root == nil || root.Kind != source.Map || root.Flow {
		return file.Errorf(0, 0, "cases cannot be added to this file").Hint("write the suite with a key on each line")
	}
	if trees := list(s.Cases, s.encoderFor(path, nil).testCase); trees != nil {
		file = file.WithText(insert(file, root, trees.Items...))
	}
	for _, name := range s.Secrets {
		file = file.WithText(withSecret(file, must(file.Parse(limit)), name))
	}
	return atomicfile.Write(path, must(file.Encode(file.Text)))
}

// withSecret returns the text of a suite that also declares the secret name.
func withSecret(file *source.File, root *node, name string) string {
	declared, entry := root.Get("secrets"), codec.QuoteYAML(name)
	switch {
	case root.Find("secrets").Key == nil:
		at := file.OffsetOf(root.Find("cases").Key)
		return file.Text[:at] + "secrets: [" + entry + "]\n" + file.Text[at:]
	case slices.ContainsFunc(items(declared), func(n *node) bool { return n.Text == name }):
		return file.Text
	case declared == nil || declared.Kind != source.List || len(declared.Items) == 0:
		fail(file.Errorf(0, 0, "cannot add %s to the secrets", name).Hint("write them as a list, or remove the key if there are none"))
	case declared.Flow:
		entry += ", "
	default:
		entry += "\n" + strings.Repeat(" ", int(declared.Column)-1) + "- "
	}
	at := file.OffsetOf(declared.Items[0])
	return file.Text[:at] + entry + file.Text[at:]
}

// lockFolder keeps other lockstep processes from rewriting a file in dir at the
// same time. Where there are no locks, the rewrite goes ahead without one.
func lockFolder(dir string) (unlock func()) {
	folder, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	for syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	return func() { folder.Close() }
}

// caseList returns the list of cases in a file, which is nil if it has none yet.
func caseList(root *node) *node {
	d := newDecoder(nil)
	if root.Kind != source.List {
		d.mapping(withoutExtensions(root), suiteKeys.names)
		root = root.Get("cases")
	}
	if root != nil {
		d.want(root, source.List, `start each case with "- id: NAME"`)
		for _, n := range root.Items {
			d.want(n, source.Map, "save to a suite or a file of cases")
			d.require(n, "id", "id: sorts-numbers")
		}
	}
	return root
}

func selfContained(c *Case, hide func(string) string) *Case {
	saved := *c
	if hide == nil {
		hide = func(text string) string { return text }
	}
	// The id of a one-off is made of its arguments, in a form that hide misses.
	if args := c.Steps[0].Args; c.ID == slug(args) && args != nil {
		saved.ID = slug([]string{hide(strings.Join(args, " "))})
	}
	saved.Files = slices.Clone(c.Files)
	for i, file := range saved.Files {
		if path, err := placeholder.Text(file.Data.File, nil); err == nil && path != "" {
			if data, err := source.Read(path, inlineBytes); err == nil && hide(string(data)) == string(data) {
				saved.Files[i].Data = literalData(data)
			}
		}
	}
	return &saved
}

// takenIDs holds the ids in file, and those of the nearest suite around it.
func takenIDs(file *source.File, existing []*node) map[string]bool {
	taken := map[string]bool{}
	for _, n := range existing {
		if id := n.Get("id"); id != nil {
			taken[id.Text] = true
		}
	}
	for _, place := range []string{file.Path, file.Dir, filepath.Dir(file.Dir), "."} {
		if suite, err := Load(place); err == nil {
			for _, c := range suite.Cases {
				taken[c.ID] = true
			}
		}
	}
	return taken
}

// freeName returns name, or name with the lowest number that makes it new, and takes it.
func freeName(name, separator string, taken map[string]bool) string {
	free := name
	for n := 2; taken[free]; n++ {
		free = fmt.Sprintf("%s%s%d", name, separator, n)
	}
	taken[free] = true
	return free
}

// insert returns the text of file with more cases. The parser does not say
// where a value ends, so each place that might be right is tried, and the first
// is taken at which the file reads as before with just those cases added.
func insert(file *source.File, root *node, trees ...*Value) string {
	limit := observe.DefaultLimits().SuiteBytes
	count := len(items(caseList(root)))
	asTyped := func(n *node) string { return n.Text }
	for _, text := range insertions(file, root, trees) {
		after, err := file.WithText(text).Parse(limit)
		if err != nil || after == nil {
			continue
		}
		added := after
		if after.Kind == source.Map {
			added = after.Get("cases")
		}
		if added == nil || len(added.Items) != count+len(trees) || !slices.EqualFunc(added.Items[:count], items(caseList(root)), source.Equal) ||
			!slices.EqualFunc(trees, added.Items[count:], func(tree *Value, n *node) bool { return codec.Equal(tree, convert(n, asTyped, typed)) }) {
			continue
		}
		if !slices.ContainsFunc(root.Pairs, func(p source.Pair) bool {
			return p.Key.Text != "cases" && !source.Equal(p.Value, after.Find(p.Key.Text).Value)
		}) {
			return text
		}
	}
	fail(file.Errorf(0, 0, "cannot add the case without changing the rest of the file").Hint("save it to a new .yaml file, and include that"))
	return ""
}

func insertions(file *source.File, root *node, trees []*Value) []string {
	text, cases, named := file.Text, caseList(root), root.Find("cases")
	// The list ends before the key that follows it.
	end := len(text)
	if i := slices.Index(root.Pairs, named); i >= 0 && i+1 < len(root.Pairs) {
		end = file.OffsetOf(root.Pairs[i+1].Key)
	}
	var texts []string
	if cases != nil && cases.Flow || root.Flow {
		_, notJSON := file.ParseJSON()
		entries := make([]string, len(trees))
		for i, tree := range trees {
			if entries[i] = codec.FlowYAML(tree); notJSON == nil {
				entries[i] = tree.JSON()
				must(0, checkText([]byte(entries[i])))
			}
		}
		closer, entry := "]", strings.Join(entries, ", ")
		if cases == nil {
			closer, entry = "}", `"cases": [`+entry+"]"
		} else if len(cases.Items) == 0 && !root.Flow {
			if start := file.OffsetOf(cases); strings.HasPrefix(text[start:], "[]") {
				comment, rest, _ := strings.Cut(text[start+2:], "\n")
				texts = append(texts, strings.TrimRight(text[:start], " ")+comment+"\n"+codec.BlockYAML(codec.NewArray(trees...), int(root.Column)+1)+rest)
			}
		}
		space := " "
		if last := len(items(cases)) - 1; last >= 0 && cases.Items[last].Line > cases.Line {
			space = "\n" + strings.Repeat(" ", min(int(cases.Items[last].Column)-1, 8))
		}
		for at := strings.LastIndex(text[:end], closer); at >= 0 && len(texts) < 12; at = strings.LastIndex(text[:at], closer) {
			head := strings.TrimRight(text[:at], " \t\n")
			texts = append(texts, head+","+space+entry+text[len(head):], head+space+entry+text[len(head):], text[:at]+" , "+entry+text[at:])
		}
		return texts
	}

	indent, lead := int(root.Column)+1, ""
	if cases != nil {
		indent = int(cases.Column) - 1
	} else if named.Key == nil {
		lead = strings.Repeat(" ", int(root.Column)-1) + "cases:\n"
	}
	entry := lead + codec.BlockYAML(codec.NewArray(trees...), indent)
	// Comments and blank lines before the next key belong to that key.
	for at := strings.LastIndexByte(text[:end], '\n') + 1; at > 0 && len(texts) < 50; {
		texts = append(texts, text[:at]+entry+text[at:])
		start := strings.LastIndexByte(text[:at-1], '\n') + 1
		if line := text[start:at]; strings.TrimSpace(line) != "" && line[0] != '#' && line != "...\n" && line != "---\n" {
			break
		}
		at = start
	}
	slices.Reverse(texts)
	return texts
}
