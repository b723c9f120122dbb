package cases

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/shell"
)

var placeholderPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$?\$\{\{[^{}\n]*\}\}`) })

// cover hides each placeholder from the shell parser under a variable of the
// same length, so that offsets into the result are offsets into text.
func cover(text string) string {
	return placeholderPattern().ReplaceAllStringFunc(text, func(found string) string {
		return "${" + strings.Repeat("_", len(found)-len("${}")) + "}"
	})
}

func isVariableName(name string) bool { return syntax.ValidName(name) }

// splitCommand splits a command line as a shell would, and expands nothing.
func splitCommand(line string) ([]string, error) {
	var words []string
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(cover(line))) {
		if fault, ok := errors.AsType[syntax.ParseError](err); ok && strings.Contains(fault.Text, "not a valid word") {
			return nil, remedy.Add(fmt.Errorf("the command %q needs a shell", line), `write it as sh -c '... "$@"' sh, or in a script`)
		} else if err != nil {
			return nil, remedy.Add(fmt.Errorf("cannot split the command %q (%w)", line, err), "close its quotes, or write it as a list")
		}
		words = append(words, unquote(line, word.Parts, false))
	}
	return words, nil
}

// unquote removes the quotes of a word's parts, and keeps the rest as typed.
func unquote(line string, parts []syntax.WordPart, quoted bool) string {
	var out strings.Builder
	for _, part := range parts {
		text := line[part.Pos().Offset():min(int(part.End().Offset()), len(line))]
		switch part := part.(type) {
		case *syntax.SglQuoted:
			if part.Dollar {
				out.WriteByte('$')
			}
			out.WriteString(strings.TrimSuffix(text[strings.IndexByte(text, '\'')+1:], "'"))
		case *syntax.DblQuoted:
			if part.Dollar {
				out.WriteByte('$')
			}
			out.WriteString(unquote(line, part.Parts, true))
		case *syntax.Lit:
			for i := 0; i < len(text); i++ {
				if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\\n", text[i+1]) >= 0) {
					if i++; text[i] == '\n' {
						continue
					}
				}
				out.WriteByte(text[i])
			}
		default:
			out.WriteString(text)
		}
	}
	return out.String()
}

// isLiteral reports whether a shell would only remove the quotes of a word.
func isLiteral(word *syntax.Word) bool {
	for i, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if strings.ContainsAny(part.Value, "*?[{") || i == 0 && strings.HasPrefix(part.Value, "~") {
				return false
			}
		case *syntax.SglQuoted:
			if part.Dollar {
				return false
			}
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				if _, plain := inner.(*syntax.Lit); !plain || part.Dollar {
					return false
				}
			}
		default:
			return false
		}
	}
	return true
}

// replaceWords passes each literal word of a shell script through replace.
// What is not valid shell is returned as it is.
func replaceWords(script string, replace func(word string) string) string {
	file, err := syntax.NewParser().Parse(strings.NewReader(cover(script)), "")
	if err != nil || !shell.IsScript(script) {
		return script
	}
	var out strings.Builder
	done := 0
	syntax.Walk(file, func(n syntax.Node) bool {
		if word, ok := n.(*syntax.Word); ok && isLiteral(word) && int(word.Pos().Offset()) >= done {
			text := unquote(script, word.Parts, false)
			if replaced := replace(text); replaced != text {
				out.WriteString(script[done:word.Pos().Offset()] + shell.Quote(replaced))
				done = int(word.End().Offset())
			}
		}
		return true
	})
	return out.String() + script[done:]
}
