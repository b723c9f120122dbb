package match

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/placeholder"
)

// AnyArgs is the word of a pattern that stands for any number of arguments.
const AnyArgs = "**"

// Args reports whether a pattern takes a list of arguments. In a word of the pattern, *
// stands for any text, and a backslash before a * or another backslash makes that plain.
func Args(pattern, args []string) bool {
	return withStars(pattern, args, func(word string) bool { return word == AnyArgs }, takesArg)
}

// ExpandArgs fills in the placeholders of a pattern. Each value, after adapt, takes only itself.
func ExpandArgs(pattern []string, vars placeholder.Vars, adapt func(string) string) (expanded []string, err error) {
	for _, word := range pattern {
		if _, whole := placeholder.Whole(word); !whole {
			word, err = placeholder.Escaped(word, vars, func(value string) string { return quoteArg(adapt(value)) })
			if expanded = append(expanded, word); err != nil {
				return nil, err
			}
			continue
		}
		// A list is several arguments, as it is under "args".
		values, err := placeholder.Args([]string{word}, vars)
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			expanded = append(expanded, quoteArg(adapt(value)))
		}
	}
	return expanded, nil
}

func quoteArg(text string) string { return strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(text) }

// Shared counts the words of a pattern that take one of the arguments, the first twice. It
// tells which of several patterns is nearest to a call.
func Shared(pattern, args []string) (n int) {
	for i, word := range pattern {
		if strings.Trim(word, "*") != "" && slices.ContainsFunc(args, func(arg string) bool { return takesArg(word, arg) }) {
			if n++; i == 0 {
				n++
			}
		}
	}
	return n
}

func takesArg(word, arg string) bool {
	const star = -1
	var units []int
	for i := 0; i < len(word); i++ {
		unit := int(word[i])
		if word[i] == '*' {
			unit = star
		} else if word[i] == '\\' && i+1 < len(word) && (word[i+1] == '*' || word[i+1] == '\\') {
			i++
			unit = int(word[i])
		}
		units = append(units, unit)
	}
	return withStars(units, []byte(arg), func(unit int) bool { return unit == star }, func(unit int, c byte) bool { return unit == int(c) })
}

// withStars matches a list against a pattern in which a star stands for any run of items. Only
// the latest star is ever tried again, so the time is at most the product of the lengths.
func withStars[P, T any](pattern []P, items []T, isStar func(P) bool, takes func(P, T) bool) bool {
	p, star, resume := 0, -1, 0
	for i := 0; i < len(items); {
		switch {
		case p < len(pattern) && isStar(pattern[p]):
			star, resume, p = p, i, p+1
		case p < len(pattern) && takes(pattern[p], items[i]):
			p, i = p+1, i+1
		case star < 0:
			return false
		default:
			resume++
			p, i = star+1, resume
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word P) bool { return !isStar(word) })
}
