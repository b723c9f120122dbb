// Package mutation makes one small change to what a real program does. It does so in a
// process that wraps the program, or in a proxy for its requests or responses.
package mutation

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/match"
)

// Op is a kind of change.
type Op uint8

// The changes. None uses the same wrapper and proxies, and changes nothing.
const (
	None Op = iota
	// Idle exits with 0 and does not start the program.
	Idle
	// EmptyResponse answers 200 without asking the endpoint.
	EmptyResponse
	ExitCode
	StreamToken
	FinalNewline
	FileToken
	FileMode
	FileName
	FileMissing
	FileExtra
	RequestPath
	RequestQuery
	RequestHeader
	RequestBody
	RequestDrop
	RequestRepeat
	ResponseStatus
	ResponseHeader
	ResponseBody
)

// OnFiles reports whether op changes a file.
func (op Op) OnFiles() bool { return op >= FileToken && op <= FileExtra }

// OnRequests reports whether op changes a request to the stub.
func (op Op) OnRequests() bool { return op >= RequestPath && op <= RequestRepeat }

// Spec says what to change.
type Spec struct {
	Op   Op
	Swap Swap
	// Streams lists the descriptors that pass through the wrapper.
	Streams []int
	// File is a path below the folder Root. With Glob set it is a pattern, for
	// the first regular file that matches and is not in Except.
	Root, File string
	Glob       bool
	Except     []string
	Request    Selector
	// Name is a header or a query parameter. A header with no Swap is added.
	Name string
	// GroupSignal names a signal that is sent to the whole process group, and so
	// must not be forwarded as well.
	GroupSignal string
}

// Selector picks the nth request, from 0, of those to a route, or of all if
// Method is empty.
type Selector struct {
	Method, Path string
	Nth          int
}

// Counts reports whether a request is among those that Nth counts.
func (s Selector) Counts(method, path string) bool {
	return s.Method == "" || s.Method == method && s.Path == path
}

// AddedValue is the content of an added file or header.
const AddedValue = "mutant"

// OtherCode returns the exit code or HTTP status that a mutant gives for code.
func OtherCode(code int) int { return code ^ 1 }

// OtherMode returns the permission bits that a mutant gives for mode.
func OtherMode(mode uint32) uint32 { return mode ^ 0o004 }

// Token is a unit of text that is either stable or noise as a whole: a word, a
// number, an id, a path or a timestamp.
type Token struct {
	Text string
	// Before is the preceding token of the line, unless that has digits.
	Before string
	Offset int
}

// Tokens returns the tokens of text. None spans lines, so a stream may be given
// a line at a time.
func Tokens(text string) []Token {
	var tokens []Token
	offset := 0
	for line := range strings.Lines(text) {
		var times [][]int
		if strings.Contains(line, ":") && strings.ContainsAny(line, digits) {
			times = match.Timestamp().FindAllStringIndex(line, -1)
		}
		before := ""
		for i := 0; i < len(line); {
			end := wordEnd(line, i)
			if len(times) > 0 && times[0][0] <= max(i, end-1) {
				end, times = max(end, times[0][1]), times[1:]
			}
			if end == i {
				_, size := utf8.DecodeRuneInString(line[i:])
				i += size
				continue
			}
			tokens = append(tokens, Token{line[i:end], before, offset + i})
			if before, i = line[i:end], end; strings.ContainsAny(before, digits) {
				before = ""
			}
		}
		offset += len(line)
	}
	return tokens
}

const digits = "0123456789"

func wordEnd(line string, start int) int {
	end, previous := start, ' '
	for end < len(line) {
		r, size := utf8.DecodeRuneInString(line[end:])
		next, _ := utf8.DecodeRuneInString(line[end+size:])
		joins := end > start && isWordRune(next) &&
			(strings.ContainsRune("-./+", r) || r == ':' && unicode.IsDigit(previous) && unicode.IsDigit(next))
		if !isWordRune(r) && !joins {
			break
		}
		end, previous = end+size, r
	}
	return end
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// OtherDigits returns token with its last digit changed, and with the last of
// its first number, since a rule may cover only a part of it.
func OtherDigits(token string) []string {
	first, last := strings.IndexAny(token, digits), strings.LastIndexAny(token, digits)
	if first < 0 {
		return nil
	}
	// An even digit goes up and an odd one down, unless it would become a zero,
	// so that a time stays a time and a number gets no leading zero.
	at := func(i int) string { return token[:i] + string("1232547698"[token[i]-'0']) + token[i+1:] }
	first = len(token) - len(strings.TrimLeft(token[first:], digits)) - 1
	if first == last {
		return []string{at(last)}
	}
	return []string{at(last), at(first)}
}

// OtherLetter returns token with its last letter changed to one of the same
// kind, case and length, or "" if it has none. A boolean stays one.
func OtherLetter(token string) string {
	switch token {
	case "true":
		return "false"
	case "false":
		return "true"
	}
	i := strings.LastIndexFunc(token, unicode.IsLetter)
	if i < 0 {
		return ""
	}
	r, size := utf8.DecodeRuneInString(token[i:])
	for _, other := range []rune{r + 1, r - 1, r + 2, r - 2} {
		leavesHex := r == 'f' && other == 'g' || r == 'F' && other == 'G'
		if unicode.IsLetter(other) && unicode.IsUpper(other) == unicode.IsUpper(r) && utf8.RuneLen(other) == size && !leavesHex {
			return token[:i] + string(other) + token[i+size:]
		}
	}
	return ""
}

// Swap replaces a token. It finds it by its text, since noise shifts offsets.
type Swap struct {
	Old, New string
	// Before, if set, must equal the token's Before.
	Before string
	// Nth counts the matching tokens from 0, or is Every.
	Nth int
}

// Every is the Nth of a swap that replaces each matching token.
const Every = -1

// matches reports whether t is one of the tokens that Nth counts.
func (s Swap) matches(t Token) bool {
	return t.Text == s.Old && (s.Before == "" || t.Before == s.Before)
}

// Apply returns text with the swap made.
func (s Swap) Apply(text string) string { return (&swapper{Swap: s}).next(text) }

// applyToBody also finds a string in a binary message, where the length prefix may
// look like a part of the string's first token.
func (s Swap) applyToBody(body string) string {
	swapped := s.Apply(body)
	if swapped == body && len(s.Old) == len(s.New) && len(s.Old) > 1 && strings.ContainsFunc(body, isBinaryRune) {
		return strings.Replace(body, s.Old, s.New, 1)
	}
	return swapped
}

func isBinaryRune(r rune) bool { return r < ' ' && r != '\r' && r != '\t' }

// swapper makes a swap in a text that comes in pieces.
type swapper struct {
	Swap
	seen int
}

func (s *swapper) next(text string) string {
	if s.Old == "" || s.Nth != Every && s.seen > s.Nth {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		done := 0
		if strings.Contains(line, s.Old) {
			for _, t := range Tokens(line) {
				if !s.matches(t) {
					continue
				}
				if s.seen++; s.Nth == Every || s.seen == s.Nth+1 {
					out.WriteString(line[done:t.Offset] + s.New)
					done = t.Offset + len(t.Text)
				}
			}
		}
		out.WriteString(line[done:])
	}
	return out.String()
}
