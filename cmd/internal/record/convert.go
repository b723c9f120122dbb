package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
	"github.com/lockstep/lockstep/internal/shell"
)

// A draft is a call with its paths marked. It still holds its credentials.
type draft struct {
	*layout
	args  []string
	env   []cases.Variable
	stdin placedFile
	// inputs are the files without the outputs. A log that grows with each call must
	// not make equal calls into different cases.
	files, inputs []placedFile
	// key is equal for equal calls.
	key string
}

// A converter makes the cases of one program.
type converter struct {
	program  *program
	redactor *secret.Redactor
	marks    *strings.Replacer
	// templates caches the redacted form of each content.
	templates map[string]string
	// inputs maps the name of each stored content to it.
	inputs map[string]string
	names  map[string]string
}

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

var notCredential = match.Lazy(`^([/$]|\.\.?/|~/|[\w.]+\()|\x00`)

// isHarmless picks paths, program text, and values too short to declare as a secret.
// Each false credential would be a variable that the user must set.
func isHarmless(value string) bool {
	return len(value) < secret.MinLength || notCredential().MatchString(value)
}

func newConverter(p *program) *converter {
	v := &converter{program: p, redactor: secret.NewRedactor(), inputs: map[string]string{}, names: map[string]string{}}
	v.redactor.Harmless = isHarmless
	// The suite is made in the project's folder, and its writer adds the way from there.
	v.marks = strings.NewReplacer(cwdMark, "${{ cwd }}", homeMark, "${{ home }}", pathMark, "${{ env.PATH }}", projectMark, "${{ suite }}")
	return v
}

// nameOf returns the name under which a content is stored.
func (v *converter) nameOf(content string) string {
	if v.names[content] == "" {
		v.names[content] = digest(content)
	}
	return v.names[content]
}

func (v *converter) draft(c *call) *draft {
	d := &draft{layout: newLayout(c)}
	for _, arg := range c.Args {
		d.args = append(d.args, d.argument(arg))
	}
	d.env, d.inputs, d.files = d.variables(), d.layout.files(false), d.layout.files(true)
	d.stdin.content, d.stdin.binary = d.content(c.Stdin)
	d.key = fmt.Sprintf("%q %v %s %v %s %t %q", d.args, d.env, v.nameOf(d.stdin.content), c.TTY, c.Signalled, c.BrokenPipe, d.place(c.Dir))
	for _, file := range d.inputs {
		d.key += fmt.Sprintf(" %q %o %s", file.place, file.mode, v.nameOf(file.content))
	}
	return d
}

// convert returns a case for each different call, in the order of their ids.
func (v *converter) convert() ([]*cases.Case, error) {
	var drafts []*draft
	byKey := map[string]*draft{}
	for _, c := range v.program.calls {
		d := v.draft(c)
		if first := byKey[d.key]; first != nil {
			first.Live = cmp.Or(first.Live, d.Live)
			// Only an output that exists shows whether a port appends to it.
			if len(first.files) == len(first.inputs) {
				first.files = d.files
			}
		} else {
			byKey[d.key], drafts = d, append(drafts, d)
		}
	}
	// Tests that run in parallel call in any order, and the names of secrets must not follow it.
	slices.SortFunc(drafts, func(a, b *draft) int { return strings.Compare(a.key, b.key) })
	variables := os.Environ()
	for _, d := range drafts {
		variables = append(variables, d.changedEnv()...)
	}
	for _, pair := range variables {
		name, value, _ := strings.Cut(pair, "=")
		if secret.IsCredential(name, value) {
			v.redactor.Field(name, value)
		}
	}
	// The first pass only shows the redactor every credential.
	var list []*cases.Case
	for range 2 {
		v.redactor.EndLearning()
		list, v.templates, v.inputs = nil, map[string]string{}, map[string]string{}
		for _, d := range drafts {
			c, err := v.toCase(d)
			if err != nil {
				return nil, err
			}
			list = append(list, c)
		}
	}
	secrets, _ := v.redactor.Names()
	for i, c := range list {
		// Every side gets every secret, and a test may be about a missing one.
		for _, name := range secrets {
			if !slices.ContainsFunc(drafts[i].Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) &&
				!slices.ContainsFunc(c.Env, func(set cases.Variable) bool { return set.Name == name }) {
				c.Env = append(c.Env, cases.Variable{Name: name, Unset: true})
			}
		}
		// A secret makes a case live, but the recording shows that this call is not.
		if secrets != nil && c.Live == nil {
			c.Live = new(false)
		}
	}
	slices.SortStableFunc(list, func(a, b *cases.Case) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(list, func(a, b *cases.Case) bool { return a.ID == b.ID }), nil
}

var placeholders = match.Lazy(`\$\{\{[^{}]*\}\}`)

func (v *converter) toCase(d *draft) (*cases.Case, error) {
	var args, words []string
	previous := ""
	for i, arg := range d.args {
		isFile := slices.ContainsFunc(d.files, func(f placedFile) bool { return f.place == arg })
		args, previous = append(args, v.marks.Replace(v.redactor.Argument(previous, arg, isFile))), arg
		words = append(words, placeholders().ReplaceAllString(args[i], " "))
	}
	named, err := cases.OneOff(words, nil, nil)
	if err != nil {
		return nil, err
	}
	c := named.Cases[0]
	step := &c.Steps[0]
	step.Args, step.TTY, step.CloseStdout = args, d.TTY, d.BrokenPipe && !d.TTY.Stdout
	if d.base != d.Dir {
		dir := placeholder.Literal("./" + d.place(d.Dir))
		step.Args, step.Shell = nil, "cd "+shell.Quote(dir)+" && exec "+shell.Join(append([]string{v.program.Name}, args...), shell.Quote)
	}
	for _, variable := range d.env {
		variable.Value = v.marks.Replace(v.redactor.Field(variable.Name, variable.Value))
		c.Env = append(c.Env, variable)
	}
	incomplete := d.Incomplete
	data := func(file placedFile) cases.Data {
		data, refusal := v.data(file)
		if refusal != "" {
			incomplete = cmp.Or(incomplete, cmp.Or(file.place, "stdin")+refusal)
		}
		return data
	}
	files := func(placed []placedFile) (files []cases.File) {
		for _, file := range placed {
			if d.Incomplete == "" {
				files = append(files, v.file(file, data))
			}
		}
		return files
	}
	step.Stdin, c.Files = data(d.stdin), files(d.inputs)
	c.ID, c.Files = c.ID+"-"+identity(c, d.Signalled), files(d.files)

	step.Recorded = &cases.Recorded{Exit: d.Exit}
	if d.Signalled != "" {
		step.Signal = &cases.Signal{Name: d.Signalled, After: d.After.Truncate(100*time.Millisecond) + 100*time.Millisecond}
	}
	if elapsed := d.Ended.Sub(d.Started); elapsed > slowCall {
		c.Timeout = timeoutFor(elapsed)
	}
	reason := func(text string) string { return v.redactor.ReplaceKnown(strings.ToValidUTF8(d.readable(text), "?")) }
	if d.Live != "" {
		c.Live, c.Skip = new(true), reason(d.Live)+liveAdvice
	}
	if incomplete != "" {
		c.Skip = reason(incomplete)
	}
	return c, nil
}

// identity is the part of an id that tells cases with like arguments apart. Pins are
// stored by id, so it depends on the inputs alone, and its spelling must not change.
func identity(c *cases.Case, signal string) string {
	step := c.Steps[0]
	text := fmt.Sprintf("%q %q %q %q %t %t %t %t %s", step.Args, step.Shell, step.Stdin.Text, filepath.Base(step.Stdin.File),
		step.TTY.Stdin, step.TTY.Stdout, step.TTY.Stderr, step.CloseStdout, signal)
	for _, variable := range c.Env {
		text += fmt.Sprintf(" %q=%q %t", variable.Name, variable.Value, variable.Unset)
	}
	for _, file := range c.Files {
		text += fmt.Sprintf(" %q %q %q %q", file.Path, file.Link, file.Data.Text, filepath.Base(file.Data.File))
		if file.Mode != nil {
			text += fmt.Sprintf(" %o", *file.Mode)
		}
	}
	return digest(text)[:8]
}

func (v *converter) file(from placedFile, data func(placedFile) cases.Data) cases.File {
	file := cases.File{Path: v.redactor.ReplaceKnown(from.place)}
	// The bits of the group and of others mostly follow the umask.
	mode := uint32(from.mode.Perm())
	switch {
	case from.mode&fs.ModeSymlink != 0:
		file.Link = v.marks.Replace(v.redactor.ReplaceKnown(from.content))
	case from.mode.IsDir():
		if file.Path += "/"; mode&0o700 != 0o700 {
			file.Mode = &mode
		}
	default:
		if file.Data = data(from); mode&^0o022 != 0o644 {
			file.Mode = new(mode &^ 0o022)
		}
	}
	return file
}

// data returns content as a template if it needs a placeholder, and else as a stored
// file. For content that must not be stored it returns the end of a sentence.
func (v *converter) data(file placedFile) (_ cases.Data, refusal string) {
	content := file.content
	if content == "" {
		return cases.Data{}, ""
	}
	if secret.HasPrivateKey(content) {
		return cases.Data{}, " holds a private key, so it was not stored"
	}
	v.redactor.LearnFile(file.place, content)
	template, known := v.templates[content]
	if !known {
		if file.binary {
			template = onlyWithPlaceholders(v.redactor.ReplaceKnown(content))
		} else {
			template = onlyWithPlaceholders(v.marks.Replace(v.redactor.Text(content)))
		}
		v.templates[content] = template
	}
	switch {
	case template != "" && file.binary:
		return cases.Data{}, " holds a credential in binary data, so it was not stored"
	case template != "":
		return cases.Data{Text: template}, ""
	}
	name := v.nameOf(content)
	v.inputs[name] = content
	return cases.Data{File: filepath.Join(inputsFolder, name)}, ""
}

func onlyWithPlaceholders(template string) string {
	if placeholder.Names(template) == nil {
		return ""
	}
	return template
}
