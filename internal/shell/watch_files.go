package shell

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A script file runs as it is, so it has no checks, and it may hide its stderr. Its text
// still tells which commands it reaches whatever its input.

// maxFileBytes bounds the script files that are read.
const maxFileBytes = 256 << 10

// bashBuiltins are those of bash and ksh that no POSIX shell has.
var bashBuiltins = strings.Fields(`bind builtin caller compgen complete compopt declare dirs disown enable fc help history let logout
	mapfile popd print pushd readarray shopt source suspend typeset whence`)

// missingIn returns a command that a script file is sure to reach, and that is not on its PATH.
func (w *Watch) missingIn(file, searchPath string) string {
	opened, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer opened.Close()
	text, _ := io.ReadAll(io.LimitReader(opened, maxFileBytes))
	line, hasShebang := Shebang(string(text))
	if len(text) == maxFileBytes || strings.Contains(line, "zsh") || !hasShebang && !slices.Contains([]string{".sh", ".bash"}, path.Ext(file)) {
		return ""
	}
	script := parse(string(text))
	// A relative folder depends on where the script was at the time.
	if script == nil || slices.ContainsFunc(filepath.SplitList(searchPath), func(dir string) bool { return !filepath.IsAbs(dir) }) {
		return ""
	}
	w.noteScriptFiles(script)
	for _, name := range sureCommands(script) {
		if !w.functions[name] && lookPath(name, searchPath) == "" {
			return name
		}
	}
	return ""
}

// noteScriptFiles lets Complaint know the script files that a script file runs in turn.
func (w *Watch) noteScriptFiles(script *syntax.File) {
	syntax.Walk(script, func(node syntax.Node) bool {
		if lit, ok := node.(*syntax.Lit); ok && strings.HasSuffix(lit.Value, ".sh") {
			w.commands[path.Base(lit.Value)] = true
		}
		return true
	})
}

// sureCommands returns the names that a script looks for on PATH under no condition. It
// stops where the script may end without failing, or may get new commands.
func sureCommands(script *syntax.File) (names []string) {
	functions := map[string]bool{}
	var visit func(syntax.Node) bool
	visit = func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.IfClause, *syntax.CaseClause, *syntax.WhileClause, *syntax.ForClause, *syntax.FuncDecl, *syntax.ParamExp:
			return false
		case *syntax.BinaryCmd:
			if n.Op == syntax.AndStmt || n.Op == syntax.OrStmt && onlyReports(n.Y) {
				syntax.Walk(n.X, visit)
			}
			return n.Op == syntax.Pipe || n.Op == syntax.PipeAll
		case *syntax.CallExpr:
			if name := commandName(n); name != "" && !strings.Contains(name, "/") && !isBuiltin(name) && !functions[name] {
				names = append(names, name)
			}
		}
		return true
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		if f, ok := node.(*syntax.FuncDecl); ok && f.Name != nil {
			functions[f.Name.Value] = true
		}
		return true
	})
	for _, stmt := range script.Stmts {
		if changesCourse(stmt) {
			break
		}
		syntax.Walk(stmt, visit)
	}
	return names
}

// changesCourse reports whether a statement may end the script with success, or change what a name runs.
func changesCourse(stmt *syntax.Stmt) (changes bool) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Lit:
			changes = changes || n.Value == "PATH" || strings.HasPrefix(n.Value, "PATH=")
		case *syntax.CallExpr:
			switch commandName(n) {
			case "exit", "return":
				changes = changes || len(n.Args) == 1 || !slices.Contains([]string{"1", "2", "64"}, n.Args[1].Lit())
			case "exec":
				changes = changes || len(n.Args) > 1
			case ".", "source", "eval", "alias", "enable", "command", "type", "which", "hash":
				changes = true
			}
		}
		return !changes
	})
	return changes
}

// commandName is "" for an assignment, and for a name that the shell works out.
func commandName(call *syntax.CallExpr) (name string) {
	if len(call.Args) > 0 {
		name, _ = literal(call.Args[0])
	}
	return name
}

func isBuiltin(name string) bool {
	return slices.Contains(builtins, name) || slices.Contains(bashBuiltins, name)
}

// onlyReports is true of what follows "||" to note a failure, and not to do the work in another way.
func onlyReports(node syntax.Node) bool {
	only := true
	syntax.Walk(node, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			name := path.Base(commandName(call))
			only = only && commandName(call) != "" && (isBuiltin(name) || slices.Contains([]string{"touch", "rm", "mkdir", "sleep", "logger"}, name))
		}
		return only
	})
	return only
}
