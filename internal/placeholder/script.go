package placeholder

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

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
