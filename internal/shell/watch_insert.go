package shell

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// The first field of a line of the log.
const (
	rolePlain = "plain"
	rolePiped = "piped"
	// roleOptional is the first command of "sha256sum f || shasum f".
	roleOptional = "optional"
	// roleFile is the script that an interpreter is given.
	roleFile   = "file"
	roleFailed = "failed"
)

// checkFunctions take the log's path. A side may be named printf, and then a function
// has that name.
//
// lockstep_need logs whether a command can be started. It is called in a substitution
// after the command's last word, which adds no word and leaves pids and statuses alone.
//
// lockstep_failed logs a status, unless the pipe's reader has gone, as head does: many
// programs then exit with an error. The only way to learn that is to write to the pipe.
const checkFunctions = `lockstep_need() ( set +eu; unset -f printf; f=$2; s=ok; ` +
	`case $1:$f in file:/*) ;; file:*) f=./$f;; esac; case $f in */*|'') ;; *) f=$(command -v -- "$f");; esac; ` +
	`case $f in '') s=missing;; */*) [ -f "$f" ] && [ -x "$f" ] || s=denied; [ -e "$f" ] || s=missing;; esac; ` +
	`printf '%%s\t%%s\t%%s\t%%s\t%%s\t%%s\n' "$1" $s "$2" "$f" "$PWD" "$PATH" >>%[1]s; exit 0 ); ` +
	`lockstep_failed() ( exec 2>/dev/null; set +e; trap - ERR; trap '' PIPE; unset -f printf; ` +
	`case " 141 $2 " in *" $1 "*) ;; *) printf '\n' && printf 'failed\t%%s\t%%s\t\t\t\n' "$1" "$3" >>%[1]s;; esac; exit "$1" ); `

var (
	builtins = strings.Fields(`: . [ alias bg break cd command continue echo eval exec exit export false fg getopts hash jobs kill
		local printf pwd read readonly return set shift test times trap true type ulimit umask unalias unset wait`)
	// searches exit with 1 to say "no".
	searches = strings.Fields("grep egrep fgrep zgrep rg ag pgrep pidof diff cmp which expr lsof")
	fileName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^-\n]\S*\.(sh|bash|py|js|mjs|rb|pl)["']?$`) })
	// wrappers run another command. Each has its options that take a value.
	wrappers = map[string][]string{
		"command": nil, "exec": nil, "nohup": nil, "setsid": nil, "env": {"-u"}, "nice": {"-n"}, "stdbuf": {"-i", "-o", "-e"},
		"timeout": {"-k", "-s"}, "xargs": {"-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"},
	}
)

// Insert returns the script with its checks. It adds no line, so that line numbers hold.
// A script whose tools are all on PATH, and in which no failure can be dropped, stays as it is.
func (w *Watch) Insert(script string) (string, error) {
	if w.commands == nil {
		w.commands, w.functions, w.readers = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	file := parse(script)
	if file == nil {
		return script, nil
	}
	in := &inserter{
		Watch: w, script: script, edits: map[editKey]edit{}, bodies: map[string]*syntax.Stmt{}, followed: map[string]bool{},
		pathChanges: strings.Contains(script, "PATH"),
	}
	in.walk(file, position{})
	if in.err != nil || len(in.edits) == 0 {
		return script, in.err
	}
	if w.log == "" {
		var err error
		if w.log, err = w.Log(); err != nil {
			return "", err
		}
	}
	var out strings.Builder
	var done uint
	for _, key := range slices.SortedFunc(maps.Keys(in.edits), func(a, b editKey) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.order, b.order))
	}) {
		if key.at < done || key.at > uint(len(script)) {
			return script, nil
		}
		out.WriteString(script[done:key.at] + in.edits[key].text)
		done = key.at + in.edits[key].replaces
	}
	checked := Prepend(out.String()+script[done:], fmt.Sprintf(checkFunctions, SingleQuote(w.log)))
	// The parser's offsets can be wrong within nested backquotes.
	if parse(checked) == nil {
		return script, nil
	}
	return checked, nil
}

// Prepend puts commands at the start of a shell script's first line of code.
func Prepend(script, commands string) string {
	if _, found := Shebang(script); found {
		first, rest, _ := strings.Cut(script, "\n")
		return first + "\n" + commands + rest
	}
	return commands + script
}

// parse returns nil for a script that is not for a shell, or that the shell will refuse.
func parse(script string) *syntax.File {
	if !IsScript(script) {
		return nil
	}
	for _, language := range []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX, syntax.LangZsh} {
		if file, err := syntax.NewParser(syntax.Variant(language)).Parse(strings.NewReader(script), ""); err == nil {
			return file
		}
	}
	return nil
}

type inserter struct {
	*Watch
	script      string
	pathChanges bool
	edits       map[editKey]edit
	bodies      map[string]*syntax.Stmt
	// followed holds the functions that were walked again as part of a pipeline.
	followed map[string]bool
	err      error
}

// editKey orders the edits at one offset. A command that is walked twice is edited once.
type editKey struct{ at, order uint }

type edit struct {
	text     string
	replaces uint
}

// position is what surrounds a command.
type position struct {
	// dropped is set where the shell ignores the command's status, and tested where the
	// script looks at it.
	dropped, tested bool
	piped, optional bool
}

func (in *inserter) walk(root syntax.Node, at position) {
	syntax.Walk(root, func(node syntax.Node) bool {
		tested := at
		tested.tested = true
		switch n := node.(type) {
		case *syntax.Stmt:
			if !at.tested && (n.Negated || n.Background) {
				in.walk(n, tested)
				return false
			}
			if call, ok := n.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				in.call(n, call, at)
			}
		case *syntax.FuncDecl:
			if n.Name != nil {
				in.bodies[n.Name.Value], in.functions[n.Name.Value] = n.Body, true
			}
		case *syntax.BinaryCmd:
			left, right := at, at
			switch n.Op {
			case syntax.Pipe, syntax.PipeAll:
				left.dropped, right.piped = true, true
			case syntax.OrStmt:
				_, simple := n.X.Cmd.(*syntax.CallExpr)
				chain, _ := n.X.Cmd.(*syntax.BinaryCmd)
				left.tested = true
				left.optional = (simple || chain != nil && chain.Op == syntax.OrStmt) && (at.optional || in.standsIn(n.Y))
			}
			in.walk(n.X, left)
			in.walk(n.Y, right)
			return false
		case *syntax.IfClause:
			in.walkAll(n.Cond, tested)
			in.walkAll(n.Then, at)
			if n.Else != nil {
				in.walk(n.Else, at)
			}
			return false
		case *syntax.WhileClause:
			in.walkAll(n.Cond, tested)
			in.walkAll(n.Do, at)
			return false
		case *syntax.TimeClause:
			// Where time is a program, braces cannot follow it.
			if n.Stmt != nil {
				in.walk(n.Stmt, tested)
			}
			return false
		case *syntax.Assign:
			// "x=$(tool)" has the status of the tool.
			if n.Value != nil && len(n.Value.Parts) == 1 {
				if sub, ok := n.Value.Parts[0].(*syntax.CmdSubst); ok {
					in.walkAll(sub.Stmts, position{dropped: at.dropped, tested: at.tested})
					return false
				}
			}
		case *syntax.CmdSubst:
			in.walkAll(n.Stmts, position{dropped: true, tested: at.tested})
			return false
		case *syntax.ProcSubst:
			in.walkAll(n.Stmts, position{dropped: true, tested: at.tested, piped: n.Op == syntax.CmdOut})
			return false
		}
		return true
	})
}

// standsIn reports whether what follows "||" may do the work of a missing tool.
func (in *inserter) standsIn(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || onlyReports(stmt) {
		return false
	}
	body := in.bodies[commandName(call)]
	return body == nil || !onlyReports(body)
}

func (in *inserter) walkAll(stmts []*syntax.Stmt, at position) {
	for _, stmt := range stmts {
		in.walk(stmt, at)
	}
}

func (in *inserter) call(stmt *syntax.Stmt, call *syntax.CallExpr, at position) {
	first, fixed := literal(call.Args[0])
	if body := in.bodies[first]; body != nil {
		if at.dropped && !at.tested && !in.followed[first] {
			in.followed[first] = true
			in.walk(body, position{dropped: true})
		}
		return
	}
	// A file that the script reads may set PATH too.
	in.pathChanges = in.pathChanges || first == "." || first == "source"
	var checks string
	for words := call.Args; len(words) > 0; words = in.inner(words) {
		checks += in.need(call, words, at) + in.needFile(words, at) + in.nested(stmt, words, at)
	}
	if checks != "" {
		in.edits[editKey{call.End().Offset(), 1}] = edit{text: " $({ " + checks + "} >/dev/null 2>&1)"}
	}
	// A name that is not on PATH may be a function from another file.
	isProgram := !fixed || strings.Contains(first, "/") || !slices.Contains(builtins, first) && (in.pathChanges || lookPath(first, in.Path) != "")
	if in.Strict && at.dropped && !at.tested && isProgram {
		in.watchStatus(stmt, call, first)
	}
}

// need returns the check of one command, or "" if it needs none.
func (in *inserter) need(call *syntax.CallExpr, words []*syntax.Word, at position) string {
	name, fixed := literal(words[0])
	if fixed {
		in.commands[path.Base(name)] = true
		if at.piped {
			in.readers[path.Base(name)] = true
		}
		if slices.Contains(builtins, name) {
			return ""
		}
		if !in.pathChanges && !strings.Contains(name, "/") {
			if file := lookPath(name, in.Path); file != "" && (slices.Contains(in.Sides, name) || missingInterpreter(file, in.Path) == "") {
				return ""
			}
		}
	}
	check := []string{"lockstep_need", rolePlain}
	if at.optional {
		check[1] = roleOptional
	} else if at.piped {
		check[1] = rolePiped
	}
	var copied []syntax.Node
	// A variable may be empty, and then the next word is the command.
	for _, word := range words {
		copied, check = append(copied, word), append(check, in.source(word))
		if _, fixed := literal(word); fixed || len(word.Parts) > 1 || strings.HasPrefix(in.source(word), `"`) {
			break
		}
	}
	for _, assign := range call.Assigns {
		if assign.Name != nil && assign.Name.Value == "PATH" {
			copied, check = append(copied, assign), slices.Insert(check, 0, in.source(assign))
		}
	}
	if slices.ContainsFunc(copied, hasEffect) || strings.Contains(strings.Join(check, ""), "\n") {
		// Only the shell's own complaint can tell.
		in.commands["sh"] = true
		return ""
	}
	return strings.Join(check, " ") + "; "
}

// watchStatus has a command's failure logged, unless the status is an answer.
func (in *inserter) watchStatus(stmt *syntax.Stmt, call *syntax.CallExpr, name string) {
	name = path.Base(cmp.Or(name, strings.Map(keepName, in.source(call.Args[0]))))
	var answers string
	if slices.ContainsFunc(call.Args, func(word *syntax.Word) bool { return slices.Contains(searches, path.Base(word.Lit())) }) {
		// xargs turns 1 into 123.
		answers = "1 123"
	}
	end := call.End().Offset()
	for _, redirect := range stmt.Redirs {
		end = max(end, redirect.Word.End().Offset())
		// "ls *.log 2>/dev/null" says that there may be no such file.
		if redirect.N != nil && redirect.N.Value == "2" && slices.Contains([]string{"ls", "cat", "find"}, name) {
			answers = "1 2"
		}
	}
	in.edits[editKey{stmt.Pos().Offset(), 3}] = edit{text: "{ "}
	in.edits[editKey{end, 2}] = edit{text: fmt.Sprintf(` || lockstep_failed $? '%s' '%s'; }`, answers, strings.Map(keepName, name))}
}

func keepName(r rune) rune {
	if strings.ContainsRune("'\"`\\\n\t{}", r) {
		return -1
	}
	return r
}

func (in *inserter) source(node syntax.Node) string {
	end := min(node.End().Offset(), uint(len(in.script)))
	return in.script[min(node.Pos().Offset(), end):end]
}

// literal returns the text of a word in which the shell expands nothing.
func literal(word *syntax.Word) (text string, fixed bool) {
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.Lit:
			if p.Value != "[" && strings.ContainsAny(p.Value, `\*?[~{`) {
				return "", false
			}
			text += p.Value
		case *syntax.SglQuoted:
			if p.Dollar {
				return "", false
			}
			text += p.Value
		case *syntax.DblQuoted:
			for _, inner := range p.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok || strings.Contains(lit.Value, `\`) {
					return "", false
				}
				text += lit.Value
			}
		default:
			return "", false
		}
	}
	return text, true
}

// hasEffect reports whether expanding a word a second time could do something twice.
func hasEffect(word syntax.Node) (found bool) {
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp:
			found = true
		}
		return !found
	})
	return found
}
