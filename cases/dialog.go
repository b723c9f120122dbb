package cases

import "github.com/lockstep/lockstep/internal/keys"

// DialogAction is one item of a step's dialog.
type DialogAction struct {
	Type string
}

var dialogKeys keyTable[DialogAction]

func dialogKey() keyEntry[Step] {
	dialogKeys.define("dialog_action",
		field("type", textType(), func(a *DialogAction) *string { return &a.Type }, "Text to type."),
	)
	read := func(d *decoder, n *node) (action DialogAction) {
		dialogKeys.decode(d, n, &action)
		return action
	}
	write := func(e *encoder, action DialogAction) *Value { return dialogKeys.write(e, &action) }
	return field("dialog", many(typeOf(read, write, keys.Ref("dialog_action"))), func(s *Step) *[]DialogAction { return &s.Dialog }, "What to wait for and type, in place of stdin.").at(middle)
}

// checkDialog refuses a dialog beside stdin. own has the keys of n that are not inherited.
func checkDialog(d *decoder, n, own *node, step *Step) {
	if step.Dialog != nil && !step.Stdin.isEmpty() {
		d.one(n, "dialog", "stdin")
	}
}
