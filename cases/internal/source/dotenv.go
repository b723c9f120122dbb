package source

import (
	"regexp"
	"strings"
	"sync"
)

// The dotenv libraries for Go change values without a word: they drop an unknown
// $NAME, which is often a part of a password, and take a comment for a value.
var dotenv = sync.OnceValue(func() (p struct{ gap, name, quoted, comment, special *regexp.Regexp }) {
	p.gap = regexp.MustCompile(`^(?:[\s\x{A0}]|#.*)*`)
	p.name = regexp.MustCompile(`^(?:export[ \t]+)?([\pL\pN_.-]+)[ \t]*[=:]`)
	p.quoted = regexp.MustCompile(`^[ \t\x{A0}]*('[^']*'|"(?:[^"\\]|\\(?s:.))*")(?:[\s#\x{A0}]|$)`)
	p.comment = regexp.MustCompile(`[\s\x{A0}]#.*`)
	p.special = regexp.MustCompile(`\\(?s:.)|\$\{[^}]*\}?|\$\w+`)
	return p
})

// Dotenv reads the file as lines of NAME=value. With an error it also returns the
// variables before it. The error quotes nothing, since the file holds secrets.
func (f *File) Dotenv() (map[string]string, error) {
	p, variables := dotenv(), map[string]string{}
	for rest := f.Text; ; {
		if rest = rest[len(p.gap.FindString(rest)):]; rest == "" {
			return variables, nil
		}
		start := len(f.Text) - len(rest)
		refuse := func(message, remedy string) (map[string]string, error) {
			line, column := f.place(start)
			return variables, &Error{File: f.Name, Line: line, Column: column, Message: message, Remedy: remedy}
		}
		name := p.name.FindStringSubmatch(rest)
		if name == nil {
			return refuse("this line of the env_file sets no variable", "write NAME=value, or start a comment with #")
		}
		rest = rest[len(name[0]):]
		line, after, _ := strings.Cut(rest, "\n")
		value, quote := strings.TrimSpace(p.comment.ReplaceAllString(line, "")), ""
		if strings.IndexAny(value, `"'`) == 0 {
			at := p.quoted.FindStringSubmatchIndex(rest)
			if at == nil {
				return refuse("a quoted value of the env_file does not end at its closing quote", `close it, and write \" for a quote inside double quotes`)
			}
			value, quote, after = rest[at[2]+1:at[3]-1], value[:1], rest[at[3]:]
		}
		if quote != "'" {
			var unclear string
			if value, unclear = expand(value, quote != "", variables); unclear != "" {
				return refuse("a value of the env_file has "+unclear, "put the value in single quotes to keep it as it is")
			}
		}
		variables[name[1]], rest = value, after
	}
}

// expand replaces escapes and references. It names what dotenv readers disagree on.
func expand(value string, quoted bool, variables map[string]string) (expanded, unclear string) {
	expanded = dotenv().special.ReplaceAllStringFunc(value, func(found string) string {
		if found[0] == '\\' {
			switch i := strings.Index(`$"'\nr`, found[1:]); {
			case i == 0 || i > 0 && quoted:
				return "$\"'\\\n\r"[i : i+1]
			case quoted && strings.Contains("abftv\n", found[1:]):
				unclear = `an escape other than \n, \r, \", \\ and \$`
			}
			return found
		}
		name := found[1:]
		if strings.HasSuffix(name, "}") {
			name = name[1 : len(name)-1]
		}
		known, isSet := variables[name]
		if isSet {
			return known
		}
		// A dollar sign before a small letter is taken as text.
		if found[1] < 'a' || found[1] > 'z' {
			unclear = "a $ that names no variable of an earlier line"
		}
		return found
	})
	return expanded, unclear
}
