package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/terminal"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

const defaultWaitTimeout = 5 * time.Second

// dialogItem is an item of a dialog with its placeholders filled in.
type dialogItem struct {
	cases.DialogAction
	// pattern is what a wait looks for, and inputs is what is typed or pressed.
	pattern *regexp.Regexp
	inputs  []dialogInput
}

// dialogInput is what the program gets at one time: a key, or some text.
type dialogInput struct {
	// name tells it from the others in the transcript.
	name string
	key  *terminal.Key
	text string
}

// screen is what the item "screen" took during a step, which is known by its index.
type screen struct {
	step       int
	name, text string
}

// newDialog prepares the dialog of a step.
func (l *launcher) newDialog(step *cases.Step) (*dialog, error) {
	d := &dialog{tty: step.TTY, limit: cmp.Or(step.WaitTimeout, defaultWaitTimeout), secrets: l.secretValues()}
	for i, action := range step.Dialog {
		item, err := l.dialogItem(action, "item "+strconv.Itoa(i+1))
		if err != nil {
			return nil, fmt.Errorf("item %d of the dialog: %w", i+1, err)
		}
		d.items = append(d.items, item)
	}
	if step.TTY != (cases.TTY{}) {
		d.terminal = terminal.New(d.secrets)
	}
	return d, nil
}

func (l *launcher) dialogItem(action cases.DialogAction, name string) (item dialogItem, err error) {
	item.DialogAction = action
	if w := action.Wait; w != nil && w.Idle == 0 {
		pattern, err := placeholder.Escaped(w.Matches, l.lookup, regexp.QuoteMeta)
		if w.Text != "" {
			pattern, err = placeholder.Text(w.Text, l.lookup)
			// Output is read without carriage returns, and invalid bytes as a terminal shows them.
			pattern = regexp.QuoteMeta(string([]rune(strings.ReplaceAll(pattern, "\r", ""))))
		}
		if err != nil {
			return item, err
		}
		if item.pattern, err = regexp.Compile(pattern); err != nil {
			return item, err
		}
	}
	names, err := placeholder.Args(action.Press, l.lookup)
	if err != nil {
		return item, err
	}
	for i, keyName := range names {
		key, err := terminal.ParseKey(keyName)
		if err != nil {
			return item, err
		}
		place := name
		if len(names) > 1 {
			place += ", key " + strconv.Itoa(i+1)
		}
		item.inputs = append(item.inputs, dialogInput{name: keyName + " (" + place + ")", key: &key})
	}
	if action.Type != nil {
		item.inputs, err = l.typed(*action.Type, name)
	}
	return item, err
}

// typed splits text into lines and the key Enter. Bytes are given as they are.
func (l *launcher) typed(data cases.Data, name string) (inputs []dialogInput, _ error) {
	source, err := data.Open(l.lookup)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	text, err := io.ReadAll(source)
	if err != nil || data.Bytes != nil {
		return []dialogInput{{name: "typing (" + name + ")", text: string(text)}}, err
	}
	enter, _ := terminal.ParseKey("Enter")
	lines := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
	for i, line := range lines {
		place := name
		if len(lines) > 2 || len(lines) == 2 && lines[1] != "" {
			place += ", line " + strconv.Itoa(i+1)
		}
		if line != "" {
			inputs = append(inputs, dialogInput{name: "typing (" + place + ")", text: line})
		}
		if i < len(lines)-1 {
			inputs = append(inputs, dialogInput{name: "Enter (" + place + ")", key: &enter})
		}
	}
	return inputs, nil
}

// secretValues lists what the masks know so far to be secret.
func (r *runState) secretValues() (secrets []terminal.Secret) {
	add := func(name, value string) {
		if value = strings.TrimSpace(value); value != "" {
			secrets = append(secrets, terminal.Secret{Name: name, Value: value})
		}
	}
	for _, name := range r.session.suite.Secrets {
		value, _ := r.session.suite.Variable(name)
		add(name, value)
	}
	for _, c := range r.o.Facts.Captures {
		if c.Secret && c.Value != nil {
			add(c.Name, c.Value.Plain())
		}
	}
	for _, sent := range r.o.Facts.Sent {
		add(cmp.Or(sent.Name, "credential"), sent.Value)
	}
	return secrets
}

// runDialog runs a step that has a dialog.
func (l *launcher) runDialog(ctx context.Context, spec sandbox.Spec, step *cases.Step) (observe.Step, error) {
	d, err := l.newDialog(step)
	if err != nil {
		return observe.Step{}, err
	}
	defer d.close()
	spec.Dialog = d
	seen, err := l.launch(ctx, spec)
	if err != nil {
		return seen, err
	}
	if d.terminal != nil && d.terminal.Err() != nil {
		return seen, d.terminal.Err()
	}
	// A login's dialog is not compared.
	own := &l.c.Steps[len(l.o.Steps)]
	compared := own == step || own.Kind() == cases.KindInput
	if compared {
		l.keepScreens(d.screens)
	}
	if d.failure == "" && !seen.Exit.Complete() {
		d.lastScreen = d.screen()
	}
	if d.terminal != nil {
		// The terminal stands on the first stream that goes to it. Prompts on /dev/tty end stderr.
		at, content := drawnAt{len(l.o.Steps), observe.ChannelStderr}, &seen.Stderr
		if step.TTY.Stdout {
			at.channel, content = observe.ChannelStdout, &seen.Stdout
		}
		if err = appendText(l.trial.store, content, d.transcript()); compared {
			noteDrawing(l.o, at, d.terminal.Drawing())
		}
	}
	l.explainDialog(d, &seen, step.ID)
	return seen, err
}

func appendText(store *observe.Store, to *observe.Content, text string) (err error) {
	to.Bytes, err = store.Save(io.MultiReader(to.Bytes.Reader(), strings.NewReader(text)))
	return err
}

// explainDialog breaks a step whose dialog could not go on, and shows the screen.
func (l *launcher) explainDialog(d *dialog, seen *observe.Step, id string) {
	var what string
	switch {
	case d.aborted:
		seen.Exit = observe.Exit{Ending: observe.Broken, Detail: d.failure}
		what = fmt.Sprintf(`%s; "wait_timeout" gives it longer than %v`, d.failure, d.waited)
	case !seen.Exit.Complete():
		what = describeExit(seen.Exit) + " at " + d.position
	case d.failure != "":
		what = "ended with " + describeExit(seen.Exit) + " " + d.failure
		seen.Exit = observe.Exit{Ending: observe.Broken, Detail: what}
	default:
		return
	}
	seen.Succeeded = false
	shown := strings.Split(strings.TrimSuffix(l.mask(d.lastScreen), "\n"), "\n")
	// The oracle's error ends with its output, which is often all of the screen.
	told := l.tail(seen.Stdout.Bytes, seen.Stderr.Bytes)
	if l.side.role != roleOracle || slices.ContainsFunc(shown[:len(shown)-1], func(line string) bool { return !strings.Contains(told, line) }) {
		what += ". Its screen was:\n| " + strings.Join(shown, "\n| ")
	}
	l.trial.hint("%s, step %s: %s", l.side.role, id, l.mask(what))
}

// keepScreens replaces those of an earlier try of the step.
func (l *launcher) keepScreens(taken []screen) {
	step := len(l.o.Steps)
	l.screens = slices.DeleteFunc(l.screens, func(s screen) bool { return s.step == step })
	for _, s := range taken {
		// Steps that inherit one dialog have the same names.
		if slices.ContainsFunc(l.screens, func(earlier screen) bool { return earlier.name == s.name }) {
			s.name += " (step " + l.c.Steps[step].ID + ")"
		}
		s.step = step
		l.screens = append(l.screens, s)
	}
}

// dialog writes a dialog in words, an item on each line.
func (w inputWriter) dialog(actions []cases.DialogAction) string {
	// Plain quotes would make the text between two items look like the value of "Password: ".
	quote := func(text string) string {
		text = strconv.Quote(text)
		return "“" + text[1:len(text)-1] + "”"
	}
	var lines []string
	for i, a := range actions {
		var line string
		switch {
		case a.Wait != nil && a.Wait.Idle > 0:
			line = "wait until idle for " + a.Wait.Idle.String()
		case a.Wait != nil && a.Wait.Text != "":
			line = "wait for " + quote(w.text(a.Wait.Text))
		case a.Wait != nil:
			line = "wait for a match of “" + w.text(a.Wait.Matches) + "”"
		case a.Type != nil:
			text := w.data(*a.Type)
			for _, word := range promptWords(actions[:i]) {
				answer := strings.TrimRight(text, "\n")
				text = hideCredential(word, answer) + text[len(answer):]
			}
			line = "type " + quote(text)
		case a.Pause > 0:
			line = "pause " + a.Pause.String()
		case a.Screen != "":
			line = "screen " + a.Screen
		default:
			line = "press " + w.text(strings.Join(a.Press, ", "))
		}
		lines = append(lines, strconv.Itoa(i+1)+". "+line)
	}
	return strings.Join(lines, "\n")
}

// promptWords returns the words of the last wait among some actions. They may name a
// credential, as in "Password: ".
func promptWords(actions []cases.DialogAction) []string {
	for _, a := range slices.Backward(actions) {
		if a.Wait != nil {
			return strings.FieldsFunc(a.Wait.Text+a.Wait.Matches, func(r rune) bool { return !unicode.IsLetter(r) })
		}
	}
	return nil
}
