package explore

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// input is a value for each part of a seed. Values are shared between inputs, and
// never changed in place.
type input struct {
	seed   *seed
	values []*codec.Value
	// choices holds the statistics of each choice that was made to invent it.
	choices []*choiceStats
}

type digest [16]byte

func (in *input) with(part int, v *codec.Value) *input {
	changed := &input{seed: in.seed, values: slices.Clone(in.values), choices: slices.Clip(in.choices)}
	changed.values[part] = v
	return changed
}

// has reports whether the case is given a part's value.
func (in *input) has(i int) bool {
	part := in.seed.parts[i]
	return part.shape != shapePresence && (part.owner < 0 || in.values[part.owner] == present)
}

func (in *input) noteResult(useful bool) {
	for _, choice := range in.choices {
		choice.note(useful)
	}
}

// encoded returns a part's value as text that no other value has.
func (in *input) encoded(part int) string {
	if in.seed.parts[part].shape == shapeBytes {
		return in.values[part].Text
	}
	return in.values[part].JSON()
}

func (in *input) digest() digest {
	h := sha256.New()
	h.Write([]byte(in.seed.c.ID))
	for i := range in.values {
		text := in.encoded(i)
		fmt.Fprintf(h, "\x00%d\x00%s", len(text), text)
	}
	return digest(h.Sum(nil))
}

func (in *input) size() (n int) {
	for i := range in.values {
		n += len(in.encoded(i))
	}
	return n
}

// valid reports whether a suite can hold a part's value, and a program can be given
// it. A variation may drop a placeholder, but not add one.
func (in *input) valid(part int) bool {
	sh, original := in.seed.parts[part].shape, in.seed.original.encoded(part)
	// A suite reads a body of null as no body.
	ok := len(in.encoded(part)) <= 2*largestInput && in.values[part].Kind != codec.Null
	for node := range nodes(in.values[part]) {
		texts := []string{node.Text}
		for i, member := range node.Members {
			texts = append(texts, member.Key)
			ok = ok && (sh == shapeFields || !slices.ContainsFunc(node.Members[:i], func(m codec.Member) bool { return m.Key == member.Key }))
		}
		for _, text := range texts {
			names := placeholder.Names(text)
			ok = ok && placeholder.Check(text) == nil &&
				!slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(placeholder.Names(original), name) }) &&
				(utf8.ValidString(text) || sh == shapeBytes && len(names) == 0) &&
				(sh != shapeWords || len(text) < 100_000 && !strings.Contains(text, "\x00"))
		}
	}
	return ok
}

// toCase returns the seed's case with this input, and without the expectations
// that were written for another. A timeout of 0 keeps the seed's own.
func (in *input) toCase(id string, timeout time.Duration) *cases.Case {
	c := *in.seed.c
	c.ID, c.Position, c.Notes, c.OnFail, c.Repeat = id, cases.Position{}, "", "", 0
	c.Family, c.Severity, c.FailureIDs = "functional", "medium", nil
	c.Steps, c.Files = slices.Clone(c.Steps), slices.Clone(c.Files)
	for i := range c.Steps {
		step := &c.Steps[i]
		step.Recorded = nil // A varied input may end otherwise.
		// With eventually, the expectation says what to wait for, so it stays.
		if step.Eventually == 0 {
			step.Expect = nil
		}
		if timeout > 0 {
			c.Timeout, step.Timeout, step.Eventually = timeout, min(step.Timeout, timeout), min(step.Eventually, timeout)
		}
	}
	for i, part := range in.seed.parts {
		// Arguments are always written out, so that a reader sees what a matrix gave.
		if in.values[i] != in.seed.original.values[i] || part.shape == shapeWords {
			part.set(&c, in.values[i])
		}
	}
	if last := c.Steps[len(c.Steps)-1]; last.Eventually == 0 || last.ID == "" {
		c.Expect = nil
	}
	c.Steps = slices.DeleteFunc(c.Steps, func(step cases.Step) bool { return step.ID == "" })
	c.Files = slices.DeleteFunc(c.Files, func(file cases.File) bool { return file.Path == "" })
	if len(c.Files) == 0 {
		c.Files = nil
	}
	return &c
}

// describe returns a line for each input that a reader needs.
// It masks before it cuts or quotes, so that the mask sees a secret whole.
func (in *input) describe(mask func(string) string) (lines []string) {
	const most = 160
	for i, part := range in.seed.parts {
		text := in.encoded(i)
		if !in.has(i) || text == "[]" && part.shape == shapeWords || text == "" && strings.HasSuffix(part.name, "stdin") {
			continue
		}
		if part.fixture && in.values[i] == in.seed.original.values[i] {
			continue
		}
		text = mask(text)
		suffix := ""
		if len(text) > most {
			text, suffix = text[:most], fmt.Sprintf("… (%d bytes)", len(text))
		}
		if part.shape == shapeBytes {
			text = strconv.Quote(text)
		}
		lines = append(lines, mask(part.name)+": "+visible(strings.ToValidUTF8(text, ""))+suffix)
	}
	return lines
}

// visible escapes what JSON leaves as it is, but a terminal does not show.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

// arguments returns the arguments of all the steps that the input has.
func (in *input) arguments() (words []string) {
	for i, v := range in.values {
		if in.has(i) && in.seed.parts[i].shape == shapeWords {
			words = append(words, wordsOf(v)...)
		}
	}
	return words
}

const (
	// largestInput is the size above which a file or stdin is left as it is.
	largestInput = 256 << 10
	// mostFixtureFiles is how many files of a case's fixtures are varied.
	mostFixtureFiles = 16
)

// shape is the type of a part's value, which decides how it is varied and shrunk.
type shape uint8

const (
	shapeWords  shape = iota // an array of strings: arguments
	shapeBytes               // a string of any bytes: stdin, a file, a raw body
	shapeFields              // an object of strings: a query or a form
	shapeJSON
	shapePresence // whether a step or a file is there; only shrinking changes it
)

var present, absent = codec.NewBool(true), codec.NewBool(false)

// part is a part of a case that may be varied. Its strings are written as in a suite,
// with placeholders.
type part struct {
	name  string
	shape shape
	// step is the index of the step that has it, and 0 for a file.
	step int
	// owner is the index of the presence part of the step or file that has it, or -1.
	owner int
	// fixture is set for a file that the case has through a fixture folder.
	fixture bool
	// set puts a value in a copy of the case that has its own Steps and Files.
	set func(c *cases.Case, v *codec.Value)
}

func (sd *seed) add(name string, sh shape, v *codec.Value, set func(*cases.Case, *codec.Value)) {
	sd.parts = append(sd.parts, part{name: name, shape: sh, owner: -1, set: set})
	sd.original.values = append(sd.original.values, v)
}

func (sd *seed) findParts(suite *cases.Suite) {
	for i := range sd.c.Steps {
		prefix := ""
		if len(sd.c.Steps) > 1 {
			prefix = "step " + sd.c.Steps[i].ID + " "
		}
		first := len(sd.parts)
		for _, payload := range sd.c.Steps[i].Payloads() {
			sd.addPayload(i, prefix, payload)
		}
		// Without the step that captures an id, a cleanup would leave things behind.
		if len(sd.c.Steps) > 1 && len(sd.c.Steps[i].Capture) == 0 {
			sd.makeOptional(first, func(c *cases.Case) { c.Steps[i].ID = "" })
		}
	}
	sd.findFiles(suite)
}

// makeOptional lets shrinking remove the step or file that has the parts from first
// on. blank only marks it for removal, so that indexes stay valid until toCase has set
// every part.
func (sd *seed) makeOptional(first int, blank func(*cases.Case)) {
	for n := first; n < len(sd.parts); n++ {
		sd.parts[n].owner = len(sd.parts)
	}
	sd.add("", shapePresence, present, func(c *cases.Case, _ *codec.Value) { blank(c) })
}

// addPayload adds a payload of a step. The table of step kinds in cases lists
// them, so explore needs to know no kind.
func (sd *seed) addPayload(step int, prefix string, p cases.Payload) {
	add := func(sh shape, v *codec.Value, fill func(*cases.Payload, *codec.Value)) {
		sd.add(prefix+p.Name, sh, v, func(c *cases.Case, v *codec.Value) {
			varied := p
			fill(&varied, v)
			varied.Put(&c.Steps[step])
		})
		sd.parts[len(sd.parts)-1].step = step
	}
	switch {
	case p.JSON != nil:
		add(shapeJSON, sd.bindJSON(p.JSON), func(p *cases.Payload, v *codec.Value) { p.JSON = v })
	case p.Fields != nil:
		add(shapeFields, sd.fieldsValue(p.Fields), func(p *cases.Payload, v *codec.Value) { p.Fields = fieldsOf(v) })
	case p.Data == nil:
		add(shapeWords, wordsValue(sd.bindArgs(p.Args)), func(p *cases.Payload, v *codec.Value) { p.Args = wordsOf(v) })
	default:
		if text, ok := sd.read(*p.Data); ok {
			add(shapeBytes, codec.NewString(text), func(p *cases.Payload, v *codec.Value) { p.Data = new(dataOf(v.Text)) })
		}
	}
}

func (sd *seed) findFiles(suite *cases.Suite) {
	for n, file := range sd.c.Files {
		text, ok := sd.read(file.Data)
		isLinked := slices.ContainsFunc(sd.c.Files, func(other cases.File) bool { return other.HardLink == file.Path })
		if ok && file.Link+file.HardLink == "" && !isLinked && !strings.HasSuffix(file.Path, "/") && !sd.isCode(suite, file, text) {
			sd.add(file.Path, shapeBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) { c.Files[n].Data = dataOf(v.Text) })
			sd.makeOptional(len(sd.parts)-1, func(c *cases.Case) { c.Files[n].Path = "" })
		}
	}
	room := mostFixtureFiles
	seen := map[string]bool{}
	for _, file := range sd.c.Files {
		seen[path.Clean(file.Path)] = true
	}
	// A later fixture overrides an earlier one. A fixture that cannot be read has already
	// given the seed the verdict error.
	for _, dir := range slices.Backward(sd.c.Fixtures) {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || room == 0 {
				return fs.SkipAll
			}
			info, err := entry.Info()
			if err != nil || !info.Mode().IsRegular() || seen[name] || strings.HasPrefix(name, "~/") {
				return nil
			}
			seen[name] = true
			file := cases.File{Path: placeholder.Literal(name)}
			if mode := uint32(info.Mode().Perm()) &^ 0o022; mode != 0o644 {
				file.Mode = &mode
			}
			if text, ok := sd.read(cases.Data{File: placeholder.Literal(path.Join(dir, name))}); ok && !sd.isCode(suite, file, text) {
				room--
				sd.add(name, shapeBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) {
					varied := file
					varied.Data = dataOf(v.Text)
					c.Files = append(c.Files, varied)
				})
				sd.parts[len(sd.parts)-1].fixture = true
			}
			return nil
		})
	}
}

// isCode reports whether a file may be a script, which must not be varied. Any file
// that a prepare, setup, cleanup or observe script names counts, since those run unconfined.
func (sd *seed) isCode(suite *cases.Suite, file cases.File, text string) bool {
	if _, isScript := shell.Shebang(text); isScript || file.Mode != nil && *file.Mode&0o111 != 0 || path.Ext(file.Path) == ".sh" {
		return true
	}
	scripts := []string{sd.c.Prepare, sd.c.Setup, sd.c.Cleanup, suite.Oracle.Setup, suite.Oracle.Cleanup, suite.Candidate.Setup, suite.Candidate.Cleanup}
	for _, probe := range slices.Concat(sd.c.Observe, suite.Oracle.Observe, suite.Candidate.Observe) {
		scripts = append(scripts, probe.Value)
	}
	return strings.Contains(strings.Join(scripts, "\n"), path.Base(file.Path))
}

// matrix gives the placeholders whose values are known before a case runs.
func (sd *seed) matrix(name string) (*codec.Value, bool) {
	for _, binding := range sd.c.Matrix {
		if binding.Name == name {
			return binding.Value, true
		}
	}
	return nil, false
}

// bind expands a string whose placeholders are all of the matrix, so that their
// values can be varied too.
func (sd *seed) bind(text string) string {
	if expanded, err := placeholder.Text(text, sd.matrix); err == nil {
		return placeholder.Literal(expanded)
	}
	return text
}

func (sd *seed) bindArgs(args []string) (bound []string) {
	for _, arg := range args {
		expanded, err := placeholder.Args([]string{arg}, sd.matrix)
		if err != nil {
			bound = append(bound, arg)
			continue
		}
		for _, word := range expanded {
			bound = append(bound, placeholder.Literal(word))
		}
	}
	return bound
}

func (sd *seed) bindJSON(v *codec.Value) *codec.Value {
	if expanded, err := placeholder.JSON(v, sd.matrix); err == nil && !placeholder.Has(expanded.JSON()) {
		return expanded
	}
	return v
}

func (sd *seed) read(data cases.Data) (text string, ok bool) {
	if data.File == "" && data.Bytes == nil {
		return sd.bind(data.Text), len(data.Text) <= largestInput
	}
	r, err := data.Open(sd.matrix)
	if err != nil {
		return "", false
	}
	defer r.Close()
	content, err := io.ReadAll(io.LimitReader(r, largestInput+1))
	return placeholder.Literal(string(content)), err == nil && len(content) <= largestInput
}

// dataOf returns valid UTF-8 as text, and anything else as bytes.
func dataOf(text string) cases.Data {
	if utf8.ValidString(text) {
		return cases.Data{Text: text}
	}
	// input.valid has checked that such text holds no placeholder.
	literal, _ := placeholder.Text(text, func(string) (*codec.Value, bool) { return nil, false })
	return cases.Data{Bytes: []byte(literal)}
}

func wordsValue(words []string) *codec.Value {
	v := codec.NewArray()
	for _, word := range words {
		v.Items = append(v.Items, codec.NewString(word))
	}
	return v
}

func wordsOf(v *codec.Value) (words []string) {
	for _, item := range v.Items {
		words = append(words, item.Text)
	}
	return words
}

func (sd *seed) fieldsValue(fields []cases.Field) *codec.Value {
	v := codec.NewObject()
	for _, field := range fields {
		v.Add(field.Name, codec.NewString(sd.bind(field.Value)))
	}
	return v
}

// fieldsOf puts the values of one name together, as a suite writes them.
func fieldsOf(v *codec.Value) (fields []cases.Field) {
	for _, member := range v.Members {
		at := len(fields)
		for i, field := range fields {
			if field.Name == member.Key {
				at = i + 1
			}
		}
		fields = slices.Insert(fields, at, cases.Field{Name: member.Key, Value: member.Value.Text})
	}
	return fields
}
