package cause

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// Vocabulary tells the data in a program's output from its wording.
type Vocabulary struct {
	// words holds, in lower case, the words that the case gave to the program.
	words func() map[string]bool
	given []string
}

// noVocabulary reads a text as if the case had given nothing.
var noVocabulary = &Vocabulary{words: func() map[string]bool { return nil }}

// smallWords occur in most messages. One that is only a part of an input, as in
// a.txt or a sentence, does not show that the output took it from that input.
var smallWords = []string{"a", "an", "and", "at", "be", "by", "for", "from", "in", "is", "it", "no", "not", "of", "on", "or", "the", "to", "with"}

// NewVocabulary takes the text that a case gave to both sides.
func NewVocabulary(given []string) *Vocabulary {
	// A long input holds most common words, and would leave no wording at all.
	const readBytes = 4096
	return &Vocabulary{given: given, words: sync.OnceValue(func() map[string]bool {
		words := map[string]bool{}
		for _, text := range given {
			for _, token := range textdiff.Tokens(strings.ToLower(text[:min(len(text), readBytes)])) {
				if textdiff.IsWord(token) && (len(token) == len(text) || !slices.Contains(smallWords, token)) {
					words[token] = true
				}
			}
		}
		return words
	})}
}

func (v *Vocabulary) has(word string) bool { return v.words()[strings.ToLower(word)] }

// isWhole reports whether the case gave a word as a value of its own, such as an argument.
func (v *Vocabulary) isWhole(word string) bool {
	return slices.ContainsFunc(v.given, func(text string) bool { return strings.TrimSpace(text) == word })
}

// term is a token of a line of output.
type term struct {
	text string
	// data marks a number, a date, a path, a quotation, or a word that the case gave.
	data bool
}

func (t term) wording() bool { return !t.data && textdiff.IsWord(t.text) }

var closingQuotes = map[string]string{`"`: `"`, "'": "'", "`": "'`", "‘": "’", "“": "”", "«": "»", "<": ">", "{": "}"}

func (v *Vocabulary) terms(line string) []term {
	tokens := textdiff.Tokens(line)
	terms := make([]term, len(tokens))
	for i, token := range tokens {
		terms[i] = term{token, textdiff.IsWord(token) && (textdiff.HasDigit(token) || v.has(token) || isCalendarWord(token) || len(token) == 1 && i > 0 && tokens[i-1] == "-")}
	}
	mark := func(from, to int) {
		for i := from; i < to; i++ {
			terms[i].data = true
		}
	}
	for i := 0; i < len(tokens); i++ {
		if i == 0 && len(tokens) > 2 && tokens[0] == `"` && strings.HasSuffix(strings.TrimSpace(line), `"`) {
			continue // a line that is one string is a message like any other
		}
		if closers, opens := closingQuotes[tokens[i]]; opens {
			for j := i + 1; j < len(tokens); j++ {
				if strings.Contains(closers, tokens[j]) && tokens[j-1] != `\` {
					mark(i+1, j)
					i = j
					break
				}
			}
		}
	}
	// Words that are joined as in a path, a file name or an address are one
	// piece of data, and so are those joined to data by a hyphen.
	for i := 0; i < len(tokens); i++ {
		end, compound, words := i, false, false
		for ; end < len(tokens) && (textdiff.IsWord(tokens[end]) || strings.Contains("/.@-~", tokens[end])); end++ {
			inner := end+1 < len(tokens) && textdiff.IsWord(tokens[end+1])
			compound = compound || terms[end].data || tokens[end] == "/" || inner && (tokens[end] == "." || tokens[end] == "@")
			words = words || textdiff.IsWord(tokens[end])
		}
		if compound && words {
			last := end
			for tokens[last-1] == "." {
				last--
			}
			mark(i, last)
		}
		i = end
	}
	return terms
}

// template writes terms with a star for each piece of data.
func template(terms []term) string {
	var text strings.Builder
	for i, t := range terms {
		if !t.data {
			text.WriteString(t.text)
		} else if i == 0 || !terms[i-1].data {
			text.WriteByte('*')
		}
	}
	return strings.TrimSpace(text.String())
}

func isCalendarWord(word string) bool {
	return len(word) >= 3 && 'A' <= word[0] && word[0] <= 'Z' && match.CalendarWord().MatchString(word)
}

// keyWords is how many words of a message identify it. Messages start with what
// went wrong and go on to the details of the case.
const keyWords = 6

var terminalEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`) })

// OfText reads the cause of a hunk, of which either side may be empty.
func (v *Vocabulary) OfText(a, b string) Cause {
	why := v.ofText(a, b, true)
	if v.hasAny(firstLine(a)) || v.hasAny(firstLine(b)) {
		why.literal = noVocabulary.ofText(a, b, false).key
	}
	return why
}

func (v *Vocabulary) hasAny(line string) bool {
	return slices.ContainsFunc(textdiff.Tokens(line), v.has)
}

func (v *Vocabulary) ofText(a, b string, withParts bool) Cause {
	if a == "" || b == "" {
		what := "missing"
		if a == "" {
			what = "extra"
		}
		if textdiff.IsSpace(a + b) {
			return Named(what + " blank lines")
		}
		gist := v.firstWords(firstLine(a + b))
		if gist.key == "" {
			return Named(what + " lines of data").Vague()
		}
		return gist.after(what).vagueIf(onlyLetters(gist.key))
	}
	if why, ok := presentationCause(a, b); ok {
		return why
	}
	if x, y := firstLine(a), firstLine(b); x != y {
		a, b = x, y
	}
	why := v.ofLine(a, b)
	if withParts {
		why.parts = v.partsOf(a, b)
	}
	return why
}

// onlyLetters reports whether no word of a key is longer than a letter. Those are names, not wording.
func onlyLetters(key string) bool {
	return !slices.ContainsFunc(strings.Fields(unmarked(key)), func(word string) bool { return len(word) > 1 })
}

// partsOf returns the cause that each change of a line would have by itself,
// if the line has a few changes.
func (v *Vocabulary) partsOf(a, b string) (keys []string) {
	const fewChanges = 4
	if max(len(a), len(b)) > textdiff.WholeLineBytes {
		return nil
	}
	var changes []textdiff.Edit
	for _, e := range textdiff.TokenEdits(a, b, 0) {
		last := len(changes) - 1
		if last < 0 || !textdiff.IsSpace(a[changes[last].End:e.Start]) {
			changes = append(changes, e)
			continue
		}
		changes[last].New += a[changes[last].End:e.Start] + e.New
		changes[last].End = e.End
	}
	if len(changes) < 2 || len(changes) > fewChanges {
		return nil
	}
	for _, e := range changes {
		if key := v.ofLine(a, a[:e.Start]+e.New+a[e.End:]).key; !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// firstWords identifies a line by its first words.
func (v *Vocabulary) firstWords(line string) Cause {
	terms := v.terms(textdiff.Shorten(line, textdiff.ExcerptBytes))
	var words []string
	for _, t := range terms {
		if t.wording() && len(words) < keyWords {
			words = append(words, slot(t.text))
		}
	}
	return Cause{key: strings.Join(words, " "), title: template(terms)}
}

// presentationCause recognises two texts that say the same in another way.
func presentationCause(a, b string) (Cause, bool) {
	dense := func(text string) string { return strings.Join(strings.Fields(text), "") }
	switch {
	case dense(a) == dense(b):
		return OfSpacing(a, b), true
	case strings.Contains(a+b, "\x1b[") && terminalEscape().ReplaceAllString(a, "") == terminalEscape().ReplaceAllString(b, ""):
		return Named("colours or other terminal escapes"), true
	case strings.EqualFold(a, b) && strings.ToValidUTF8(a+b, "") == a+b:
		return Named("upper and lower case"), true
	}
	return Cause{}, false
}

// OfSpacing names how two texts differ that differ only in white space.
func OfSpacing(a, b string) Cause {
	eachLine := func(text string, cut func(string, string) string) string {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = cut(line, " \t")
		}
		return strings.Join(lines, "\n")
	}
	switch {
	case a == b+"\n":
		return Named("missing final newline")
	case a+"\n" == b:
		return Named("extra final newline")
	case strings.ReplaceAll(a, "\r", "") == strings.ReplaceAll(b, "\r", ""):
		return Named("line endings")
	case eachLine(a, strings.TrimRight) == eachLine(b, strings.TrimRight):
		return Named("trailing space")
	case eachLine(a, strings.TrimLeft) == eachLine(b, strings.TrimLeft):
		return Named("indentation")
	case strings.Count(a, "\n") != strings.Count(b, "\n"):
		return Named("line breaks")
	}
	return Named("spacing")
}

// OfLine reads the cause from two versions of a line. Text that both have is
// context or data. So it looks first at the words that only one has, then at the
// punctuation, and last at the data.
func (v *Vocabulary) OfLine(a, b string) Cause {
	why := v.ofLine(a, b)
	if max(len(a), len(b)) <= textdiff.ExcerptBytes && (v.hasAny(a) || v.hasAny(b)) {
		why.literal = noVocabulary.ofLine(a, b).key
	}
	return why
}

func (v *Vocabulary) ofLine(a, b string) Cause {
	if max(len(a), len(b)) > textdiff.ExcerptBytes {
		a, b, _ = textdiff.FocusText(a, b)
	}
	if why, ok := presentationCause(a, b); ok {
		return why
	}
	if datesRewritten(a, b) {
		return Named("how a date or time is written")
	}
	changed := textdiff.TokenEdits(a, b, 0)
	if len(changed) == 0 {
		return Named("other data").Vague()
	}
	x, y := v.terms(a), v.terms(b)
	label := labelAt(x, changed[0].Start)
	if why, ok := wordingCause(x, y); ok {
		if e := changed[0]; len(changed) == 1 && e.Old != "" && e.New != "" && label != "" && !strings.Contains(e.Old, label) {
			why.fallback = "other words at " + quoted(label)
		}
		return why
	}
	if why, ok := numberCause(a, b, changed[0]); ok {
		return why
	}
	isMark := func(t term) bool { return !t.data && !textdiff.IsWord(t.text) && !textdiff.IsSpace(t.text) }
	if marksA, marksB := extraTerms(x, y, isMark), extraTerms(y, x, isMark); marksA+marksB != "" {
		return Versus(quoted(marksA), quoted(marksB)).About("punctuation")
	}
	if textdiff.Overlap(x, y) == 1 {
		return Named("words in another order")
	}
	what := "other data"
	if first := changed[0]; textdiff.IsNumber(strings.TrimLeft(first.Old, "-")) && textdiff.IsNumber(strings.TrimLeft(first.New, "-")) {
		what = "another number"
	}
	if label != "" {
		why := Cause{key: "data at " + label, title: what + " at " + quoted(label), vague: onlyLetters(label)}
		// A line's only word may be a name, as in a list of counts.
		if isOther := func(t term) bool { return t.wording() && t.text != label }; !slices.ContainsFunc(x, isOther) {
			why.fallback = what + " in " + quoted(strings.ReplaceAll(template(x), label, "*"))
		}
		return why
	}
	return Named(what).Vague()
}

// wordingCause is made of the words that the other line has nowhere.
func wordingCause(a, b []term) (Cause, bool) {
	x, countA := ownWords(a, b)
	y, countB := ownWords(b, a)
	switch {
	case countA+countB == 0:
		return Cause{}, false
	case countA == 0:
		return y.after("the candidate adds").vagueIf(onlyLetters(y.key)), true
	case countB == 0:
		return x.after("the candidate leaves out").vagueIf(onlyLetters(x.key)), true
	}
	why := Cause{key: `"` + x.key + `" vs "` + y.key + `"`, title: quoted(x.title) + " vs " + quoted(y.title), vague: onlyLetters(x.key + " " + y.key)}
	if countA > 3 && countB > 2 {
		// This is a different message. One fix in the candidate removes it, whichever
		// of the oracle's messages it replaces.
		why.key = y.after("the candidate says").key
	}
	return why, true
}

// ownWords returns the first words of terms that others lack, and their number.
func ownWords(terms, others []term) (Cause, int) {
	var words, phrases []string
	const absent = -1
	first, last := absent, 0
	endPhrase := func() {
		if first != absent {
			phrases, first = append(phrases, template(terms[first:last])), absent
		}
	}
	for i, t := range terms {
		if !t.wording() {
			continue
		}
		if slices.ContainsFunc(others, func(o term) bool { return o.text == t.text }) {
			endPhrase()
			continue
		}
		if last = i + 1; first == absent {
			first = i
		}
		if len(words) < keyWords && !slices.Contains(words, slot(t.text)) {
			words = append(words, slot(t.text))
		}
	}
	endPhrase()
	return Cause{key: strings.Join(words, " "), title: strings.Join(phrases, " "+textdiff.Ellipsis+" ")}, len(words)
}

// extraTerms returns, sorted and once each, the chosen terms that a has more of than b.
func extraTerms(a, b []term, chosen func(term) bool) string {
	counts := textdiff.Tally(a)
	for _, t := range b {
		counts[t]--
	}
	var texts []string
	for t, count := range counts {
		if count > 0 && chosen(t) {
			texts = append(texts, t.text)
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, "")
}

// numberCause recognises a number that is written or rounded differently.
// first is the first edit, so both lines agree up to its start.
func numberCause(a, b string, first textdiff.Edit) (Cause, bool) {
	start := len(strings.TrimRight(a[:first.Start], "0123456789.eE+-"))
	start += max(0, strings.IndexAny(a[start:first.Start], "0123456789"))
	number := func(line string) (string, float64, bool) {
		text := line[min(start, len(line)):]
		text = text[:len(text)-len(strings.TrimLeft(text, "0123456789.eE+-"))]
		value, err := strconv.ParseFloat(text, 64)
		return text, value, err == nil
	}
	textA, x, okA := number(a)
	textB, y, okB := number(b)
	decimals := func(text string) int {
		_, fraction, _ := strings.Cut(text, ".")
		return len(fraction)
	}
	switch {
	case !okA || !okB || textA == textB:
		return Cause{}, false
	case x == y && math.Abs(x) < 1<<53:
		return Named("how a number is written"), true
	case math.Abs(x-y) <= 1e-12*math.Abs(x) && max(len(textA), len(textB)) > 15:
		return Named("the precision of a number"), true
	case decimals(textA) != decimals(textB) && math.Abs(x-y) < math.Pow10(-min(decimals(textA), decimals(textB))):
		return Named("the rounding of a number"), true
	}
	return Cause{}, false
}

// labelAt returns the word that says what the data at offset is: the nearest
// before it, or else the nearest after it.
func labelAt(terms []term, offset int64) (label string) {
	for _, t := range terms {
		if offset <= 0 && label != "" {
			break
		}
		if t.wording() {
			label = t.text
		}
		offset -= int64(len(t.text))
	}
	return label
}

// datesRewritten reports whether two lines differ only in the layout of their dates.
func datesRewritten(a, b string) bool {
	// Every date has a year, which is cheaper to look for.
	hasYear := func(line string) bool {
		return slices.ContainsFunc(strings.FieldsFunc(line, func(r rune) bool { return r < '0' || r > '9' }), func(digits string) bool { return len(digits) == 4 })
	}
	if !hasYear(a) || !hasYear(b) || match.Date().ReplaceAllString(a, "\n") != match.Date().ReplaceAllString(b, "\n") {
		return false
	}
	layout := func(line string) string { return withoutDigits(match.CalendarWord().ReplaceAllString(line, "M")) }
	return layout(a) != layout(b)
}
