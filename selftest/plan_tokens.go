package selftest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

// textSource is a text of an observation whose tokens can be changed.
type textSource struct {
	target
	// place names the text in a report.
	place string
	// byClass is set when mutants of digits and of letters are named apart.
	byClass bool
	// indirect is set when the wrapper sees the text in another form. It then cannot count
	// the repeats of a token, and changes all of them.
	indirect bool
	// get returns the text, or nil if a run has none.
	get func(*observe.Observation) *observe.Content
	set func(o *observe.Observation, text string)
}

const (
	// The first scannedBytes of a text are searched for tokens. A text longer than
	// mutatedBytes is not changed.
	scannedBytes = 1 << 20
	mutatedBytes = 32 << 20
	// The limits count tokens with different neighbours. Tokens that the rules seem to
	// remove have a limit of their own.
	tokensPerText       = 80
	hiddenTokensPerText = 400
)

// head returns up to limit bytes of whole lines. It ignores a read error, which the
// comparison reports.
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

// tokenCounts counts the tokens of a text, both alone and after the word before them.
type tokenCounts map[[2]string]int

func countTokens(text string) tokenCounts {
	counts := tokenCounts{}
	for _, t := range mutation.Tokens(text) {
		counts.add(t)
	}
	return counts
}

func (c tokenCounts) add(t mutation.Token) {
	if c[[2]string{"", t.Text}]++; t.Before != "" {
		c[[2]string{t.Before, t.Text}]++
	}
}

// tokenTargets returns changes to the tokens on which the oracle's runs agree. A digit
// stays a digit, and a letter a letter.
func (p *planner) tokenTargets(s textSource) []target {
	content := s.get(p.runs[0])
	if content == nil || content.Bytes.Len() > mutatedBytes {
		return nil
	}
	text := head(content, scannedBytes)
	first, second := countTokens(text), countTokens(head(s.get(p.runs[1]), scannedBytes))
	// A token that the always-on masks remove may be part of a secret, so it gets no target.
	public := countTokens(p.mask(text))
	tokens := mutation.Tokens(text)
	removed := p.removedByRules(s, tokens)

	var values, keys []target
	seen, shapes := tokenCounts{}, map[string]bool{}
	room := map[bool]int{true: hiddenTokensPerText, false: tokensPerText}
	for i, t := range tokens {
		seen.add(t)
		alone, key := [2]string{"", t.Text}, [2]string{t.Before, t.Text}
		if first[key] != second[key] {
			key = alone
		}
		maybeHidden := removed(i)
		if !maybeHidden && room[maybeHidden] == 0 || first[key] != second[key] || public[alone] < first[alone] || p.caseDependsOn(s, t.Text) {
			continue
		}
		shape := withoutDigits(fmt.Sprint(neighbourhood(tokens, i), maybeHidden))
		if shapes[shape] {
			continue
		}
		if shapes[shape] = true; room[maybeHidden] == 0 {
			p.untried++
			continue
		}
		room[maybeHidden]--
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
			target.maybeHidden = maybeHidden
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

// removedByRules guesses which tokens of a text the rules remove: those that are rarer
// after the rules, both alone and between the same neighbours.
func (p *planner) removedByRules(s textSource, tokens []mutation.Token) func(i int) bool {
	if len(p.rules) == 0 {
		return func(int) bool { return false }
	}
	normalized := s.get(p.normalized)
	text := head(normalized, 2*scannedBytes)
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

func (s textSource) swapTarget(swap mutation.Swap, class, text string, offset int) target {
	t := s.target
	t.spec.Swap = swap
	place := s.place
	if s.byClass {
		t.name += "-" + class
	}
	if strings.Contains(strings.TrimSuffix(text, "\n"), "\n") && t.spec.Op != mutation.RequestPath {
		place = strings.TrimSpace(place + " line " + strconv.Itoa(strings.Count(text[:offset], "\n")+1))
	}
	t.change = describe(place, fmt.Sprintf("%.60q became %.60q", swap.Old, swap.New))
	t.read = func(o *observe.Observation) string {
		counts := countTokens(head(s.get(o), scannedBytes))
		return fmt.Sprint(counts[[2]string{swap.Before, swap.Old}], counts[[2]string{swap.Before, swap.New}])
	}
	t.hasChange = func(o *observe.Observation) bool {
		return countTokens(head(s.get(o), scannedBytes))[[2]string{"", swap.New}] > countTokens(text)[[2]string{"", swap.New}]
	}
	t.apply = func(o *observe.Observation) { s.set(o, swap.Apply(head(s.get(o), mutatedBytes))) }
	if quoted := quotedAround(text, offset); quoted != "" {
		t.hasField = func(o *observe.Observation) bool { return strings.Contains(head(s.get(o), scannedBytes), quoted) }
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

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, text)
}
