package cause

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/textdiff"
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// location is "tool: line 3: " or "file.go:3:7: ", which says nothing of the cause.
	location = lazyPattern(`^\S+?(: (line )?[0-9]+|(:[0-9]+)+): `)
	// errorWords tell an error from a log line, and mildStart tells it from a warning.
	errorWords = lazyPattern(`(?i)(error|exception)\b|\b(fatal|panic|fail(ed|ure)?|cannot|can't|couldn't|unable|invalid|illegal|bad|denied|refused|` +
		`missing|unexpected|expect(ed|ing)|unknown|unrecogni[sz]ed|unsupported|undefined|no such|not)\b`)
	mildStart = lazyPattern(`(?i)^(\S+:? )?\W?(\w*warn(ing)?|debug|info|trace|note|notice|hint|usage|deprecated)\b[^:]{0,1}[: ]`)
	// missingFeature matches a message that names something which the program lacks. Its
	// name comes from the input, and yet is the cause: "shopt: not found" is not "[[: not found".
	missingFeature = lazyPattern(`(?i): not found$|\b(not (yet )?(supported|implemented|defined)|unsupported|unimplemented)\b|` +
		`\b(unknown|unrecogni[sz]ed|undefined|illegal|invalid|no such) (\w+ )?` + featureNoun + `\b|\b` + featureNoun + `( \S+)? not found`)
	notFound = lazyPattern(`(\S+): (command )?not found$`)
	noun     = lazyPattern(`\b` + featureNoun + `\b`)
	// errorCount is the line that ends a compiler's errors.
	errorCount = lazyPattern(`^(\S+: )?[0-9]+ (\w+ )?errors?\b`)
	// featureName is a word or a flag, with perhaps a number of arguments or a value.
	featureName = lazyPattern(`^((-+[\pL\pN]|[@$]?[\pL_][\pL\pN_])[\pL\pN_-]*(/[0-9]+)?)$|^(--?[\pL][\pL\pN_-]*)=`)
	// symbol is the first operator in a word such as "a[1]=x".
	symbol       = lazyPattern(`^([\pL\pN_]*)([^\pL\pN_]{1,3})`)
	quotedSymbol = lazyPattern("(?:^| )[\"'`‘]([^\\pL\\pN\\s\"']{1,3})[\"'’](?:$|[ :,)])")
	// notThere matches the error of a step that needs what an earlier one failed to make.
	notThere = lazyPattern(`(?i)not[ _]found|no such|does not exist|^404$`)
)

const (
	featureNoun = `((sub)?command|option|flag|switch|function|builtin|method|operator|keyword|filter|directive|format)`
	// messageWords is how many words of an error message identify it, and fewMessages how
	// many messages of one step are told apart.
	messageWords = 10
	fewMessages  = 4
	readLines    = 200
)

// commonWords are wording in a message, even if a script or a document in the input has them too.
var commonWords = strings.Fields(`argument bad cannot command directory end error expected failed file found function input invalid line
	missing must name number open option parse read set such syntax token type unexpected unknown value variable write`)

// message is one line of a side's stderr.
type message struct {
	// line is as it was written, and text has no location or colour.
	line, text       string
	isError, feature bool
}

// messages reads the lines of stderr that the other side did not write too.
func messages(stderr, other string) (list []message) {
	shared := textdiff.Tally(strings.Split(other, "\n"))
	for line := range strings.SplitSeq(stderr, "\n") {
		if shared[line] > 0 || textdiff.IsSpace(line) {
			continue
		}
		text := terminalEscape().ReplaceAllString(textdiff.Shorten(line, textdiff.WholeLineBytes*2), "")
		indented := text != strings.TrimLeft(text, " \t")
		text = location().ReplaceAllString(strings.TrimSpace(text), "")
		// A line that points at the input explains the heading above it. Other indented
		// lines are quotations or a stack.
		if pointer, ok := strings.CutPrefix(text, "^"); ok && len(list) > 0 && errorWords().MatchString(pointer) {
			text, indented, list = strings.TrimLeft(pointer, "^~ "), false, list[:len(list)-1]
		}
		if indented && len(list) > 0 {
			continue
		}
		m := message{line: line, text: text, feature: missingFeature().MatchString(text)}
		m.isError = (m.feature || errorWords().MatchString(text)) && !mildStart().MatchString(text) && !errorCount().MatchString(text)
		if list = append(list, m); len(list) == readLines {
			break
		}
	}
	return list
}

// rewords reports whether two messages seem to say the same.
func (m message) rewords(other message) bool {
	if name := notFound().FindStringSubmatch(m.text); name != nil {
		return strings.HasSuffix(other.text, "not found") && strings.Contains(other.text, name[1]+": ") && strings.Count(other.text, ": ") == strings.Count(m.text, ": ")
	}
	// "unknown flag" rewords "bad flag", but no other message that has the same name in it.
	if m.feature && !other.feature {
		return strings.Contains(other.text, cmp.Or(noun().FindString(m.text), "\n"))
	}
	telling := func(text string) []string {
		return slices.DeleteFunc(strings.Fields(strings.ToLower(text)), func(word string) bool {
			word = strings.Trim(word, quotesAndStops)
			return word == "" || word == "error" || slices.Contains(smallWords, word) || m.feature && slices.Contains(commonWords, word)
		})
	}
	theirs := telling(other.text)
	return slices.ContainsFunc(telling(m.text), func(word string) bool {
		return slices.ContainsFunc(theirs, func(t string) bool { return strings.Trim(t, quotesAndStops) == strings.Trim(word, quotesAndStops) })
	})
}

const quotesAndStops = "\"'`‘’“”:,."

// Complaint is the error messages that only one side wrote in a step.
type Complaint struct {
	Cause
	// Feature is set if a message names something that the side lacks.
	Feature bool
	// Echo is set if the case gave every word of the message, so that it names no cause.
	Echo  bool
	lines []string
}

// Complaint reads what a side wrote on stderr beyond the other side's errors, however it
// words those. If the side alone failed, it need not sound like an error.
func (v *Vocabulary) Complaint(side, stderr, other string, failed bool) *Complaint {
	own, theirs := messages(stderr, other), messages(other, stderr)
	chosen := slices.DeleteFunc(slices.Clone(own), func(m message) bool { return !m.isError || slices.ContainsFunc(theirs, m.rewords) })
	if len(chosen) == 0 && failed {
		// Both sides have this error, and only one stops at it.
		chosen = slices.DeleteFunc(slices.Clone(own), func(m message) bool { return !m.isError })
		chosen = chosen[max(len(chosen)-1, 0):]
	}
	if len(chosen) == 0 && failed && len(own) > 0 && len(theirs) == 0 {
		// The reason follows any warnings, and the heading of a traceback.
		at := slices.IndexFunc(own, func(m message) bool { return !mildStart().MatchString(m.text) && !strings.HasSuffix(m.text, ":") })
		chosen = own[max(at, 0):][:1]
	}
	if len(chosen) == 0 {
		return nil
	}
	says := func(m message, words *Vocabulary) Cause { return words.wordsOf(m).after(side + " says") }
	c := &Complaint{Cause: says(chosen[0], v), Echo: v.echoes(chosen[0])}
	var keys []string
	for _, m := range chosen {
		c.Feature, c.lines = c.Feature || m.feature, append(c.lines, m.line)
		if key := says(m, v).key; !slices.Contains(keys, key) && len(keys) < fewMessages {
			keys = append(keys, key)
		}
	}
	c.literal = says(chosen[0], noVocabulary).key
	if len(keys) > 1 {
		const more = ", then other errors"
		c.key, c.title, c.literal, c.parts = c.key+more, c.title+more, c.literal+more, keys
	}
	c.Cause = c.Cause.In("stderr")
	return c
}

// echoes reports whether the input has every word of a message, and has its start as written.
func (v *Vocabulary) echoes(m message) bool {
	words := strings.Fields(m.text)
	start := strings.Join(words[:min(len(words), 2)], " ")
	return v.wordsOf(m).key == "" ||
		!m.feature && v.firstWords(m.line).key == "" && slices.ContainsFunc(v.given, func(text string) bool { return strings.Contains(text, start) })
}

// OfMessages is OfText for two messages that start with a location, which would otherwise
// make all messages look alike. It reports false for any other text.
func (v *Vocabulary) OfMessages(a, b string) (Cause, bool) {
	a, b = firstLine(a), firstLine(b)
	x, y := location().ReplaceAllString(a, ""), location().ReplaceAllString(b, "")
	switch {
	case x == "" || y == "" || x == a && y == b || a[:len(a)-len(x)] == b[:len(b)-len(y)]:
		return Cause{}, false
	case x == y:
		return Named("the location before a message"), true
	}
	return v.OfText(x, y), true
}

// Holds reports whether text has one of the messages.
func (c *Complaint) Holds(text string) bool {
	return slices.ContainsFunc(c.lines, func(line string) bool { return strings.Contains(text, line) })
}

// Ending puts how the steps ended in the title. It is no part of the key: one message
// is one cause, whatever the program went on to do.
func (c *Complaint) Ending(exits string) {
	c.title = textdiff.Shorten("exit: "+exits+", "+strings.TrimPrefix(c.title, "stderr: "), titleBytes)
}

// withoutEnding undoes Ending, for a group whose cases end in several ways.
func withoutEnding(title string) string {
	if _, rest, ok := strings.Cut(title, ", "); ok && strings.HasPrefix(title, "exit: ") && strings.Contains(rest, " says ") {
		return "stderr: " + rest
	}
	return title
}

// SaysNotThere reports whether a status or a message is about something that does not exist.
func SaysNotThere(text string) bool { return notThere().MatchString(text) }

// wordsOf identifies a message by its first words.
func (v *Vocabulary) wordsOf(m message) Cause {
	if m.feature {
		return v.featureWords(m.text)
	}
	terms := v.terms(m.text)
	plain := noVocabulary.terms(m.text)
	// In "export: x: bad name", the first word is the part of the program that speaks.
	speaker := strings.Count(m.text, ": ") > 1 && len(terms) > 1 && terms[1].text == ":"
	// A syntax error names a rule of the grammar, and so has no word that could be a name.
	mark := slot
	if lower := strings.ToLower(m.text); strings.Contains(lower, "syntax") || strings.Contains(lower, "unexpected") {
		mark = fixed
	}
	var words []string
	for i, t := range terms {
		if (i == 0 && speaker || slices.Contains(commonWords, strings.ToLower(t.text))) && !v.isWhole(t.text) {
			terms[i].data = plain[i].data
		}
		if terms[i].wording() && len(words) < messageWords {
			words = append(words, mark(t.text))
		}
	}
	title := template(terms)
	if found := quotedSymbol().FindStringSubmatch(m.text); found != nil && !v.isWhole(found[1]) {
		words, title = append(words, fixed(found[1])), withSymbol(terms, found[1])
	}
	return Cause{key: strings.Join(words, " "), title: title}
}

// withSymbol is template, but keeps a quoted operator.
func withSymbol(terms []term, symbol string) string {
	for i, t := range terms {
		terms[i].data = t.data && !strings.Contains(symbol, t.text)
	}
	return template(terms)
}

// featureWords keeps every name and flag of a message, unless the case gave it as a whole value.
func (v *Vocabulary) featureWords(text string) Cause {
	var keys, title []string
	for _, field := range strings.Fields(text) {
		word, kept := strings.Trim(field, quotesAndStops), "*"
		if name := featureName().FindStringSubmatch(word); name != nil {
			if word[0] == '-' || !v.isWhole(word) {
				kept = name[1] + name[4]
			}
		} else if len(word) == 2 && strings.ContainsAny(word[:1], `%\`) {
			kept = word
		} else if parts := symbol().FindStringSubmatch(word); parts != nil && !strings.ContainsAny(parts[2][:1], "/.<") {
			if kept = parts[2]; parts[1] != "" {
				kept = "*" + kept
			}
		}
		if kept != "*" && len(keys) < messageWords {
			keys = append(keys, fixed(kept))
		}
		title = append(title, strings.Replace(field, word, kept, min(len(word), 1)))
	}
	return Cause{key: strings.Join(keys, " "), title: strings.Join(title, " ")}
}
