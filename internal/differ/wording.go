package differ

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// keyWords is how many words of a message identify it. Messages start with what
// went wrong and go on to the details of the case.
const keyWords = 6

var terminalEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`) })

// textCause reads the cause of a hunk, of which either side may be empty.
func (v *vocabulary) textCause(a, b string) cause {
	if a == "" || b == "" {
		what := "missing"
		if a == "" {
			what = "extra"
		}
		if isSpace(a + b) {
			return named(what + " blank lines")
		}
		gist := v.gist(firstLine(a + b))
		if gist.key == "" {
			return named(what + " lines of data")
		}
		return gist.after(what)
	}
	if why, ok := presentationCause(a, b); ok {
		return why
	}
	if x, y := firstLine(a), firstLine(b); x != y {
		a, b = x, y
	}
	why := v.lineCause(a, b)
	why.parts = v.partsOf(a, b)
	return why
}

// partsOf returns the cause that each change of a line would have by itself,
// if the line has a few changes.
func (v *vocabulary) partsOf(a, b string) (keys []string) {
	const fewChanges = 4
	if max(len(a), len(b)) > wholeLineBytes {
		return nil
	}
	var changes []edit
	for _, e := range tokenEdits(a, b, 0) {
		last := len(changes) - 1
		if last < 0 || !isSpace(a[changes[last].end:e.start]) {
			changes = append(changes, e)
			continue
		}
		changes[last].new += a[changes[last].end:e.start] + e.new
		changes[last].end = e.end
	}
	if len(changes) < 2 || len(changes) > fewChanges {
		return nil
	}
	for _, e := range changes {
		if key := v.lineCause(a, a[:e.start]+e.new+a[e.end:]).key; !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// gist identifies a line by its first words.
func (v *vocabulary) gist(line string) cause {
	terms := v.terms(shorten(line, excerptBytes))
	var words []string
	for _, t := range terms {
		if t.wording() && len(words) < keyWords {
			words = append(words, slot(t.text))
		}
	}
	return cause{key: strings.Join(words, " "), title: template(terms)}
}

// presentationCause recognises two texts that say the same in another way.
func presentationCause(a, b string) (cause, bool) {
	dense := func(text string) string { return strings.Join(strings.Fields(text), "") }
	switch {
	case dense(a) == dense(b):
		return spacingCause(a, b), true
	case strings.Contains(a+b, "\x1b[") && terminalEscape().ReplaceAllString(a, "") == terminalEscape().ReplaceAllString(b, ""):
		return named("colours or other terminal escapes"), true
	case strings.EqualFold(a, b) && strings.ToValidUTF8(a+b, "") == a+b:
		return named("upper and lower case"), true
	}
	return cause{}, false
}

// spacingCause names how two texts differ that differ only in white space.
func spacingCause(a, b string) cause {
	eachLine := func(text string, trim func(string, string) string) string {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = trim(line, " \t")
		}
		return strings.Join(lines, "\n")
	}
	switch {
	case a == b+"\n":
		return named("missing final newline")
	case a+"\n" == b:
		return named("extra final newline")
	case strings.ReplaceAll(a, "\r", "") == strings.ReplaceAll(b, "\r", ""):
		return named("line endings")
	case eachLine(a, strings.TrimRight) == eachLine(b, strings.TrimRight):
		return named("trailing space")
	case eachLine(a, strings.TrimLeft) == eachLine(b, strings.TrimLeft):
		return named("indentation")
	case strings.Count(a, "\n") != strings.Count(b, "\n"):
		return named("line breaks")
	}
	return named("spacing")
}

// lineCause reads the cause from two versions of a line. What both have is
// context or data, wherever it stands, so the cause lies in the words that only
// one has; failing those in the punctuation, and last in the data.
func (v *vocabulary) lineCause(a, b string) cause {
	if max(len(a), len(b)) > excerptBytes {
		a, b, _ = focusText(a, b)
	}
	if why, ok := presentationCause(a, b); ok {
		return why
	}
	if datesRewritten(a, b) {
		return named("how a date or time is written")
	}
	changed := tokenEdits(a, b, 0)
	if len(changed) == 0 {
		return named("other data")
	}
	x, y := v.terms(a), v.terms(b)
	label := labelAt(x, changed[0].start)
	if why, ok := wordingCause(x, y); ok {
		if e := changed[0]; len(changed) == 1 && e.old != "" && e.new != "" && label != "" && !strings.Contains(e.old, label) {
			why.fallback = "other words at " + quoted(label)
		}
		return why
	}
	if why, ok := numberCause(a, b, changed[0]); ok {
		return why
	}
	isMark := func(t term) bool { return !t.data && !isWord(t.text) && !isSpace(t.text) }
	if marksA, marksB := surplus(x, y, isMark), surplus(y, x, isMark); marksA+marksB != "" {
		return versus(quoted(marksA), quoted(marksB)).about("punctuation")
	}
	if overlap(x, y) == 1 {
		return named("words in another order")
	}
	what := "other data"
	if first := changed[0]; isNumber(strings.TrimLeft(first.old, "-")) && isNumber(strings.TrimLeft(first.new, "-")) {
		what = "another number"
	}
	if label != "" {
		why := cause{key: "data at " + label, title: what + " at " + quoted(label)}
		// A line's only word may be a name, as in a list of counts.
		if isOther := func(t term) bool { return t.wording() && t.text != label }; !slices.ContainsFunc(x, isOther) {
			why.fallback = what + " in " + quoted(strings.ReplaceAll(template(x), label, "*"))
		}
		return why
	}
	return named(what)
}

// wordingCause is made of the words that the other line has nowhere.
func wordingCause(a, b []term) (cause, bool) {
	x, countA := ownWords(a, b)
	y, countB := ownWords(b, a)
	switch {
	case countA+countB == 0:
		return cause{}, false
	case countA == 0:
		return y.after("the candidate adds"), true
	case countB == 0:
		return x.after("the candidate leaves out"), true
	}
	why := cause{key: `"` + x.key + `" vs "` + y.key + `"`, title: quoted(x.title) + " vs " + quoted(y.title)}
	if countA > 3 && countB > 2 {
		// Another message altogether. The fix lies where the candidate prints it,
		// whichever of the oracle's it stands for.
		why.key = y.after("the candidate says").key
	}
	return why, true
}

// ownWords returns the first words of terms that others lack, and their number.
func ownWords(terms, others []term) (cause, int) {
	var words, phrases []string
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
	return cause{key: strings.Join(words, " "), title: strings.Join(phrases, " "+ellipsis+" ")}, len(words)
}

// surplus returns, sorted and once each, the chosen terms that a has more of than b.
func surplus(a, b []term, chosen func(term) bool) string {
	counts := tally(a)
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
func numberCause(a, b string, first edit) (cause, bool) {
	start := len(strings.TrimRight(a[:first.start], "0123456789.eE+-"))
	start += max(0, strings.IndexAny(a[start:first.start], "0123456789"))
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
		return cause{}, false
	case x == y && math.Abs(x) < 1<<53:
		return named("how a number is written"), true
	case math.Abs(x-y) <= 1e-12*math.Abs(x) && max(len(textA), len(textB)) > 15:
		return named("the precision of a number"), true
	case decimals(textA) != decimals(textB) && math.Abs(x-y) < math.Pow10(-min(decimals(textA), decimals(textB))):
		return named("the rounding of a number"), true
	}
	return cause{}, false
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
