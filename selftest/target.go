package selftest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

// anyStep is the step of a target that belongs to the case as a whole.
const anyStep = -1

// target is one change that a mutant could make.
type target struct {
	name, channel string
	step          int
	order         mutation.Order
	change        string
	// read returns the aspect of a run that the change alters. It is stable if
	// all of the oracle's runs agree on it, and a mutant has applied if its run
	// does not.
	read func(*observe.Observation) string
	// swapped, if set, reports whether a run has the change itself. One that only
	// lacks the old token or file shows that this was noise after all.
	swapped func(*observe.Observation) bool
	// rehearse makes the change in a copy of an observation, to find out cheaply
	// whether it is worth a launch.
	rehearse func(*observe.Observation)
	// field, if set, returns whether the quoted string around a token is in a run.
	field func(*observe.Observation) bool
	// staged is set when no wrapper can make the change, which rehearse then makes
	// in what a real run showed.
	staged bool
	// suspect is set when the rules seem to remove the target.
	suspect bool
}

// slot is a text within an observation.
type slot struct {
	target
	// place names the text in a report.
	place string
	// byClass is set when mutants of digits and of letters are named apart.
	byClass bool
	// indirect is set when the text is only derived from what the wrapper sees,
	// so that a token cannot be told from its repeats.
	indirect bool
	// get returns the text, or nil if a run has none.
	get func(*observe.Observation) *observe.Content
	set func(o *observe.Observation, text string)
}

const (
	// surveyedBytes is how much of a text is searched for tokens, and
	// mutatedBytes how long a text may be to have one changed.
	surveyedBytes = 1 << 20
	mutatedBytes  = 32 << 20
	// Of tokens with different neighbours, this many are tried, and this many
	// more of those that the rules seem to remove.
	tokensPerText   = 80
	suspectsPerText = 400
)

// head returns up to limit bytes of whole lines. What cannot be read has no
// tokens, and fails where it is compared.
func head(content *observe.Content, limit int64) string {
	if content == nil {
		return ""
	}
	data, _ := content.Bytes.Head(limit)
	text := string(data)
	if last := strings.LastIndexByte(text, '\n'); content.Bytes.Len() > limit && last >= 0 {
		return text[:last+1]
	}
	return text
}

// census counts the tokens of a text, both alone and after the word before them.
type census map[[2]string]int

func takeCensus(text string) census {
	counts := census{}
	for _, t := range mutation.Tokens(text) {
		counts.add(t)
	}
	return counts
}

func (c census) add(t mutation.Token) {
	if c[[2]string{"", t.Text}]++; t.Before != "" {
		c[[2]string{t.Before, t.Text}]++
	}
}

// tokenTargets returns like-for-like changes to the tokens of a slot on which
// the oracle's runs agree.
func (p *planner) tokenTargets(s slot) []target {
	content := s.get(p.runs[0])
	if content == nil || content.Bytes.Len() > mutatedBytes {
		return nil
	}
	text := head(content, surveyedBytes)
	first, second := takeCensus(text), takeCensus(head(s.get(p.runs[1]), surveyedBytes))
	// What the always-on masks take out may be a secret, of which not even a part is shown.
	public := takeCensus(p.mask(text))
	tokens := mutation.Tokens(text)
	removed := p.removedByRules(s, tokens)

	var values, keys []target
	seen, shapes := census{}, map[string]bool{}
	room := map[bool]int{true: suspectsPerText, false: tokensPerText}
	for i, t := range tokens {
		seen.add(t)
		alone, key := [2]string{"", t.Text}, [2]string{t.Before, t.Text}
		if first[key] != second[key] {
			key = alone
		}
		suspect := removed(i)
		if !suspect && room[suspect] == 0 || first[key] != second[key] || public[alone] < first[alone] || p.spared(s, t.Text) {
			continue
		}
		shape := withoutDigits(fmt.Sprint(neighbourhood(tokens, i), suspect))
		if shapes[shape] {
			continue
		}
		if shapes[shape] = true; room[suspect] == 0 {
			p.untried++
			continue
		}
		room[suspect]--
		swap := mutation.Swap{Old: t.Text, Before: key[0], Nth: seen[key] - 1}
		if s.indirect {
			swap.Nth = mutation.Every
		}
		list := &values
		if strings.HasPrefix(text[t.Offset+len(t.Text):], `":`) {
			list = &keys // a binary message has no keys to change, so they come last
		}
		add := func(class, other string) {
			swap.New = other
			target := s.swapTarget(swap, class, text, t.Offset)
			target.suspect = suspect
			*list = append(*list, target)
		}
		for _, other := range mutation.OtherDigits(t.Text) {
			add("digit", other)
		}
		if other := mutation.OtherLetter(t.Text); other != "" {
			add("letter", other)
		}
	}
	return append(values, keys...)
}

// removedByRules guesses which tokens of a slot the rules take out: those that
// have become rarer, both alone and between the same neighbours.
func (p *planner) removedByRules(s slot, tokens []mutation.Token) func(i int) bool {
	if len(p.rules) == 0 {
		return func(int) bool { return false }
	}
	normalized := s.get(p.normalized)
	text := head(normalized, 2*surveyedBytes)
	if normalized != nil && normalized.Data != nil {
		text = normalized.Data.JSON()
	}
	alone, placed := map[string]int{}, map[[3]string]int{}
	count := func(list []mutation.Token, by int) {
		for i, t := range list {
			alone[t.Text] += by
			placed[neighbourhood(list, i)] += by
		}
	}
	count(tokens, 1)
	count(mutation.Tokens(text), -1)
	return func(i int) bool { return alone[tokens[i].Text] > 0 && placed[neighbourhood(tokens, i)] > 0 }
}

func neighbourhood(tokens []mutation.Token, i int) [3]string {
	return [3]string{tokens[max(i-1, 0)].Text, tokens[i].Text, tokens[min(i+1, len(tokens)-1)].Text}
}

func (s slot) swapTarget(swap mutation.Swap, class, text string, offset int) target {
	t := s.target
	t.order.Swap = swap
	place := s.place
	if s.byClass {
		t.name += "-" + class
	}
	if strings.Contains(strings.TrimSuffix(text, "\n"), "\n") && t.order.Op != mutation.RequestPath {
		place = strings.TrimSpace(place + " line " + strconv.Itoa(strings.Count(text[:offset], "\n")+1))
	}
	t.change = describe(place, fmt.Sprintf("%.60q became %.60q", swap.Old, swap.New))
	t.read = func(o *observe.Observation) string {
		counts := takeCensus(head(s.get(o), surveyedBytes))
		return fmt.Sprint(counts[[2]string{swap.Before, swap.Old}], counts[[2]string{swap.Before, swap.New}])
	}
	t.swapped = func(o *observe.Observation) bool {
		return takeCensus(head(s.get(o), surveyedBytes))[[2]string{"", swap.New}] > takeCensus(text)[[2]string{"", swap.New}]
	}
	t.rehearse = func(o *observe.Observation) { s.set(o, swap.Apply(head(s.get(o), mutatedBytes))) }
	if quoted := quotedAround(text, offset); quoted != "" {
		t.field = func(o *observe.Observation) bool { return strings.Contains(head(s.get(o), surveyedBytes), quoted) }
	}
	return t
}

// quotedAround returns the string in double quotes that holds offset, or "".
func quotedAround(text string, offset int) string {
	start := strings.LastIndexByte(text[:offset], '\n') + 1
	length := strings.IndexByte(text[offset:], '"')
	if length < 0 || (strings.Count(text[start:offset], `"`)-strings.Count(text[start:offset], `\"`))%2 == 0 {
		return ""
	}
	return text[strings.LastIndexByte(text[:offset], '"') : offset+length+1]
}

func describe(place, change string) string {
	if place == "" {
		return change
	}
	return place + ": " + change
}

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, text)
}
