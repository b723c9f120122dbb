package explore

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// input is a value for each slot of a seed. Values are shared between inputs,
// and never changed in place.
type input struct {
	seed   *seed
	values []*codec.Value
	// choices are the records of what went into its invention.
	choices []*record
}

type digest [16]byte

func (in *input) with(slot int, v *codec.Value) *input {
	changed := &input{seed: in.seed, values: slices.Clone(in.values), choices: slices.Clip(in.choices)}
	changed.values[slot] = v
	return changed
}

// has reports whether a slot holds a value that the case is given.
func (in *input) has(i int) bool {
	slot := in.seed.slots[i]
	return slot.form != formPresence && (slot.owner < 0 || in.values[slot.owner] == present)
}

func (in *input) credit(useful bool) {
	for _, choice := range in.choices {
		choice.note(useful)
	}
}

// encoded returns a slot's value as text that no other value has.
func (in *input) encoded(slot int) string {
	if in.seed.slots[slot].form == formBytes {
		return in.values[slot].Text
	}
	return in.values[slot].JSON()
}

func (in *input) digest() digest {
	h := sha256.New()
	h.Write([]byte(in.seed.c.ID))
	for i := range in.values {
		text := in.encoded(i)
		fmt.Fprintf(h, "\x00%d\x00%s", len(text), text)
	}
	return digest(h.Sum(nil))
}

func (in *input) size() (n int) {
	for i := range in.values {
		n += len(in.encoded(i))
	}
	return n
}

// valid reports whether a suite could hold a slot's value, and a program be
// given it. A variation may drop a placeholder, but not make one.
func (in *input) valid(slot int) bool {
	f, original := in.seed.slots[slot].form, in.seed.original.encoded(slot)
	// To a suite, a body of null is no body.
	ok := len(in.encoded(slot)) <= 2*largestInput && in.values[slot].Kind != codec.Null
	for node := range nodes(in.values[slot]) {
		texts := []string{node.Text}
		for i, member := range node.Members {
			texts = append(texts, member.Key)
			ok = ok && (f == formFields || !slices.ContainsFunc(node.Members[:i], func(m codec.Member) bool { return m.Key == member.Key }))
		}
		for _, text := range texts {
			names := placeholder.Names(text)
			ok = ok && placeholder.Check(text) == nil &&
				!slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(placeholder.Names(original), name) }) &&
				(utf8.ValidString(text) || f == formBytes && len(names) == 0) &&
				(f != formWords || len(text) < 100_000 && !strings.Contains(text, "\x00"))
		}
	}
	return ok
}

// toCase returns the seed's case with this input, and without the expectations
// that were written for another. A timeout of 0 keeps the seed's own.
func (in *input) toCase(id string, timeout time.Duration) *cases.Case {
	c := *in.seed.c
	c.ID, c.Position, c.Notes, c.OnFail, c.Repeat = id, cases.Position{}, "", "", 0
	c.Family, c.Severity, c.FailureIDs = "functional", "medium", nil
	c.Steps, c.Files = slices.Clone(c.Steps), slices.Clone(c.Files)
	for i := range c.Steps {
		step := &c.Steps[i]
		// To eventually, an expectation says what to wait for.
		if step.Eventually == 0 {
			step.Expect = nil
		}
		if timeout > 0 {
			c.Timeout, step.Timeout, step.Eventually = timeout, min(step.Timeout, timeout), min(step.Eventually, timeout)
		}
	}
	for i, slot := range in.seed.slots {
		// Arguments are always written out, so that a reader sees what a matrix gave.
		if in.values[i] != in.seed.original.values[i] || slot.form == formWords {
			slot.set(&c, in.values[i])
		}
	}
	if last := c.Steps[len(c.Steps)-1]; last.Eventually == 0 || last.ID == "" {
		c.Expect = nil
	}
	c.Steps = slices.DeleteFunc(c.Steps, func(step cases.Step) bool { return step.ID == "" })
	c.Files = slices.DeleteFunc(c.Files, func(file cases.File) bool { return file.Path == "" })
	if len(c.Files) == 0 {
		c.Files = nil
	}
	return &c
}

// describe returns a line for each input that a reader needs.
// It masks before it cuts or quotes, so that the mask sees a secret whole.
func (in *input) describe(mask func(string) string) (lines []string) {
	const most = 160
	for i, slot := range in.seed.slots {
		text := in.encoded(i)
		if !in.has(i) || text == "[]" && slot.form == formWords || text == "" && strings.HasSuffix(slot.name, "stdin") {
			continue
		}
		if slot.fixture && in.values[i] == in.seed.original.values[i] {
			continue
		}
		text = mask(text)
		suffix := ""
		if len(text) > most {
			text, suffix = text[:most], fmt.Sprintf("… (%d bytes)", len(text))
		}
		if slot.form == formBytes {
			text = strconv.Quote(text)
		}
		lines = append(lines, mask(slot.name)+": "+visible(strings.ToValidUTF8(text, ""))+suffix)
	}
	return lines
}

// visible escapes what JSON leaves as it is, but a terminal does not show.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

// arguments returns the arguments of all the steps that the input has.
func (in *input) arguments() (words []string) {
	for i, v := range in.values {
		if in.has(i) && in.seed.slots[i].form == formWords {
			words = append(words, wordsOf(v)...)
		}
	}
	return words
}
