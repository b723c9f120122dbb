package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Some commands run another command, a script file or a text of code.

// needFile returns the check of the file in "python3 FILE", or "".
func (in *inserter) needFile(words []*syntax.Word, at position) string {
	name := path.Base(words[0].Lit())
	isFile := false
	switch operands := words[1:]; {
	case len(operands) == 0 || at.optional || slices.Contains(in.Sides, name):
	case isShell(name) || slices.Contains(interpreters, strings.TrimRight(name, "0123456789.")):
		words, isFile = operands, fileName().MatchString(in.source(operands[0]))
	case slices.Contains([]string{"jq", "awk", "gawk", "mawk", "sed"}, name):
		if i := slices.IndexFunc(operands, func(word *syntax.Word) bool { return word.Lit() == "-f" }); i >= 0 && i+1 < len(operands) {
			words, isFile = operands[i+1:], !strings.HasPrefix(in.source(operands[i+1]), "-") && !strings.HasPrefix(in.source(operands[i+1]), "/dev/")
		}
	}
	if !isFile || hasEffect(words[0]) || strings.Contains(in.source(words[0]), "\n") {
		return ""
	}
	return "lockstep_need " + roleFile + " " + in.source(words[0]) + "; "
}

// inner returns the command that a wrapper such as env runs, or nil.
func (in *inserter) inner(words []*syntax.Word) []*syntax.Word {
	name, _ := literal(words[0])
	name, rest := path.Base(name), words[1:]
	if len(rest) == 0 || slices.Contains(in.Sides, name) {
		return nil
	}
	if i := slices.IndexFunc(rest, func(word *syntax.Word) bool { return word.Lit() == "-exec" }); name == "find" && i >= 0 {
		if rest = rest[i+1:]; len(rest) > 0 && !strings.Contains(in.source(rest[0]), "{}") {
			return rest
		}
	}
	valued, isWrapper := wrappers[name]
	for operands := 0; isWrapper && len(rest) > 0; rest = rest[1:] {
		word := strings.TrimLeft(in.source(rest[0]), `"'`)
		switch {
		case slices.Contains(valued, word) && len(rest) > 1:
			rest = rest[1:]
		case name == "env" && word == "-i":
		case strings.HasPrefix(word, "-"):
			// These options change where the command is looked for, or do not run it.
			if name == "command" || name == "exec" || name == "env" || strings.HasPrefix(word, "--") && !strings.Contains(word, "=") {
				return nil
			}
		case name == "env" && (strings.HasPrefix(word, "PATH=") || strings.HasPrefix(word, "$")):
			return nil
		case name == "env" && strings.Contains(word, "="):
		case name == "timeout" && operands == 0:
			operands++
		case name == "xargs" && strings.ContainsAny(word, "{%@"):
			return nil
		default:
			return rest
		}
	}
	return nil
}

// nested watches the script of "sh -c", eval or trap. A fixed text gets checks of its own.
// For any other, it returns the checks of the commands that are sure to run.
func (in *inserter) nested(stmt *syntax.Stmt, words []*syntax.Word, at position) string {
	name, _ := literal(words[0])
	name, operands := path.Base(name), words[1:]
	if slices.Contains(in.Sides, name) || !isShell(name) && !slices.Contains([]string{".", "source", "eval", "trap"}, name) {
		return ""
	}
	isCode := name == "eval" && len(operands) == 1 || name == "trap" && len(operands) > 1
	for _, word := range operands {
		text, fixed := literal(word)
		if strings.HasPrefix(text, "-") {
			isCode = isCode || !strings.HasPrefix(text, "--") && strings.Contains(text, "c")
			continue
		}
		if !isCode {
			in.commands[path.Base(strings.Trim(in.source(word), `"'`))] = true
		} else if fixed {
			checked, err := in.Insert(text)
			if in.err = cmp.Or(in.err, err); checked != text {
				in.edits[editKey{word.Pos().Offset(), 0}] = edit{SingleQuote(checked), word.End().Offset() - word.Pos().Offset()}
			}
		} else if quoted, ok := word.Parts[0].(*syntax.DblQuoted); ok && len(word.Parts) == 1 && isShell(name) && !at.optional {
			return in.needSure(quoted.Parts)
		}
		return ""
	}
	for _, redirect := range stmt.Redirs {
		if redirect.Hdoc != nil && isShell(name) && !at.optional {
			return in.needSure(redirect.Hdoc.Parts)
		}
	}
	return ""
}

// needSure is for the text of a script in which this shell expands something.
func (in *inserter) needSure(parts []syntax.WordPart) (checks string) {
	text := ""
	for _, part := range parts {
		if lit, ok := part.(*syntax.Lit); ok {
			text += strings.NewReplacer(`\"`, `"`, `\$`, `$`, "\\`", "`", `\\`, `\`).Replace(lit.Value)
		} else if text += "${x}"; strings.HasSuffix(strings.TrimRight("\n"+strings.TrimSuffix(text, "${x}"), " \t"), "\n") {
			// It may bring functions, or end the script.
			text = strings.TrimSuffix(text, "${x}")
			break
		}
	}
	if script := parse(text); script != nil {
		for _, name := range sureCommands(script) {
			if !in.functions[name] && !strings.Contains(name, "\n") && (in.pathChanges || lookPath(name, in.Path) == "") {
				checks += "lockstep_need " + rolePlain + " " + SingleQuote(name) + "; "
			}
		}
	}
	return checks
}
