package cases

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// setupPrograms may run before a case to make its input. They change nothing else.
var setupPrograms = []string{"echo", "printf", "cat", "seq", "touch", "mkdir", "tee"}

// exported is the name under which every command depends on a transcript's "export".
const exported = "$"

// remember notes what a command leaves for later ones: the folder that it enters, and
// the files and variables that it makes. setup is what it needs itself.
func (im *lineImporter) remember(command commandLine, setup []commandLine) {
	if call, ok := command.parsed.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(command.parsed.Stmts) == 1 && len(call.Args) > 0 && call.Args[0].Lit() == "cd" {
		im.enter(unquote(command.text, call.Args[len(call.Args)-1].Parts, false))
		return
	}
	programs := calledPrograms(command)
	if slices.ContainsFunc(programs, func(name string) bool { return name != im.program && !slices.Contains(setupPrograms, name) }) {
		return
	}
	var made []string
	for _, word := range fileWords(command) {
		if (word.written || slices.Equal(programs, []string{"mkdir"}) || slices.Equal(programs, []string{"touch"})) && !slices.Contains(programs, word.text) {
			// Run again, such a command could change a file of the user's.
			if !filepath.IsLocal(word.text) && word.text != os.DevNull {
				return
			}
			made = append(made, filepath.Clean(word.text))
		}
	}
	for _, statement := range command.parsed.Stmts {
		switch n := statement.Cmd.(type) {
		case *syntax.CallExpr:
			for _, assign := range n.Assigns {
				if len(n.Args) == 0 {
					made = append(made, "$"+assign.Name.Value)
				}
			}
		case *syntax.DeclClause:
			for _, assign := range n.Args {
				if assign.Name != nil {
					made = append(made, "$"+assign.Name.Value)
				}
			}
			// What a history exports is mostly meant for other programs.
			if n.Variant.Value == "export" && command.prompted {
				made = append(made, exported)
			}
		}
	}
	for _, name := range made {
		if name != os.DevNull && name[0] != '-' && len(setup) < maxCommandLines {
			im.makers[name] = append(slices.Clip(setup), command)
		}
	}
}

// enter follows a "cd", as far as it leads to a folder that is here.
func (im *lineImporter) enter(word string) {
	switch {
	case filepath.IsAbs(word):
		im.entered = word
	case im.entered != "" && !filepath.IsLocal(word):
		im.entered = filepath.Join(im.entered, word)
	default:
		im.entered = im.locate(word)
	}
}

// setupFor returns the earlier commands that made what a command uses, in their order.
func (im *lineImporter) setupFor(command commandLine) []commandLine {
	needed := map[int]commandLine{}
	need := func(name string) {
		for _, maker := range im.makers[name] {
			needed[maker.line] = maker
		}
	}
	need(exported)
	replaced := map[string]bool{}
	syntax.Walk(command.parsed, func(n syntax.Node) bool {
		if variable, ok := n.(*syntax.ParamExp); ok && variable.Param != nil {
			need("$" + variable.Param.Value)
		} else if redirect, ok := n.(*syntax.Redirect); ok && redirect.Op == syntax.RdrOut {
			replaced[unquote(command.text, redirect.Word.Parts, false)] = true
		}
		return true
	})
	for _, word := range fileWords(command) {
		if word.text == "" {
			continue
		}
		path := filepath.Clean(word.text)
		for name := range im.makers {
			// The word names it, or the folder that holds it, or a file in it.
			matched, _ := filepath.Match(path, name)
			isFile := name == path || word.glob && matched || filepath.Dir(name) == path && path != "."
			if name[0] != '$' && (isFile && !(word.written && replaced[word.text]) || name == filepath.Dir(path)) {
				need(name)
			}
		}
	}
	return slices.SortedFunc(maps.Values(needed), func(a, b commandLine) int { return a.line - b.line })
}
