package cause

import (
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// Vocabulary tells the data in a program's output from its wording.
type Vocabulary struct {
	// words holds, in lower case, the words that the case gave to the program.
	words func() map[string]bool
}

// smallWords occur in most messages. One that is only a part of an input, as in
// a.txt or a sentence, does not show that the output took it from that input.
var smallWords = []string{"a", "an", "and", "at", "be", "by", "for", "from", "in", "is", "it", "no", "not", "of", "on", "or", "the", "to", "with"}

// NewVocabulary takes the text that a case gave to both sides.
func NewVocabulary(given []string) *Vocabulary {
	// A long input holds most common words, and would leave no wording at all.
	const readBytes = 4096
	return &Vocabulary{sync.OnceValue(func() map[string]bool {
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
