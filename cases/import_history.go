package cases

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/shell"
)

// maxCommandLines bounds the search for the end of a command.
const maxCommandLines = 500

// A commandLine is one command of a file, which may go on over several lines.
type commandLine struct {
	line   int
	text   string
	parsed *syntax.File
	// fault says why the text is no command, and is then set in place of parsed.
	fault string
	// prompted is set for a command that a transcript shows.
	prompted bool
}

// A commandReader finds the commands in a list, a shell's history or a transcript.
type commandReader struct {
	name string
	// program is empty while it is not known.
	program  string
	lines    []string
	commands []commandLine
	// plain is set for a file whose form does not show that it holds commands.
	plain bool
	// output counts the lines of a transcript that have no prompt.
	output int
}

type historyPatterns struct{ zsh, listed, stamp, fishWord, inWord, escape *regexp.Regexp }

var history = sync.OnceValue(func() historyPatterns {
	return historyPatterns{
		zsh: regexp.MustCompile(`^: *\d+:\d+;`),
		// What "history" prints: a number, and maybe a date and a time.
		listed:   regexp.MustCompile(`^\s*\d+(\* +|  +|\t)(\[?(\d[\d./-]+[ T]+)?\d\d?:\d\d(:\d\d)?\]? +)?`),
		stamp:    regexp.MustCompile(`^#\d{9,}$`),
		fishWord: regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\\.`),
		inWord:   regexp.MustCompile(`(^|\s)\pL+$`),
		// The colours and titles that "script" saves.
		escape: regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))\r?`),
	}
})

// readCommands returns a reader that has read all of file.
func readCommands(file *source.File, program string) *commandReader {
	r := &commandReader{name: strings.ToLower(filepath.Base(file.Path)), program: program, lines: strings.Split(file.Text, "\n")}
	for i, line := range r.lines {
		// Unseen spaces would keep a backslash or a here-document from ending a line,
		// and a crash leaves zero bytes in a history.
		r.lines[i] = strings.TrimLeft(strings.TrimRight(line, " \t\r"), "\x00")
	}
	has := func(test func(string) bool) bool { return slices.ContainsFunc(r.lines, test) }
	switch {
	case has(history().zsh.MatchString) || strings.Contains(r.name, "zsh_history") || r.name == ".zhistory" || r.name == ".histfile":
		r.readZsh()
	case has(func(line string) bool { return strings.HasPrefix(line, "- cmd: ") }) && has(func(line string) bool { return strings.HasPrefix(line, "  when: ") }):
		r.readFish()
	case r.isMarkup():
		r.readMarkup()
	default:
		r.plain = !r.readBlock(0, len(r.lines))
	}
	return r
}

// repairHistory returns data as UTF-8. zsh stores some bytes of a character as 0x83
// and the byte with one bit changed. Any other bad byte becomes a zero, which marks
// its line as no command.
func repairHistory(data []byte) (text []byte) {
	for line := range bytes.Lines(data) {
		if !utf8.Valid(line) {
			var plain []byte
			for i := 0; i < len(line); i++ {
				if line[i] == 0x83 && i+1 < len(line) && line[i+1] != '\n' {
					i++
					plain = append(plain, line[i]^0x20)
				} else {
					plain = append(plain, line[i])
				}
			}
			line = bytes.ToValidUTF8(plain, []byte("?\x00"))
		}
		text = append(text, line...)
	}
	return text
}

// readZsh reads zsh's file, which puts a backslash before each line break in a command.
func (r *commandReader) readZsh() {
	for i := 0; i < len(r.lines); i++ {
		first, text := i, history().zsh.ReplaceAllString(r.lines[i], "")
		for strings.HasSuffix(r.lines[i], `\`) && i+1 < len(r.lines) && !history().zsh.MatchString(r.lines[i+1]) {
			i++
			text = text[:len(text)-1] + "\n" + r.lines[i]
		}
		r.add(parseCommand(first, text))
	}
}

// readFish reads fish's file, and rewrites the quoting in which fish differs from sh.
func (r *commandReader) readFish() {
	stored, quoted := strings.NewReplacer(`\\`, `\`, `\n`, "\n"), strings.NewReplacer(`\\`, `\`, `\'`, `'`)
	for i, line := range r.lines {
		text, found := strings.CutPrefix(line, "- cmd: ")
		if !found {
			continue
		}
		command := parseCommand(i, history().fishWord.ReplaceAllStringFunc(stored.Replace(text), func(word string) string {
			switch {
			case word[0] == '\'':
				return shell.SingleQuote(quoted.Replace(word[1 : len(word)-1]))
			case word == `\n`:
				return "'\n'"
			case word == `\t`:
				return "'\t'"
			}
			return word
		}))
		isFish := func(name string) bool {
			return slices.Contains([]string{"and", "or", "not", "begin", "end", "set"}, name)
		}
		if command.fault != "" || slices.ContainsFunc(calledPrograms(command), isFish) {
			command.parsed, command.fault = nil, "only fish can run them"
		}
		r.add(command)
	}
}

// readList reads lines that are all commands, as in a script or bash's history.
func (r *commandReader) readList(from, to int) {
	indent := ""
	for i := from; i < to; i++ {
		line := r.lines[i]
		text := strings.TrimLeft(history().listed.ReplaceAllString(line, ""), " \t")
		if i == from {
			indent = line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		}
		numbered := history().listed.MatchString(line)
		i = r.readCommand(i, to, text, false, func(next string) (string, bool) {
			return strings.TrimPrefix(next, indent), !history().stamp.MatchString(next) && !(numbered && history().listed.MatchString(next))
		})
	}
}

// readCommand adds the command that starts with text on the line first, and returns its
// last line. continuation gives a further line without its prompt, or false if that line
// cannot go on a command. A command that never ends takes only its first line.
func (r *commandReader) readCommand(first, to int, text string, prompted bool, continuation func(line string) (string, bool)) (last int) {
	for last = first; last-first < maxCommandLines; last++ {
		next, goesOn := "", false
		if last+1 < to {
			next, goesOn = continuation(r.lines[last+1])
		}
		if !goesOn || !r.wantsMore(text, next) {
			break
		}
		text += "\n" + next
	}
	command := parseCommand(first, text)
	command.prompted = prompted
	if r.add(command); command.fault != "" {
		return first
	}
	return last
}

// wantsMore reports whether a shell would wait for more after text, and next can be that.
func (r *commandReader) wantsMore(text, next string) bool {
	_, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if fault, ok := errors.AsType[syntax.ParseError](err); ok && strings.Contains(fault.Text, "closing quote") {
		// A stray quote, as in "echo it's", must not swallow the commands after it.
		name, _, _ := strings.Cut(next, " ")
		return !history().inWord.MatchString(text[:min(int(fault.Pos.Offset()), len(text))]) && (name == "" || filepath.Base(name) != r.program)
	}
	slashes := len(text) - len(strings.TrimRight(text, `\`))
	return syntax.IsIncomplete(err) || err != nil && strings.Contains(err.Error(), "here-document") || slashes%2 == 1
}

// parseCommand parses the text that starts on the line with this index.
func parseCommand(index int, text string) commandLine {
	command := commandLine{line: index + 1, text: text}
	if strings.Contains(text, "\x00") {
		command.fault = "they are not UTF-8 text"
	} else if parsed, err := syntax.NewParser().Parse(strings.NewReader(text), ""); err != nil {
		command.fault = "they are not valid shell"
	} else {
		command.parsed = parsed
	}
	return command
}

func (r *commandReader) add(command commandLine) {
	if command.fault != "" || len(command.parsed.Stmts) > 0 {
		r.commands = append(r.commands, command)
	}
}
