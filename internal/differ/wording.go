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
		return cause{what + " " + gist.key, what + " " + quoted(gist.title)}
	}
	if why, ok := presentationCause(a, b); ok {
		return why
	}
	if x, y := firstLine(a), firstLine(b); x != y {
		return v.lineCause(x, y)
	}
	return v.lineCause(a, b)
}

// gist identifies a line by its first words.
func (v *vocabulary) gist(line string) cause {
	terms := v.terms(shorten(line, excerptBytes))
	var words []string
	for _, t := range terms {
		if t.wording() && len(words) < keyWords {
			words = append(words, t.text)
		}
	}
	return cause{strings.Join(words, " "), template(terms)}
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
	x, y := v.terms(a), v.terms(b)
	if why, ok := wordingCause(x, y); ok {
		return why
	}
	changed := tokenEdits(a, b, 0)
	if len(changed) == 0 {
		return named("other data")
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
	if label := labelAt(x, changed[0].start); label != "" {
		return cause{"data at " + label, what + " at " + quoted(label)}
	}
	return named(what)
}

// wordingCause is made of the words that the other line has nowhere.
func wordingCause(a, b []term) (cause, bool) {
	own := func(terms, others []term) (key, title string) {
		var words []string
		first, last := len(terms), 0
		for i, t := range terms {
			if !t.wording() || slices.ContainsFunc(others, func(o term) bool { return o.text == t.text }) {
				continue
			}
			first, last = min(first, i), i+1
			if len(words) < keyWords && !slices.Contains(words, t.text) {
				words = append(words, t.text)
			}
		}
		return strings.Join(words, " "), template(terms[min(first, last):last])
	}
	keyA, titleA := own(a, b)
	keyB, titleB := own(b, a)
	why := cause{key: keyA + " / " + keyB}
	if strings.Count(keyA, " ") >= 3 && strings.Count(keyB, " ") >= 2 {
		// Another message altogether. The fix lies where the candidate prints it,
		// whichever of the oracle's it stands for.
		why.key = "says " + keyB
	}
	switch {
	case keyA+keyB == "":
		return cause{}, false
	case keyA == "":
		why.title = "the candidate adds " + quoted(titleB)
	case keyB == "":
		why.title = "the candidate leaves out " + quoted(titleA)
	default:
		why.title = quoted(titleA) + " vs " + quoted(titleB)
	}
	return why, true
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
