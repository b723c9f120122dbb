package cases

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
)

func TestEachKindHasItsParts(t *testing.T) {
	defineKeys()
	for _, k := range kinds {
		if k.key == nil || k.is == nil || k.payloads == nil || len(k.gives) == 0 || !stepKeys.has(string(k.kind)) {
			t.Errorf("%s lacks its key, its test, its payloads or its outputs", k.kind)
		}
		if slices.ContainsFunc(k.gives, func(key string) bool { return !slices.Contains(stepOutputs, key) }) {
			t.Errorf("%s gives %v, of which only %v are checked", k.kind, k.gives, stepOutputs)
		}
		if len(k.gives) < len(stepOutputs) && k.remedy == "" {
			t.Errorf("%s refuses some expectations without a remedy", k.kind)
		}
		if (k.target == "") != (k.longForm == nil) {
			t.Errorf("%s needs both a target and a long form, or neither", k.kind)
		}
	}
}

// Explore varies copies of a step, which share their pointers with the original.
func TestPayloadsChangeOnlyTheCopy(t *testing.T) {
	text := func(step Step) string { return writeStep(&encoder{}, step, "").JSON() }
	varied := map[Kind]bool{}
	for _, c := range everything(t).Cases {
		for _, step := range c.Steps {
			before := text(step)
			for _, p := range step.Payloads() {
				changed := step
				p.Args, p.Data, p.Fields, p.JSON = []string{"varied"}, &Data{Text: "varied"}, []Field{{"a", "varied"}}, codec.NewString("varied")
				if p.Put(&changed); text(changed) == before || text(step) != before || changed.Kind() != step.Kind() {
					t.Errorf("%s, %s: from %s, the original became %s and the copy %s", c.ID, p.Name, before, text(step), text(changed))
				}
				varied[step.Kind()] = true
			}
		}
	}
	for _, kind := range Kinds() {
		if !varied[kind] {
			t.Errorf("testdata/everything.txtar has no %s step with a payload", kind)
		}
	}
}
