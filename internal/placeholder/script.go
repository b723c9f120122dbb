package placeholder

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/shell"
)

// Script rewrites each placeholder of a shell script as a variable, quoted to
// suit where it stands, and returns those variables as NAME=value. The shell
// therefore never parses a value. A list that is a whole word becomes several.
//
// A script for another interpreter has no such variables. There a value is
// written in only if it is a plain word, which no quoting could mistake.
func Script(script string, v Vars) (text string, env []string, err error) {
	text, env, missing, err := Partial(script, v)
	if err == nil && len(missing) > 0 {
		return "", nil, &MissingError{Name: missing[0]}
	}
	return text, env, err
}

// Partial is Script for a cleanup, which must undo as much as it can. A name
// without a value is returned in missing, and stops the shell with a message
// when it is reached, so the commands before it still run.
func Partial(script string, v Vars) (text string, env, missing []string, err error) {
	if !Has(script) {
		return script, nil, nil, nil
	}
	if !shell.IsScript(script) {
		text, err = foreign(script, v)
		return text, nil, nil, err
	}
	pieces, err := split(script)
	if err != nil {
		return "", nil, nil, err
	}
	layout, err := locate(pieces)
	if err != nil {
		return "", nil, nil, err
	}
	bind := func(value string) string {
		name := "LOCKSTEP_VALUE_" + strconv.Itoa(len(env)+1)
		env = append(env, name+"="+value)
		return "${" + name + "}"
	}
	text, err = layout.rewrite(func(name string, place context) ([]string, error) {
		value, err := v.lookup(name)
		switch {
		case err != nil:
			if !slices.Contains(missing, name) {
				missing = append(missing, name)
			}
			return []string{"${" + NoValue + ":?" + strings.Map(keepPlain, name) + " has no value}"}, nil
		case strings.Contains(value.Plain(), "\x00"):
			return nil, fmt.Errorf("${{ %s }} holds a NUL byte, which a script cannot take", name)
		case place == arithmetic:
			// Shells evaluate a variable's text as an expression here.
			if _, err := strconv.ParseInt(value.Plain(), 10, 64); err != nil {
				return nil, fmt.Errorf("${{ %s }} stands in shell arithmetic, but is not a whole number", name)
			}
		case place == wholeWord && value.Kind == codec.Array:
			list := words(value)
			for i, word := range list {
				list[i] = bind(word)
			}
			return list, nil
		}
		return []string{bind(value.Plain())}, nil
	})
	if len(missing) > 0 {
		text = stopOutside(text)
	}
	return text, env, missing, err
}

func foreign(script string, v Vars) (string, error) {
	for _, name := range Names(script) {
		value, err := v.lookup(name)
		if err != nil {
			return "", err
		}
		if text := value.Plain(); strings.Map(keepPlain, text) != text {
			return "", fmt.Errorf("${{ %s }} is not a plain word, and could be read as code by a script that is not for a shell; pass it in a variable under \"env\"", name)
		}
	}
	return Text(script, v)
}

func keepPlain(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-./:+", r) {
		return r
	}
	return -1
}

// NoValue is the variable that stands for a name without a value. A shell that
// stops at such a name prints it.
const NoValue = "LOCKSTEP_NO_VALUE"

// stopOutside copies each NoValue check in a subshell or pipeline to before its command.
// Otherwise the check would stop only the subshell, and the command would run with an empty
// value.
func stopOutside(script string) string {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
	if err != nil {
		return script
	}
	type frame struct {
		// command is the innermost one that the script's own shell starts.
		command *syntax.Stmt
		forked  bool
	}
	stack, stops, operators := []frame{{}}, map[uint]string{}, map[uint]string{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			stack = stack[:len(stack)-1]
			return true
		}
		f := stack[len(stack)-1]
		switch n := node.(type) {
		case *syntax.Stmt:
			if !f.forked {
				f = frame{n, n.Background}
			}
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell, *syntax.Redirect:
			f.forked = true
		case *syntax.BinaryCmd:
			f.forked = f.forked || n.Op == syntax.Pipe || n.Op == syntax.PipeAll
			operators[n.Y.Pos().Offset()] = n.Op.String()
		case *syntax.ParamExp:
			if f.forked && n.Param != nil && n.Param.Value == NoValue {
				stops[f.command.Pos().Offset()] = script[n.Pos().Offset():n.End().Offset()]
			}
		}
		stack = append(stack, f)
		return true
	})
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(stops))) {
		// After && or || the stop is reached only if the command would be.
		joint := ";"
		if operator, ok := operators[at]; ok {
			joint = " " + operator
		}
		script = script[:at] + ": " + stops[at] + joint + " " + script[at:]
	}
	return script
}
