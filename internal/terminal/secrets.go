package terminal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Secret is a value of which no part may be shown.
type Secret struct{ Name, Value string }

// piece is a secret or a part of one in a line, and the text to write for it.
type piece struct {
	start, end int
	text       string
}

// leastPiece is the length from which a part counts although the rest is not there.
// Shorter ones are too often ordinary words.
const leastPiece = 8

// isEdge is true of what programs put around a line that they wrap or cut.
func isEdge(r rune) bool {
	return strings.ContainsRune(" |<>$\\.…·↩↳", r) || r >= '─' && r <= '▟'
}

// findSecrets returns, in order, the secrets in each line: whole, wrapped by the program
// over several lines, or cut off.
func findSecrets(lines []string, secrets []Secret) map[int][]piece {
	found := map[int][]piece{}
	for _, s := range secrets {
		part := func(at, from, to int) piece {
			return piece{at, at + to - from, Mark(fmt.Sprintf("characters %d to %d of the secret %s", from+1, to, s.Name))}
		}
		for i, line := range lines {
			for rest := line; strings.Contains(rest, s.Value); {
				at := len(line) - len(rest) + strings.Index(rest, s.Value)
				found[i], rest = append(found[i], piece{at, at + len(s.Value), s.Value}), line[at+len(s.Value):]
			}
			if at, length := headAtEnd(line, s.Value); length > 0 {
				parts, end := []piece{part(at, 0, length)}, length
				for next := i + 1; next < len(lines) && end < len(s.Value); next++ {
					// A line may have been wrapped at a blank.
					end = len(s.Value) - len(strings.TrimLeft(s.Value[end:], " "))
					at, length := continuation(lines[next], s.Value[end:])
					if length == 0 {
						break
					}
					parts, end = append(parts, part(at, end, end+length)), end+length
				}
				if end == len(s.Value) || end >= leastPiece {
					for n, p := range parts {
						found[i+n] = append(found[i+n], p)
					}
				}
			}
			for _, p := range loneParts(line, s.Value) {
				found[i] = append(found[i], part(p[0], p[1], p[2]))
			}
		}
	}
	for _, pieces := range found {
		slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	}
	return found
}

// edges returns the bounds of a line without what stands around it.
func edges(line string) (start, end int) {
	end = len(strings.TrimRightFunc(line, isEdge))
	return end - len(strings.TrimLeftFunc(line[:end], isEdge)), end
}

func commonLength(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// headAtEnd finds the start of a secret with which a line ends.
func headAtEnd(line, secret string) (at, length int) {
	_, end := edges(line)
	for at := max(0, end-len(secret)); at < len(line); at++ {
		if n := commonLength(line[at:], secret); n > 0 && n < len(secret) && at+n >= end {
			return at, n
		}
	}
	return 0, 0
}

// continuation finds the rest of a secret at the start of a line, or as much as the line holds.
func continuation(line, rest string) (at, length int) {
	start, end := edges(line)
	for at := range min(start+1, len(line)) {
		if n := commonLength(line[at:], rest); n > 0 && (n == len(rest) || at+n >= end) {
			return at, n
		}
	}
	return 0, 0
}

// loneParts finds the parts of a secret whose rest is not near: long ones, and its start or
// end where the text is cut. Each has its place in the line, and its bounds in the secret.
func loneParts(line, secret string) (parts [][3]int) {
	for at := 0; at+leastPiece <= len(line); at++ {
		from := strings.Index(secret, line[at:at+leastPiece])
		if from < 0 {
			continue
		}
		n := commonLength(line[at:], secret[from:])
		before, _ := utf8.DecodeLastRuneInString(strings.TrimRight("|"+line[:at], " "))
		after, _ := utf8.DecodeRuneInString(strings.TrimLeft(line[at+n:]+"|", " "))
		if n >= 2*leastPiece || from == 0 && isEdge(after) || from+n == len(secret) && isEdge(before) {
			if n < len(secret) {
				parts = append(parts, [3]int{at, from, from + n})
			}
			at += n - 1
		}
	}
	return parts
}
