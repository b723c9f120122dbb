package explore

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// jsonNumbers are at the edges of the usual integer and floating-point types, or
// are written in a way that a program may or may not keep.
var jsonNumbers = []string{
	"0", "1", "-1", "2", "10", "-0", "0.0", "1.0", "1.10", "0.1", "-1.5", "0.5", "2.5", "127", "128", "255", "256", "65535", "65536",
	"2147483647", "2147483648", "-2147483648", "-2147483649", "4294967295", "4294967296", "9007199254740992", "9007199254740993",
	"9223372036854775807", "9223372036854775808", "-9223372036854775808", "18446744073709551616", "100000000000000000000000",
	"0.30000000000000004", "1e3", "1E+2", "1e-7", "1e17", "1e21", "1e308", "1e1000", "-1e1000", "5e-324",
}

// looseNumbers are numbers to some parsers only.
var looseNumbers = []string{"+1", "010", "007", "0x10", ".5", "1.", "1,000", "1_000", "1K", "2M", "1.2.10", "inf", "nan", "-", "٣"}

var oddTexts = []string{
	"", " ", "  ", "\t", "a b", "A", "Z", "é", "É", "e\u0301", "ß", "İ", "日本", "😀", "\u00a0", "\u200b", "\u2028", "\ufeff",
	"\"", "'", "\\", "\\n", "/", "..", "%", "%s", "%20", "+", "&", "=", "<&>", "#", "*", "?", "$", "~", "_", ",", ":", ";", "\x7f", "\x01", "\x1b[0m",
	"\n", "\r", "null", "true",
}

// brokenTexts are what no argument and no JSON string can hold.
var brokenTexts = []string{"\xff", "\x80", "\xc3", "\xe9", "\xc0\xaf", "\xed\xa0\x80", "\x00"}

// lineLengths lie just past common buffer sizes.
var lineLengths = []int{81, 257, 1025, 4097, 8193, 65537}

func (g *generator) number() string {
	if g.oneIn(5) {
		return pick(g.Rand, looseNumbers)
	}
	return pick(g.Rand, jsonNumbers)
}

func (g *generator) oddText() string   { return pick(g.Rand, oddTexts) }
func (g *generator) seedToken() string { return g.corpus.tokens.pick(g.Rand) }

var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\$?\$\{\{.*?\}\}|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[\pL_]+|.`)
})

// tokenize splits text into placeholders, numbers, words and single characters.
func tokenize(text string) []string { return tokenPattern().FindAllString(text, -1) }

func isNumeric(token string) bool { return token != "" && token[0] >= '0' && token[0] <= '9' }

func isWord(token string) bool {
	return token != "" && !strings.ContainsFunc(token, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' })
}

// changeToken changes a random one of the tokens that fit, or else adds one.
func (g *generator) changeToken(tokens []string, fits func(string) bool, change func(string) string) []string {
	var places []int
	for i, token := range tokens {
		if fits(token) {
			places = append(places, i)
		}
	}
	if len(places) == 0 {
		return []string{change(strings.Join(tokens, ""))}
	}
	i := pick(g.Rand, places)
	tokens[i] = change(tokens[i])
	return tokens
}

func replaceToken(fits func(string) bool, invent func(*generator) string) func(*generator, []string) []string {
	return func(g *generator, tokens []string) []string {
		return g.changeToken(tokens, fits, func(string) string { return invent(g) })
	}
}

func (g *generator) nearNumber(literal string) string {
	n, err := strconv.ParseInt(literal, 10, 32)
	if err != nil {
		return pick(g.Rand, jsonNumbers)
	}
	return strconv.FormatInt(pick(g.Rand, []int64{n - 1, n + 1, -n, n * 10, g.Int64N(100)}), 10)
}

var tokenVariations = []variation[[]string]{
	{"an edge number", 1, replaceToken(isNumeric, (*generator).number)},
	{"a near number", 0.3, func(g *generator, tokens []string) []string { return g.changeToken(tokens, isNumeric, g.nearNumber) }},
	{"a number for a word", 0.2, replaceToken(isWord, (*generator).number)},
	{"an odd word", 0.5, replaceToken(isWord, (*generator).oddText)},
	{"a seed's token", 0.4, replaceToken(isWord, (*generator).seedToken)},
	{"another case", 0.3, func(g *generator, tokens []string) []string {
		return g.changeToken(tokens, isWord, func(word string) string {
			if upper := strings.ToUpper(word); upper != word {
				return upper
			}
			return strings.ToLower(word)
		})
	}},
	{"insert odd text", 0.7, func(g *generator, tokens []string) []string { return insertOne(g, tokens, g.oddText()) }},
	{"insert a seed's token", 0.2, func(g *generator, tokens []string) []string { return insertOne(g, tokens, g.seedToken()) }},
	{"pad", 0.3, func(g *generator, tokens []string) []string {
		return slices.Insert(tokens, pick(g.Rand, []int{0, len(tokens)}), pick(g.Rand, []string{" ", "\t", "  ", "-", "0"}))
	}},
	{"add a field", 0.3, func(g *generator, tokens []string) []string {
		return append(tokens, pick(g.Rand, []string{" ", " ", "\t", ",", ":"}), pick(g.Rand, []string{"a", "b", g.number()}))
	}},
	{"join a seed's argument", 0.2, func(g *generator, tokens []string) []string {
		return append(tokens, pick(g.Rand, []string{" ", ",", "|", "+", g.seedToken()}), g.corpus.words.pick(g.Rand))
	}},
	{"drop a token", 0.3, dropOne[string]},
	{"repeat a token", 0.1, repeatOne[string]},
	{"reorder tokens", 0.1, swapTwo[string]},
	{"an empty string", 0.1, func(*generator, []string) []string { return nil }},
	{"a long string", 0.1, func(g *generator, tokens []string) []string {
		return insertOne(g, tokens, strings.Repeat("a", pick(g.Rand, lineLengths)))
	}},
}

func (g *generator) varyString(text string) string {
	return strings.Join(vary(g, tokenVariations, tokenize(text)), "")
}

// withinLine changes a line but not its ending.
func withinLine(line string, change func(string) string) string {
	body := strings.TrimRight(line, "\r\n")
	return change(body) + line[len(body):]
}

var lineVariations = []variation[[]string]{
	{"vary a line", 1, func(g *generator, lines []string) []string {
		if len(lines) == 0 {
			lines = []string{"\n"}
		}
		return changeOne(g, lines, func(line string) string { return withinLine(line, g.varyString) })
	}},
	{"add a similar line", 0.6, func(g *generator, lines []string) []string {
		if len(lines) == 0 {
			return lines
		}
		i := g.IntN(len(lines))
		return slices.Insert(lines, i+g.IntN(2), g.varyString(strings.TrimRight(lines[i], "\r\n"))+"\n")
	}},
	{"drop a line", 0.15, dropOne[string]},
	{"repeat a line", 0.15, repeatOne[string]},
	{"reorder lines", 0.15, swapTwo[string]},
	{"add a seed's line", 0.15, func(g *generator, lines []string) []string { return insertOne(g, lines, g.corpus.lines.pick(g.Rand)) }},
	{"add a blank line", 0.15, func(g *generator, lines []string) []string { return insertOne(g, lines, "\n") }},
	{"no lines", 0.05, func(*generator, []string) []string { return nil }},
	{"no final newline", 0.15, func(_ *generator, lines []string) []string {
		return []string{strings.TrimRight(strings.Join(lines, ""), "\r\n")}
	}},
	{"CRLF", 0.1, func(g *generator, lines []string) []string {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace
		if g.oneIn(3) {
			return changeOne(g, lines, crlf)
		}
		return []string{crlf(strings.Join(lines, ""))}
	}},
	{"a byte order mark", 0.05, func(_ *generator, lines []string) []string { return slices.Insert(lines, 0, "\ufeff") }},
	{"invalid UTF-8", 0.2, func(g *generator, lines []string) []string {
		return insertOne(g, tokenize(strings.Join(lines, "")), pick(g.Rand, brokenTexts))
	}},
	{"a long line", 0.1, func(g *generator, lines []string) []string {
		return insertOne(g, lines, strings.Repeat("a", pick(g.Rand, lineLengths))+"\n")
	}},
	{"many lines", 0.05, func(g *generator, lines []string) []string {
		return slices.Repeat(lines, min(pick(g.Rand, []int{4, 12, 130, 1100}), 4000/max(len(lines), 1)+1))
	}},
}

// varyContent varies a stream or a file. JSON mostly stays JSON.
func (g *generator) varyContent(text string) string {
	if documents := parseDocuments(text); documents != nil && !g.oneIn(6) {
		return writeDocuments(changeOne(g, documents, g.varyJSON))
	}
	return strings.Join(vary(g, lineVariations, splitLines(text)), "")
}
