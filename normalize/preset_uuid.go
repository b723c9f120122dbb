package normalize

import (
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

// findUUIDs replaces every id with the same label.
func findUUIDs(text, _ string) (edits []edit) {
	standsAlone := func(start, end int) bool {
		return text[start:end] != match.NilUUID && !isHex(at(text, end)) && !(isHex(at(text, start-1)) && joinedBefore(text, start))
	}
	for start, end := range match.UUIDs(text, standsAlone) {
		edits = append(edits, edit{start: start, end: end, text: "<uuid>"})
	}
	return edits
}

// withoutUUIDs is a key by which to order texts that random ids must not decide.
func withoutUUIDs(text string) string { return applyEdits(text, findUUIDs(text, ""), nil) }

// uuidNumbers holds the number of each id on one side.
type uuidNumbers map[string]int

func (n uuidNumbers) find(text, _ string) []edit {
	edits := findUUIDs(text, "")
	for i, e := range edits {
		id := text[e.start:e.end]
		lower, name := strings.ToLower(id), "uuid"
		if n[lower] == 0 {
			n[strings.Clone(lower)] = len(n) + 1
		}
		if id != lower {
			name = "UUID"
		}
		edits[i].text = "<" + name + ":" + strconv.Itoa(n[lower]) + ">"
	}
	return edits
}

// known labels the ids that have a number, and the others all alike.
func (n uuidNumbers) known(text string) string {
	edits := findUUIDs(text, "")
	for i, e := range edits {
		edits[i].text = "<" + strconv.Itoa(n[strings.ToLower(text[e.start:e.end])]) + ">"
	}
	return applyEdits(text, edits, nil)
}

// numberDocument numbers the ids of a document in an order that the order of its keys
// does not change.
func (n uuidNumbers) numberDocument(v *codec.Value) {
	n.find(v.Text, "")
	for _, item := range v.Items {
		n.numberDocument(item)
	}
	for _, i := range orderBy(v.Members, func(m codec.Member) string {
		if key := n.known(m.Key); key != m.Key {
			return key + n.known(codec.Canonical(m.Value))
		}
		return m.Key
	}) {
		n.find(v.Members[i].Key, "")
		n.numberDocument(v.Members[i].Value)
	}
}

func (p *pair) numberUUIDs(r *compiled) error {
	for side, o := range p.sides {
		numbers := uuidNumbers{}
		find := p.labelled(numbers.find, "uuid", "UUID")
		number := func(o *Observation) error {
			for s := range slots(o) {
				if s.part == partFixed || !r.covers(s.spot) {
					continue
				}
				if s.content != nil && s.content.Data != nil {
					numbers.numberDocument(s.content.Data)
				}
				if err := p.rewriteSlot(s, find, p.ledger.witness(side)); err != nil {
					return err
				}
			}
			return nil
		}
		withoutFiles := *o
		withoutFiles.Files = nil
		if err := number(&withoutFiles); err != nil {
			return err
		}
		// Files that are named by new ids are in a random order, so they are
		// numbered in the order of what they hold.
		o.Files = permuted(o.Files, orderBy(o.Files, func(f observe.File) string {
			if key := numbers.known(f.Path); key != f.Path {
				return key + "\x00" + numbers.known(headOf(f.Content.Bytes))
			}
			return f.Path
		}))
		if err := number(&Observation{Files: o.Files}); err != nil {
			return err
		}
	}
	return nil
}
