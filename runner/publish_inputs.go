package runner

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/secret"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// InputPart is one thing that a case gave to both sides.
type InputPart struct {
	// Step is empty for what belongs to the whole case.
	Step string `json:"step,omitempty"`
	// Kind is the kind of the step, or "stdin", "dialog", "header", "body", "env", "file",
	// "fixtures", "prepare" or "setup".
	Kind string `json:"kind"`
	// Name is the path of a file.
	Name string `json:"name,omitempty"`
	Text string `json:"text"`
	Note string `json:"note,omitempty"`
}

// A result holds this much of each input, and this many files.
const (
	shownInputBytes = 4 << 10
	shownInputFiles = 20
)

// inputList gathers the inputs of a case for its result.
type inputList struct {
	inputWriter
	parts []InputPart
	// mostBytes bounds each input, and mostFiles the number of files.
	mostBytes, mostFiles int
}

// shownInputs returns what the case gave to the sides, masked and cut.
func (j *judgement) shownInputs() []InputPart {
	l := inputList{inputWriter: inputWriter{vars: j.shownVariable, mask: j.mask}, mostBytes: shownInputBytes, mostFiles: shownInputFiles}
	if j.session.options.Whole {
		l.mostBytes, l.mostFiles = math.MaxInt/2, math.MaxInt
	}
	for i := range j.c.Steps {
		l.addStep(&j.c.Steps[i])
	}
	l.addEnv("", j.c.Env)
	l.addFiles(j.c.Files)
	for _, folder := range j.c.Fixtures {
		l.add("", "fixtures", strings.TrimPrefix(l.text(folder), l.mask(j.session.suite.Dir)+"/"))
	}
	l.add("", "prepare", l.text(j.c.Prepare))
	l.add("", "setup", l.text(j.c.Setup))
	return l.parts
}

// shownVariable leaves as written each placeholder whose value depends on the side or
// the machine. A variable that nothing declared may still be a credential.
func (j *judgement) shownVariable(name string) (*codec.Value, bool) {
	value, ok := j.lookup(name)
	ofCase := slices.ContainsFunc(j.c.Matrix, func(b cases.Binding) bool { return b.Name == name })
	if ok && (ofCase || strings.HasPrefix(name, "env.") && isOneLabel(j.mask(value.Text))) {
		return value, true
	}
	return codec.NewString("${{ " + name + " }}"), true
}

func isOneLabel(text string) bool {
	return strings.HasPrefix(text, "<secret:") && strings.IndexByte(text, '>') == len(text)-1
}

func (l *inputList) addStep(step *cases.Step) {
	var in Input
	driverOf(step).describe(l.inputWriter, step, &in)
	for i := len(in.Args) - 1; i > 0; i-- {
		in.Args[i] = hideCredential(secret.OptionName(in.Args[i-1], in.Args[i]), in.Args[i])
	}
	l.add(step.ID, string(step.Kind()), shell.Join(in.Args, quoteArgument)+in.Shell+in.Request+string(in.Input))
	var headers []cases.Field
	if step.Request != nil {
		headers = step.Request.Headers
	} else if step.RPC != nil {
		headers = step.RPC.Headers
	} else if step.WebSocket != nil {
		headers = step.WebSocket.Handshake().Headers
	}
	for _, h := range headers {
		l.add(step.ID, "header", h.Name+": "+hideCredential(h.Name, l.text(h.Value)))
	}
	l.add(step.ID, "body", in.Body)
	l.add(step.ID, "stdin", l.data(step.Stdin))
	l.add(step.ID, "dialog", l.dialog(step.Dialog))
	l.addEnv(step.ID, step.Env)
}

// quoteArgument keeps the lines of a script that is an argument.
func quoteArgument(word string) string {
	if strings.Contains(word, "\n") {
		return shell.SingleQuote(word)
	}
	return shell.Readable(word)
}

func (l *inputList) addEnv(step string, env []cases.Variable) {
	var words []string
	for _, v := range env {
		if v.Unset {
			words = append(words, "-u "+v.Name)
		} else {
			words = append(words, v.Name+"="+shell.Quote(hideCredential(v.Name, l.text(v.Value))))
		}
	}
	l.add(step, "env", strings.Join(words, " "))
}

func (l *inputList) addFiles(files []cases.File) {
	for i, file := range files {
		if i == l.mostFiles {
			l.parts = append(l.parts, InputPart{Kind: "file", Note: phrase.Count(len(files)-i, "more file") + " left out"})
			break
		}
		part := l.part("", "file", l.data(file.Data))
		part.Name = textdiff.Readable([]byte(l.text(file.Path)))
		if file.Link != "" {
			part.Note = "a link to " + l.text(file.Link)
		} else if file.Mode != nil {
			part.Note = strings.TrimSuffix(fmt.Sprintf("mode %04o; %s", *file.Mode, part.Note), "; ")
		}
		l.parts = append(l.parts, part)
	}
}

func (l *inputList) add(step, kind, text string) {
	if text != "" {
		l.parts = append(l.parts, l.part(step, kind, text))
	}
}

// part takes text that is masked already, so that the cut cannot fall inside a secret.
func (l *inputList) part(step, kind, text string) InputPart {
	part := InputPart{Step: step, Kind: kind}
	if strings.Contains(text, "\x00") && strings.Contains(text, "\uFFFD") {
		part.Note = "binary data, left out"
		return part
	}
	text = hideCredentials(textdiff.Shorten(text, 2*l.mostBytes))
	if part.Text = textdiff.Readable([]byte(textdiff.Shorten(text, l.mostBytes))); len(text) > l.mostBytes {
		part.Note = fmt.Sprintf("cut to the first %d bytes", l.mostBytes)
	}
	return part
}

// hideCredentials masks what only its name shows to be a credential. The masker knows
// only those that were declared or sent, and a case can fail before it sends any.
func hideCredentials(text string) string {
	var out strings.Builder
	done := 0
	for name, at := range secret.NamedValues(text) {
		if strings.HasSuffix(text[:at[0]], "<secret:") {
			continue
		}
		out.WriteString(text[done:at[0]] + hideCredential(name, text[at[0]:at[1]]))
		done = at[1]
	}
	return out.String() + text[done:]
}

func hideCredential(name, value string) string {
	scheme := secret.SchemeLength(name, value)
	rest := value[scheme:]
	if len(rest) < secret.MinDistinct || strings.HasPrefix(rest, "<") || strings.HasPrefix(rest, "${{") ||
		!secret.IsHeader(name) && !secret.IsCredential(name, value) {
		return value
	}
	return value[:scheme] + "<secret>"
}
