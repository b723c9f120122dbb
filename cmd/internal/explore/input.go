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

// input is a value for each part of a seed. Values are shared between inputs, and
// never changed in place.
type input struct {
	seed   *seed
	values []*codec.Value
	// choices holds the statistics of each choice that was made to invent it.
	choices []*choiceStats
}

type digest [16]byte

func (in *input) with(part int, v *codec.Value) *input {
	changed := &input{seed: in.seed, values: slices.Clone(in.values), choices: slices.Clip(in.choices)}
	changed.values[part] = v
	return changed
}

// has reports whether the case is given a part's value.
func (in *input) has(i int) bool {
	part := in.seed.parts[i]
	return part.shape != shapePresence && (part.owner < 0 || in.values[part.owner] == present)
}

func (in *input) noteResult(useful bool) {
	for _, choice := range in.choices {
		choice.note(useful)
	}
}

// encoded returns a part's value as text that no other value has.
func (in *input) encoded(part int) string {
	if in.seed.parts[part].shape == shapeBytes {
		return in.values[part].Text
	}
	return in.values[part].JSON()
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

// valid reports whether a suite can hold a part's value, and a program can be given
// it. A variation may drop a placeholder, but not add one.
func (in *input) valid(part int) bool {
	sh, original := in.seed.parts[part].shape, in.seed.original.encoded(part)
	// A suite reads a body of null as no body.
	ok := len(in.encoded(part)) <= 2*largestInput && in.values[part].Kind != codec.Null
	for node := range nodes(in.values[part]) {
		texts := []string{node.Text}
		for i, member := range node.Members {
			texts = append(texts, member.Key)
			ok = ok && (sh == shapeFields || !slices.ContainsFunc(node.Members[:i], func(m codec.Member) bool { return m.Key == member.Key }))
		}
		for _, text := range texts {
			names := placeholder.Names(text)
			ok = ok && placeholder.Check(text) == nil &&
				!slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(placeholder.Names(original), name) }) &&
				(utf8.ValidString(text) || sh == shapeBytes && len(names) == 0) &&
				(sh != shapeWords || len(text) < 100_000 && !strings.Contains(text, "\x00"))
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
		// With eventually, the expectation says what to wait for, so it stays.
		if step.Eventually == 0 {
			step.Expect = nil
		}
		if timeout > 0 {
			c.Timeout, step.Timeout, step.Eventually = timeout, min(step.Timeout, timeout), min(step.Eventually, timeout)
		}
	}
	for i, part := range in.seed.parts {
		// Arguments are always written out, so that a reader sees what a matrix gave.
		if in.values[i] != in.seed.original.values[i] || part.shape == shapeWords {
			part.set(&c, in.values[i])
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
	for i, part := range in.seed.parts {
		text := in.encoded(i)
		if !in.has(i) || text == "[]" && part.shape == shapeWords || text == "" && strings.HasSuffix(part.name, "stdin") {
			continue
		}
		if part.fixture && in.values[i] == in.seed.original.values[i] {
			continue
		}
		text = mask(text)
		suffix := ""
		if len(text) > most {
			text, suffix = text[:most], fmt.Sprintf("… (%d bytes)", len(text))
		}
		if part.shape == shapeBytes {
			text = strconv.Quote(text)
		}
		lines = append(lines, mask(part.name)+": "+visible(strings.ToValidUTF8(text, ""))+suffix)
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
		if in.has(i) && in.seed.parts[i].shape == shapeWords {
			words = append(words, wordsOf(v)...)
		}
	}
	return words
}
