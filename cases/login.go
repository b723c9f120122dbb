package cases

import (
	"cmp"
	"slices"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Login is a named list of steps, which a step with that name in As needs first.
type Login struct {
	Name  string
	Steps []Step
}

// NoLogin is the As of a step that has "as: null", for which no login runs.
const NoLogin = "null"

func loginsType() valueType[[]Login] {
	write := func(e *encoder, logins []Login) *Value {
		return grouped(logins, func(l Login) (string, *Value) { return l.Name, cmp.Or(writeSteps(e, l.Steps), codec.NewArray()) })
	}
	return typeOf(readLogins, write, keys.MapOf(stepsType().schema()))
}

// readLogins brings each capture into scope by its own name, and as LOGIN.NAME.
func readLogins(d *decoder, n *node) (logins []Login) {
	outer := d.scope.captured
	all := slices.Clone(outer)
	for _, p := range d.pairs(n) {
		login := Login{Name: d.declare(p.Key)}
		if p.Key.IsNull() || slices.Contains([]string{NoLogin, "env", "vars"}, login.Name) {
			fail(d.errorf(p.Key, "%q cannot name a login", login.Name).Hint("choose another name"))
		}
		// A side on which a role needs no steps gives an empty list.
		if d.scope.captured = slices.Clip(outer); p.Value.Kind != source.List || len(p.Value.Items) > 0 {
			login.Steps = readSteps(d, p.Value, nil)
		}
		for _, name := range d.scope.captured[len(outer):] {
			all = append(all, name, login.Name+"."+name)
		}
		logins, d.logins = append(logins, login), append(d.logins, login.Name)
	}
	d.scope.captured = all
	return logins
}

func asKey() keyEntry[Step] {
	write := func(e *encoder, name string) *Value {
		if written := e.text(name); written == nil || written.Text != NoLogin {
			return written
		}
		return &Value{Kind: codec.Null}
	}
	return field("as", typeOf(readAs, write, keys.Text, keys.Null), func(s *Step) *string { return &s.As },
		`The side's login under which to act, in place of its "login". null is none.`).foundBy(written)
}

func readAs(d *decoder, n *node) string {
	if n.IsNull() {
		return NoLogin
	}
	name := d.label(n)
	d.whenKnown(name, func(name string) {
		switch {
		case name == NoLogin, slices.Contains(d.logins, name), placeholder.Has(name):
		case d.logins == nil:
			fail(d.errorf(n, "no side has the login %q", name).Hint("give each side logins: {%s: [STEPS]}", name))
		default:
			fail(d.errorf(n, "no side has the login %q", name).Hint("%s", suggest(name, slices.Compact(slices.Sorted(slices.Values(d.logins))))))
		}
	})
	return name
}
