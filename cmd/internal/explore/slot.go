package explore

import (
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

const (
	// largestInput is the size above which a file or stdin is left as it is.
	largestInput = 256 << 10
	// mostFixtureFiles is how many files of a case's fixtures are varied.
	mostFixtureFiles = 16
)

// form is the shape of a slot's value, which decides how it is varied and shrunk.
type form uint8

const (
	formWords  form = iota // an array of strings: arguments
	formBytes              // a string of any bytes: stdin, a file, a raw body
	formFields             // an object of strings: a query or a form
	formJSON
	formPresence // whether a step or a file is there; only shrinking changes it
)

var present, absent = codec.NewBool(true), codec.NewBool(false)

// slot is one input of a case that may be varied. Its strings are written as in
// a suite, with placeholders.
type slot struct {
	name string
	form form
	// step is the index of the step that has it, and 0 for a file.
	step int
	// owner is the presence slot of the step or file that has it, or -1.
	owner int
	// fixture is set for a file that the case has through a fixture folder.
	fixture bool
	// set puts a value in a copy of the case that has its own Steps and Files.
	set func(c *cases.Case, v *codec.Value)
}

func (sd *seed) add(name string, f form, v *codec.Value, set func(*cases.Case, *codec.Value)) {
	sd.slots = append(sd.slots, slot{name: name, form: f, owner: -1, set: set})
	sd.original.values = append(sd.original.values, v)
}

func (sd *seed) findSlots(suite *cases.Suite) {
	for i := range sd.c.Steps {
		prefix := ""
		if len(sd.c.Steps) > 1 {
			prefix = "step " + sd.c.Steps[i].ID + " "
		}
		first := len(sd.slots)
		sd.findInStep(i, prefix)
		for n := first; n < len(sd.slots); n++ {
			sd.slots[n].step = i
		}
		// Without the step that captures an id, a cleanup would leave things behind.
		if len(sd.c.Steps) > 1 && len(sd.c.Steps[i].Capture) == 0 {
			sd.makeOptional(first, func(c *cases.Case) { c.Steps[i].ID = "" })
		}
	}
	sd.findFiles(suite)
}

// makeOptional lets shrinking remove what the slots from first on belong to.
// blank marks it, so that the places of the others hold until all are set.
func (sd *seed) makeOptional(first int, blank func(*cases.Case)) {
	for n := first; n < len(sd.slots); n++ {
		sd.slots[n].owner = len(sd.slots)
	}
	sd.add("", formPresence, present, func(c *cases.Case, _ *codec.Value) { blank(c) })
}

func (sd *seed) findInStep(i int, prefix string) {
	step := &sd.c.Steps[i]
	switch {
	case step.Request != nil:
		sd.findInRequest(i, prefix)
	case step.RPC != nil:
		for n, message := range step.RPC.Messages {
			sd.add(prefix+"message", formJSON, sd.bindJSON(message), func(c *cases.Case, v *codec.Value) {
				rpc := *c.Steps[i].RPC
				rpc.Messages = slices.Clone(rpc.Messages)
				rpc.Messages[n], c.Steps[i].RPC = v, &rpc
			})
		}
	case step.Send != nil:
		if step.Send.Params != nil {
			sd.add(prefix+"params", formJSON, sd.bindJSON(step.Send.Params), func(c *cases.Case, v *codec.Value) {
				send := *step.Send
				send.Params, c.Steps[i].Send = v, &send
			})
		}
	case step.Input != nil:
		sd.add(prefix+"input", formJSON, sd.bindJSON(step.Input), func(c *cases.Case, v *codec.Value) { c.Steps[i].Input = v })
	default:
		if step.Shell == "" {
			sd.add(prefix+"args", formWords, wordsValue(sd.bindArgs(step.Args)), func(c *cases.Case, v *codec.Value) { c.Steps[i].Args = wordsOf(v) })
		}
		if text, ok := sd.read(step.Stdin); ok {
			sd.add(prefix+"stdin", formBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) { c.Steps[i].Stdin = dataOf(v.Text) })
		}
	}
}

func (sd *seed) findInRequest(i int, prefix string) {
	r := sd.c.Steps[i].Request
	own := func(c *cases.Case) *cases.Request {
		c.Steps[i].Request = new(*c.Steps[i].Request)
		return c.Steps[i].Request
	}
	if target, inline := splitQuery(r.Path); len(inline)+len(r.Query) > 0 {
		sd.add(prefix+"query", formFields, sd.fieldsValue(slices.Concat(inline, r.Query)), func(c *cases.Case, v *codec.Value) {
			r := own(c)
			r.Path, r.Query = target, fieldsOf(v)
		})
	}
	if len(r.Form) > 0 {
		sd.add(prefix+"form", formFields, sd.fieldsValue(r.Form), func(c *cases.Case, v *codec.Value) { own(c).Form = fieldsOf(v) })
	}
	if r.JSON != nil {
		sd.add(prefix+"json", formJSON, sd.bindJSON(r.JSON), func(c *cases.Case, v *codec.Value) { own(c).JSON = v })
	}
	if r.Body != nil {
		if text, ok := sd.read(*r.Body); ok {
			sd.add(prefix+"body", formBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) { own(c).Body = new(dataOf(v.Text)) })
		}
	}
	for n, part := range r.Multipart {
		if text, ok := sd.read(part.Data); ok {
			sd.add(prefix+"part "+part.Name, formBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) {
				r := own(c)
				r.Multipart = slices.Clone(r.Multipart)
				r.Multipart[n].Data = dataOf(v.Text)
			})
		}
	}
}

// splitQuery takes the query out of a path, unless it cannot be written as fields.
func splitQuery(target string) (string, []cases.Field) {
	bare, query, _ := strings.Cut(target, "?")
	var fields []cases.Field
	for pair := range strings.SplitSeq(query, "&") {
		name, value, paired := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || !utf8.ValidString(name+value) {
			return target, nil
		}
		fields = append(fields, cases.Field{Name: name, Value: value})
	}
	return bare, fields
}

func (sd *seed) findFiles(suite *cases.Suite) {
	for n, file := range sd.c.Files {
		text, ok := sd.read(file.Data)
		if ok && file.Link == "" && !strings.HasSuffix(file.Path, "/") && !sd.isCode(suite, file, text) {
			sd.add(file.Path, formBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) { c.Files[n].Data = dataOf(v.Text) })
			sd.makeOptional(len(sd.slots)-1, func(c *cases.Case) { c.Files[n].Path = "" })
		}
	}
	room := mostFixtureFiles
	seen := map[string]bool{}
	for _, file := range sd.c.Files {
		seen[path.Clean(file.Path)] = true
	}
	// Later fixtures are laid over earlier ones. One that cannot be read has
	// already made the seed an error.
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
				sd.add(name, formBytes, codec.NewString(text), func(c *cases.Case, v *codec.Value) {
					varied := file
					varied.Data = dataOf(v.Text)
					c.Files = append(c.Files, varied)
				})
				sd.slots[len(sd.slots)-1].fixture = true
			}
			return nil
		})
	}
}

// isCode reports whether to vary a file could amount to varying a script. The
// scripts that run unconfined get no varied file that they name.
func (sd *seed) isCode(suite *cases.Suite, file cases.File, text string) bool {
	if strings.HasPrefix(text, "#!") || file.Mode != nil && *file.Mode&0o111 != 0 || path.Ext(file.Path) == ".sh" {
		return true
	}
	scripts := []string{sd.c.Setup, sd.c.Cleanup, suite.Oracle.Setup, suite.Oracle.Cleanup, suite.Candidate.Setup, suite.Candidate.Cleanup}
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
	if expanded, err := placeholder.JSON(v, sd.matrix); err == nil && !strings.Contains(expanded.JSON(), "${{") {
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

func noPlaceholders(string) (*codec.Value, bool) { return nil, false }

// dataOf writes as text what a suite can hold as text.
func dataOf(text string) cases.Data {
	if utf8.ValidString(text) {
		return cases.Data{Text: text}
	}
	// input.valid has seen to it that such text holds no placeholder.
	literal, _ := placeholder.Text(text, noPlaceholders)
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
