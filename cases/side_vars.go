package cases

import (
	"github.com/lockstep/lockstep/internal/keys"
)

func varsType() valueType[[]Binding] {
	write := func(e *encoder, vars []Binding) *Value {
		return grouped(vars, func(b Binding) (string, *Value) { return b.Name, e.value(b.Value) })
	}
	return typeOf(readVars, write, keys.MapOf(keys.Anything))
}

// readVars brings each name into scope as vars.NAME. One cannot use another.
func readVars(d *decoder, n *node) (vars []Binding) {
	for _, p := range d.pairs(n) {
		if p.Value.IsNull() && p.Value.Text == "" {
			fail(d.errorf(p.Key, "%q has no value", p.Key.Text).Hint(`write "" for empty text, or [] for no arguments`))
		}
		d.declare(p.Key.String("vars." + d.word(p.Key)))
		vars = append(vars, Binding{Name: p.Key.Text, Value: d.value(p.Value)})
	}
	for _, b := range vars {
		d.scope.captured = append(d.scope.captured, "vars."+b.Name)
	}
	return vars
}
