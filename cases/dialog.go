package cases

import (
	"slices"
	"strconv"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/terminal"
)

// DialogAction is one item of a step's dialog. It has one of Wait, Type, Press, Pause
// and Screen.
type DialogAction struct {
	Wait *Wait
	// Timeout, if set, bounds the Wait in place of the step's WaitTimeout.
	Timeout time.Duration
	Type    *Data
	// Press holds names of keys, such as "Down" or "Ctrl-C".
	Press []string
	Pause time.Duration
	// Screen is the name under which the rendered terminal is compared.
	Screen string
}

// Wait is for some Text, for text that Matches a pattern, or for an Idle time without output.
type Wait struct {
	Text, Matches string
	Idle          time.Duration
}

var (
	dialogKeys keyTable[DialogAction]
	waitKeys   keyTable[Wait]
)

func dialogKey() keyEntry[Step] {
	waitKeys.define("wait",
		field("text", textType().reads(readPrompt), func(w *Wait) *string { return &w.Text }, "Text that the program shows.").alternative(),
		field("matches", patternType(), func(w *Wait) *string { return &w.Matches }, "A pattern for text that the program shows.").alternative(),
		field("idle", durationType(), func(w *Wait) *time.Duration { return &w.Idle }, "How long the program must have shown nothing new.").alternative(),
	)
	wait := waitKeys.asPointer().
		orShort(func(d *decoder, n *node) *Wait { return &Wait{Text: readPrompt(d, n)} }).
		writes(func(e *encoder, w *Wait) *Value {
			if w == nil {
				return nil
			}
			return writeContent(e, &waitKeys, w)
		})
	dialogKeys.define("dialog_action",
		field("wait", wait, func(a *DialogAction) **Wait { return &a.Wait }, "Output to wait for.").alternative(),
		field("timeout", durationType(), func(a *DialogAction) *time.Duration { return &a.Timeout }, "How long this wait may take, in place of wait_timeout.").
			writes(func(e *encoder, a *DialogAction) *Value { return onlyIf(!e.forDigest, e.duration(a.Timeout)) }),
		field("type", optional(dataType()), func(a *DialogAction) **Data { return &a.Type }, "Text to type. A line break is the key Enter.").alternative(),
		field("press", many(scalar(readKey, (*encoder).text)), func(a *DialogAction) *[]string { return &a.Press }, "Keys to press, such as Down, Enter or Ctrl-C.").alternative(),
		field("pause", durationType(), func(a *DialogAction) *time.Duration { return &a.Pause }, "How long to do nothing.").alternative(),
		field("screen", wordType().reads(readScreenName), func(a *DialogAction) *string { return &a.Screen }, "A name under which the screen is compared, on the channel state.").alternative(),
	)
	return field("dialog", many(dialogKeys.asType().reads(readDialogAction)), func(s *Step) *[]DialogAction { return &s.Dialog }, "What to wait for and type, in place of stdin.").at(middle)
}

func readDialogAction(d *decoder, n *node) (action DialogAction) {
	d.want(n, source.Map, `write each item as {wait: "Name: "}, {type: ada} or {press: Enter}`)
	dialogKeys.decode(d, n, &action)
	switch {
	case action.Wait != nil && *action.Wait == Wait{}:
		fail(d.errorf(n.Get("wait"), `"wait" does not say for what`).Hint("give it some text, {matches: PATTERN} or {idle: 100ms}"))
	case action.Wait == nil && action.Type == nil && action.Press == nil && action.Pause == 0 && action.Screen == "":
		fail(d.errorf(n, "this item of the dialog does nothing").Hint("give a value to one of %s", either(dialogKeys.alternatives)))
	case action.Wait == nil:
		d.refuseKeys(n, "an item that does not wait", `put it beside a "wait"`, "timeout")
	}
	return action
}

// readPrompt accepts blanks, which may be all that a prompt has.
func readPrompt(d *decoder, n *node) string {
	if d.raw(n) == "" {
		d.word(n)
	}
	return d.text(n)
}

// readKey checks a name now, unless a placeholder gives it.
func readKey(d *decoder, n *node) string {
	name := d.text(n)
	if !placeholder.Has(name) {
		_, err := terminal.ParseKey(name)
		d.check(n, err)
	}
	return name
}

func readScreenName(d *decoder, n *node) string {
	if placeholder.Has(d.word(n)) {
		fail(d.errorf(n, "the name of a screen cannot hold a placeholder").Hint("give it a plain name, such as menu"))
	}
	return n.Text
}

// checkDialog lets a step's own dialog or stdin replace the other that it inherits. own
// has the keys of n that are not inherited.
func checkDialog(d *decoder, n, own *node, step *Step) {
	if step.Dialog == nil {
		return
	}
	switch ownDialog, ownStdin := own.Get("dialog") != nil, given(own, "stdin") != nil; {
	case ownStdin && !ownDialog:
		step.Dialog = nil
	case ownDialog && !ownStdin:
		step.Stdin = Data{}
	case !step.Stdin.isEmpty():
		d.one(n, "dialog", "stdin")
	}
	for i, action := range step.Dialog {
		if action.Screen != "" && slices.ContainsFunc(step.Dialog[:i], func(a DialogAction) bool { return a.Screen == action.Screen }) {
			fail(d.errorf(items(n.Get("dialog"))[i].Get("screen"), "two screens have the name %q", action.Screen).Hint("give each its own"))
		}
	}
}

// dialogPayloads returns the texts that a dialog types.
func dialogPayloads(s *Step) (payloads []Payload) {
	for i, action := range s.Dialog {
		if action.Type != nil {
			payloads = append(payloads, Payload{Name: "dialog item " + strconv.Itoa(i+1), Data: new(*action.Type), put: func(s *Step, p Payload) {
				s.Dialog = slices.Clone(s.Dialog)
				s.Dialog[i].Type = p.Data
			}})
		}
	}
	return payloads
}
