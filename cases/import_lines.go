package cases

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
	"github.com/lockstep/lockstep/internal/shell"
)

// A lineImporter makes cases of the commands that call one program.
type lineImporter struct {
	*importer
	program string
	// plain is set for a bare list, in which a line may hold only arguments.
	plain bool
	// entered is the folder that the last "cd" led to, or "".
	entered string
	// makers has, for each file and each "$NAME", the commands that made it.
	makers map[string][]commandLine
}

// otherKinds are the extensions of files that hold no list of commands, although some
// of their lines may be valid shell.
var otherKinds = strings.Fields(".yaml .yml .toml .ini .csv .tsv .jsonl .ndjson .xml .html .http .sql .proto .py .js .ts .go .rb .pl .c .rs .java .ps1 .bat")

// fromLines reads the file, and returns the function that converts its commands.
func (im *importer) fromLines() func() {
	if len(im.options.Hosts) > 0 {
		fail(errors.New("--host is for a HAR file, and this is a file of command lines"))
	}
	program := im.options.Program
	if program == "" {
		program = commonestProgram(readCommands(im.file, "").commands)
	}
	program = filepath.Base(program)
	r := readCommands(im.file, program)
	im.checkCommands(r)
	if r.output > 0 {
		im.notes = append(im.notes, fmt.Sprintf(`read as a transcript: %d line(s) without a prompt were taken for output`, r.output))
	}
	return func() {
		lines := &lineImporter{importer: im, program: program, plain: r.plain, makers: map[string][]commandLine{}}
		seen := map[string]bool{}
		for _, command := range r.commands {
			if command.fault != "" {
				im.omit("left out, as "+command.fault, command.place())
				continue
			}
			setup := lines.setupFor(command)
			whole := command.after(setup)
			if key := lines.entered + "\x00" + whole.text; !seen[key] {
				seen[key] = true
				lines.command(command, whole)
			}
			lines.remember(command, setup)
		}
	}
}

// fromRawLines is fromLines for a file that is not UTF-8, as a history may well be.
// It fails with cause for a file of another kind.
func (im *importer) fromRawLines(path string, data []byte, cause error) func() {
	file, err := source.Decode(path, repairHistory(data))
	if err != nil || startsAsJSON(file.Text) || strings.Count(file.Text, "\x00") > len(file.Text)/10 {
		fail(cause)
	}
	im.file = file
	return im.fromLines()
}

func (c commandLine) place() string { return fmt.Sprintf("line %d", c.line) }

// after returns one command that runs setup and then c.
func (c commandLine) after(setup []commandLine) commandLine {
	text := ""
	for _, earlier := range setup {
		text += earlier.text + "\n"
	}
	if text != "" {
		if whole := parseCommand(c.line-1, text+c.text); whole.fault == "" {
			return whole
		}
	}
	return c
}

var programName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d?[\pL_][\pL\d_.+-]*|[.:[]|\$.*)$`) })

func isOption(word string) bool {
	name := strings.TrimLeft(word, "-")
	return name != word && name != ""
}

// checkCommands refuses a file that holds something else, such as a log, a table or prose.
func (im *importer) checkCommands(r *commandReader) {
	refuse := func(why string) {
		fail(im.file.Errorf(0, 0, "this is not a file of commands: %s", why).
			Hint("give a HAR file, a shell history, a transcript, or a text file with a command on each line"))
	}
	if extension := filepath.Ext(r.name); r.plain && slices.Contains(otherKinds, extension) {
		refuse("its name ends in " + extension)
	} else if !shell.IsScript(im.file.Text) {
		refuse("its #! line names no shell")
	}
	likely, calls := 0, 0
	for _, command := range r.commands {
		names := calledPrograms(command)
		if command.fault == "" && (names == nil || isOption(names[0]) || programName().MatchString(names[0])) {
			likely++
		}
		if slices.Contains(names, r.program) {
			calls++
		}
	}
	if !r.plain {
		return
	}
	if 2*likely < len(r.commands) {
		refuse("most of its lines do not start with the name of a program")
	}
	// Any word can start a sentence, so a guess needs more to go on.
	_, missing := exec.LookPath(r.program)
	common := 2*calls >= len(r.commands) && r.program == strings.ToLower(r.program)
	if im.options.Program == "" && calls > 0 && missing != nil && !common && !strings.Contains(im.file.Text, "./"+r.program) {
		fail(im.file.Errorf(0, 0, "this does not look like a file of commands: the word that starts most lines is no installed program").
			Hint("if it is one, name the program with --program"))
	}
}

func calledPrograms(command commandLine) (names []string) {
	if command.parsed == nil {
		return nil
	}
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

// wrappers run a program that one of their arguments names.
var wrappers = strings.Fields("env time timeout nice nohup command exec xargs find parallel stdbuf")

// calls reports whether a command runs the program. "man jq" and "rm jq" only name it.
func (im *lineImporter) calls(command commandLine) bool {
	programs := calledPrograms(command)
	return slices.Contains(programs, im.program) ||
		slices.ContainsFunc(programs, func(name string) bool { return slices.Contains(wrappers, name) }) &&
			slices.ContainsFunc(fileWords(command), func(word fileWord) bool { return filepath.Base(word.text) == im.program })
}

// changesMachine reports whether a line may change the machine, as a history's lines often
// do. A run would repeat that for each side.
func changesMachine(command commandLine) bool {
	callsOneOf := func(names string) bool {
		return slices.ContainsFunc(calledPrograms(command), func(name string) bool { return slices.Contains(strings.Fields(names), name) })
	}
	changesFiles := callsOneOf("rm rmdir mv cp ln dd chmod chown mkdir truncate rsync")
	return callsOneOf("sudo doas ssh scp kill pkill killall") || slices.ContainsFunc(fileWords(command), func(word fileWord) bool {
		return (changesFiles || word.written) && word.text != "" && !filepath.IsLocal(word.text) && !strings.HasPrefix(word.text, "/dev/")
	})
}

// command makes a case of own. whole is that command after those that make its input.
func (im *lineImporter) command(own, whole commandLine) {
	c := newCase("")
	var words []string
	switch {
	case im.simple(c, whole):
		words = c.Steps[0].Args
	case !im.calls(own):
		im.omit(fmt.Sprintf("left out, as they do not call %s (choose another with --program)", im.program), own.place())
		return
	default:
		c.Steps[0].Shell, im.suite.Program = im.script(whole), im.program
		if needsBash(whole) {
			c.Steps[0].Shell = "#!/usr/bin/env bash\n" + c.Steps[0].Shell
		}
		words = []string{im.script(own)}
	}
	if changesMachine(whole) {
		c.Skip = `it may change something outside its sandbox; remove "skip" if that is safe`
		im.omit("marked skip, as they may change something outside the sandbox", own.place())
	}
	im.copyNamed(c, fileWords(whole), own.place())
	im.add(c, words...)
}

// script returns the text of a command, which calls the program by name and holds no credential.
func (im *lineImporter) script(command commandLine) string {
	const mark = "@lockstep-mark@"
	var marked []string
	previous := ""
	script := replaceWords(command.text, func(word string) string {
		before := previous
		if previous = word; filepath.Base(word) == im.program {
			return im.program
		}
		if secret.IsCredential(secret.OptionName(before, word), word) && im.locate(word) == "" {
			// Marked, since a short one would not be found by its value.
			marked = append(marked, im.redactor.Argument(before, word, false))
			return mark
		}
		return word
	})
	script = strings.TrimSpace(im.redactor.Text(script))
	for _, variable := range marked {
		script = strings.Replace(script, mark, shell.Quote(variable), 1)
	}
	if strings.Contains(script, "<<") {
		script += "\n"
	}
	return script
}

// needsBash reports whether sh would refuse a command, or read it otherwise.
func needsBash(command commandLine) bool {
	_, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(command.text), "")
	needed := err != nil
	syntax.Walk(command.parsed, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.SglQuoted:
			needed = needed || n.Dollar
		case *syntax.TestClause, *syntax.TimeClause, *syntax.ArithmCmd:
			needed = true
		case *syntax.Word:
			copied := *n
			needed = needed || syntax.SplitBraces(&copied) && slices.ContainsFunc(copied.Parts, func(part syntax.WordPart) bool {
				_, braces := part.(*syntax.BraceExp)
				return braces
			})
		}
		return !needed
	})
	return needed
}

// simple fills in c if the command is one call of the program, with literal
// words and at most its stdin redirected.
func (im *lineImporter) simple(c *Case, command commandLine) bool {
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
	if first := text(words[0]); filepath.Base(first) == im.program {
		words = words[1:]
	} else if !im.plain || !isOption(first) {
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
	previous := ""
	for _, word := range words {
		step.Args = append(step.Args, im.redactor.Argument(previous, text(word), im.locate(text(word)) != ""))
		previous = text(word)
	}
	for _, assign := range call.Assigns {
		c.Env = slices.DeleteFunc(c.Env, func(v Variable) bool { return v.Name == assign.Name.Value })
		c.Env = append(c.Env, Variable{Name: assign.Name.Value, Value: im.redactor.Field(assign.Name.Value, text(assign.Value))})
	}
	c.Steps[0].Args, c.Steps[0].Stdin = step.Args, step.Stdin
	return true
}
