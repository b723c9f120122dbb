package runner

import (
	"os"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/differ"
)

const shell = "/bin/sh"

// scriptCommand returns the command line that runs a script. One that starts
// with #! must be in a file, which save makes; naming its interpreter spares
// the file from being executed while a fork still holds it open.
func scriptCommand(text string, stopOnError bool, save func(text string) (string, error)) ([]string, error) {
	line, _, _ := strings.Cut(text, "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok && strings.TrimSpace(rest) != "" {
		path, err := save(text)
		interpreter, argument, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if argument = strings.TrimSpace(argument); argument != "" {
			return []string{interpreter, argument, path}, err
		}
		return []string{interpreter, path}, err
	}
	if stopOnError {
		return []string{shell, "-ec", text, "sh"}, nil
	}
	return []string{shell, "-c", text, "sh"}, nil
}

// writeExecutable makes a new file that can be run at once: no fork may happen
// while it is open, or the child's copy would make it busy (ETXTBSY).
func writeExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

func singleQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// readableQuote quotes a word for a person to paste: only where it must, and
// with control characters written out.
func readableQuote(word string) string {
	if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil {
		return quoted
	}
	if quoted, err := syntax.Quote(word, syntax.LangBash); err == nil {
		return quoted
	}
	return singleQuote(word)
}

func joinQuoted(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

// tail returns the last lines of a script's output, indented, to end a message
// with. It masks before it cuts, since half a secret is no longer recognised.
func tail(output []byte, mask func(string) string) string {
	const lines, width = 20, 400
	text := strings.TrimSpace(mask(string(output)))
	if text == "" {
		return ""
	}
	all := strings.Split(text, "\n")
	var b strings.Builder
	if len(all) > lines {
		all = all[len(all)-lines:]
		b.WriteString("\n  ...")
	}
	for _, line := range all {
		if len(line) > width {
			line = line[:width] + "..."
		}
		readable, _ := differ.Excerpt([]byte(line))
		b.WriteString("\n  " + readable)
	}
	return b.String()
}
