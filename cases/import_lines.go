package cases

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
	"github.com/lockstep/lockstep/internal/shell"
)

// A commandLine is one command of a list, which may go on over several lines.
type commandLine struct {
	line   int
	text   string
	parsed *syntax.File
}

// fromLines reads the file, and returns the function that converts its commands.
func (im *importer) fromLines() func() {
	if len(im.options.Hosts) > 0 {
		fail(errors.New("--host is for a HAR file, and this is a file of command lines"))
	}
	if at := strings.IndexByte(im.file.Text, 0); at >= 0 {
		fail(im.file.ErrorAt(at, "this is not a text file").Hint("give a HAR file, or a text file with a command on each line"))
	}
	commands := im.readCommands()
	program := filepath.Base(cmp.Or(im.options.Program, commonestProgram(commands)))
	return func() {
		seen := map[string]bool{}
		for _, command := range commands {
			if !seen[command.text] {
				seen[command.text] = true
				im.command(command, program)
			}
		}
	}
}

func (im *importer) readCommands() []commandLine {
	// What a prompt, bash's history or zsh's puts before a command.
	prefix := regexp.MustCompile(`^\s*(\$ |: \d+:\d+;|\d+\*?  )`)
	lines := strings.Split(im.file.Text, "\n")
	// Unseen spaces would keep a backslash or a here-document from ending a line.
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " \t")
	}
	// In a transcript, the lines without a prompt are output.
	transcript := slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "$ ") })
	var commands []commandLine
	unprompted := 0
	for i := 0; i < len(lines); i++ {
		command := commandLine{line: i + 1, text: strings.TrimLeft(prefix.ReplaceAllString(lines[i], ""), " \t")}
		for {
			var err error
			command.parsed, err = syntax.NewParser().Parse(strings.NewReader(command.text), "")
			slashes := len(command.text) - len(strings.TrimRight(command.text, `\`))
			output := transcript && !strings.HasPrefix(lines[command.line-1], "$ ")
			unfinished := syntax.IsIncomplete(err) || err != nil && strings.Contains(err.Error(), "here-document") || slashes%2 == 1
			if unfinished && !output && i+1 < len(lines) && i+1-command.line < 500 {
				i++
				command.text += "\n" + lines[i]
				continue
			}
			if err != nil && !output {
				fail(im.file.Errorf(command.line, 1, "this command is not valid shell").Hint("close its quotes and brackets, or remove it"))
			}
			if output && command.text != "" {
				unprompted++
			}
			if !output && len(command.parsed.Stmts) > 0 {
				commands = append(commands, command)
			}
			break
		}
	}
	if unprompted > 0 {
		im.notes = append(im.notes, fmt.Sprintf(`read as a transcript: %d line(s) without a "$ " prompt were taken for output`, unprompted))
	}
	return commands
}

func calledPrograms(command commandLine) (names []string) {
	syntax.Walk(command.parsed, func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			names = append(names, filepath.Base(unquote(command.text, call.Args[0].Parts, false)))
		}
		return true
	})
	return names
}

// commonestProgram returns the program that most commands call, the earlier one
// in a tie. What only feeds or trims a pipeline counts for little.
func commonestProgram(commands []commandLine) string {
	scores, best := map[string]int{}, ""
	for _, command := range commands {
		for _, name := range calledPrograms(command) {
			if strings.HasPrefix(name, "-") {
				continue
			}
			scores[name]++
			if !slices.Contains([]string{"echo", "printf", "cat", "cd", "export", "head", "tail"}, name) {
				scores[name] += 9
			}
			if scores[name] > scores[best] {
				best = name
			}
		}
	}
	return best
}

func (im *importer) command(command commandLine, program string) {
	c := newCase("")
	var named []string
	syntax.Walk(command.parsed, func(n syntax.Node) bool {
		if word, ok := n.(*syntax.Word); ok && isLiteral(word) {
			named = append(named, unquote(command.text, word.Parts, false))
		}
		return true
	})
	if !im.simple(c, command, program) {
		if !slices.Contains(calledPrograms(command), program) && !slices.Contains(named, program) {
			im.omit(fmt.Sprintf("left out, as they do not call %s (choose another with --program)", program), fmt.Sprintf("line %d", command.line))
			return
		}
		const mark = "@lockstep-mark@"
		var marked []string
		previous := ""
		script := replaceWords(command.text, func(word string) string {
			name := secret.OptionName(previous, word)
			if previous = word; filepath.Base(word) == program {
				return program
			}
			if secret.IsCredential(name, word) && im.locate(word) == "" {
				// Marked, since a short one would not be found by its value.
				marked = append(marked, im.redactor.Field(name, word))
				return mark
			}
			return word
		})
		script = im.redactor.Text(script)
		for _, variable := range marked {
			script = strings.Replace(script, mark, shell.Quote(variable), 1)
		}
		c.Steps[0].Shell, im.suite.Program = strings.TrimSpace(script), program
		if strings.Contains(script, "<<") {
			c.Steps[0].Shell += "\n"
		}
	}
	im.copyNamed(c, named, program)
	im.add(c, append([]string{c.Steps[0].Shell}, c.Steps[0].Args...)...)
}

// simple fills in c if the command is one call of the program, with literal
// words and at most its stdin redirected.
func (im *importer) simple(c *Case, command commandLine, program string) bool {
	statement := command.parsed.Stmts[0]
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(command.parsed.Stmts) > 1 || statement.Background || statement.Negated || len(call.Args) == 0 ||
		slices.ContainsFunc(call.Args, func(word *syntax.Word) bool { return !isLiteral(word) }) ||
		slices.ContainsFunc(call.Assigns, func(a *syntax.Assign) bool { return a.Value == nil || a.Append || !isLiteral(a.Value) }) {
		return false
	}
	text := func(word *syntax.Word) string { return unquote(command.text, word.Parts, false) }
	words := call.Args
	// A line that starts with an option holds only arguments.
	if first := text(words[0]); filepath.Base(first) == program {
		words = words[1:]
	} else if !strings.HasPrefix(first, "-") {
		return false
	}
	var step Step
	for _, redirect := range statement.Redirs {
		path := im.locate(text(redirect.Word))
		if redirect.Op != syntax.RdrIn || redirect.N != nil || !isRegular(path) {
			return false
		}
		step.Stdin.File = placeholder.Literal(path)
	}
	for i, word := range words {
		name := ""
		if i > 0 {
			name = secret.OptionName(text(words[i-1]), text(word))
		}
		if secret.IsCredential(name, text(word)) && im.locate(text(word)) != "" {
			name = ""
		}
		step.Args = append(step.Args, im.redactor.Field(name, text(word)))
	}
	for _, assign := range call.Assigns {
		c.Env = slices.DeleteFunc(c.Env, func(v Variable) bool { return v.Name == assign.Name.Value })
		c.Env = append(c.Env, Variable{Name: assign.Name.Value, Value: im.redactor.Field(assign.Name.Value, text(assign.Value))})
	}
	c.Steps[0].Args, c.Steps[0].Stdin = step.Args, step.Stdin
	return true
}

// locate finds what a word names, beside the list or in the current folder.
func (im *importer) locate(word string) string {
	for _, dir := range []string{im.file.Dir, im.suite.Dir} {
		if _, err := os.Stat(filepath.Join(dir, word)); err == nil && filepath.IsLocal(word) {
			return filepath.Join(dir, word)
		}
	}
	return ""
}

// copyNamed gives the case the files that its words name. Without them both
// sides would fail alike, and the case would compare nothing.
func (im *importer) copyNamed(c *Case, words []string, program string) {
	for _, word := range words {
		if _, value, assigns := strings.Cut(word, "="); assigns && im.locate(word) == "" {
			word = value
		}
		path, name := im.locate(word), placeholder.Literal(filepath.Clean(word))
		given := slices.ContainsFunc(c.Files, func(f File) bool { return f.Path == name })
		if !isRegular(path) || given || filepath.Base(word) == program || placeholder.Literal(path) == c.Steps[0].Stdin.File && !slices.Contains(c.Steps[0].Args, word) {
			continue
		}
		file := File{Path: name, Data: Data{File: placeholder.Literal(path)}}
		if info, err := os.Stat(path); err == nil && info.Mode()&0o100 != 0 {
			file.Mode = new(uint32(0o755))
		}
		c.Files, im.suite.Sources = append(c.Files, file), append(im.suite.Sources, path)
	}
}
