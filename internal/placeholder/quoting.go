package placeholder

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A context is the shell quoting around a placeholder.
type context int

const (
	comment   context = iota
	wholeWord         // an unquoted argument of its own
	unquoted
	doubleQuoted // also a here-document
	singleQuoted
	dollarQuoted // $'...'
	arithmetic
)

const markerPrefix = "LOCKSTEP_MARK_"

// A layout is a script in which a numbered marker variable stands for each
// placeholder, so that a real shell parser can say how it is quoted.
type layout struct {
	source string
	marks  []mark
	// edits turn quoted here-documents into ones that expand variables.
	edits []edit
}

type mark struct {
	name       string
	start, end int
	place      context
}

type edit struct {
	start, end int
	text       string
}

func locate(pieces []piece) (*layout, error) {
	l := &layout{}
	var source strings.Builder
	for _, p := range pieces {
		source.WriteString(p.text)
		if p.name != "" {
			start := source.Len()
			fmt.Fprintf(&source, "${%s%d}", markerPrefix, len(l.marks))
			l.marks = append(l.marks, mark{name: p.name, start: start, end: source.Len()})
		}
	}
	l.source = source.String()
	if len(l.marks) == 0 {
		return l, nil
	}
	file, err := parse(l.source)
	if err != nil {
		return nil, fmt.Errorf("a script with placeholders must be valid shell: line %w", err)
	}
	var stack []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			stack = stack[:len(stack)-1]
			return true
		}
		switch node := node.(type) {
		case *syntax.SglQuoted:
			if node.Dollar {
				l.place(node.Value, dollarQuoted)
			} else {
				l.place(node.Value, singleQuoted)
			}
		case *syntax.Lit:
			// Either a marker's name, or text that holds markers which a
			// backslash or a quoted here-document kept from being parsed.
			outer := stack
			if param, ok := stack[len(stack)-1].(*syntax.ParamExp); ok && param.Param == node {
				outer = stack[:len(stack)-1]
			}
			l.place(node.Value, enclosing(outer))
		case *syntax.Redirect:
			err = errors.Join(err, l.unquoteHereDocument(node))
		}
		stack = append(stack, node)
		return true
	})
	return l, err
}

func parse(source string) (*syntax.File, error) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source), "")
	if err != nil {
		if file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(source), ""); err == nil {
			return file, nil
		}
	}
	return file, err
}

// place records the context of every marker that text names.
func (l *layout) place(text string, place context) {
	for _, rest := range strings.Split(text, markerPrefix)[1:] {
		digits, _, _ := strings.Cut(rest, "}")
		if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(l.marks) {
			l.marks[i].place = place
		}
	}
}

// enclosing gives the context of a word part from its ancestors, outermost first.
func enclosing(stack []syntax.Node) context {
	for _, node := range slices.Backward(stack) {
		switch node.(type) {
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			return arithmetic
		}
		if _, ok := node.(*syntax.Stmt); ok {
			break
		}
	}
	word, ok := stack[len(stack)-1].(*syntax.Word)
	if !ok {
		if _, quoted := stack[len(stack)-1].(*syntax.DblQuoted); quoted {
			return doubleQuoted
		}
		return unquoted
	}
	switch parent := stack[len(stack)-2].(type) {
	case *syntax.Redirect:
		if parent.Hdoc == word {
			return doubleQuoted
		}
	case *syntax.Assign:
		if parent.Index == syntax.ArithmExpr(word) {
			return arithmetic
		}
	case *syntax.ParamExp:
		index := syntax.ArithmExpr(word)
		if parent.Index == index || parent.Slice != nil && (parent.Slice.Offset == index || parent.Slice.Length == index) {
			return arithmetic
		}
	case *syntax.CallExpr, *syntax.WordIter, *syntax.ArrayElem:
		if _, alone := word.Parts[0].(*syntax.ParamExp); alone && len(word.Parts) == 1 {
			return wholeWord
		}
	}
	return unquoted
}

// unquoteHereDocument makes <<'END' expand variables, and escapes its own text
// so that nothing else in it expands.
func (l *layout) unquoteHereDocument(r *syntax.Redirect) error {
	if r.Hdoc == nil {
		return nil
	}
	start, end := int(r.Word.Pos().Offset()), int(r.Word.End().Offset())
	written := l.source[start:end]
	delimiter := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(written)
	from, to := int(r.Hdoc.Pos().Offset()), min(int(r.Hdoc.End().Offset()), len(l.source))
	if delimiter == written || !strings.Contains(l.source[from:to], markerPrefix) {
		return nil
	}
	if strings.Map(keepPlain, delimiter) != delimiter {
		return fmt.Errorf("a here-document with placeholders needs a plain word as its end, not %s", written)
	}
	l.edits = append(l.edits, edit{start, end, delimiter})
	for i := from; i < to; i++ {
		if strings.IndexByte("\\$`", l.source[i]) >= 0 && !strings.HasPrefix(l.source[i:], "${"+markerPrefix) {
			l.edits = append(l.edits, edit{i, i + 1, `\` + l.source[i:i+1]})
		}
	}
	return nil
}

// rewrite replaces each marker with the variable references that refer gives.
func (l *layout) rewrite(refer func(name string, place context) ([]string, error)) (string, error) {
	edits := slices.Clone(l.edits)
	for _, m := range l.marks {
		if m.place == comment {
			continue
		}
		references, err := refer(m.name, m.place)
		if err != nil {
			return "", err
		}
		text := strings.Join(references, `" "`)
		switch {
		case len(references) == 0:
		case m.place == wholeWord, m.place == unquoted:
			text = `"` + text + `"`
		case m.place == singleQuoted:
			text = `'"` + text + `"'`
		case m.place == dollarQuoted:
			text = `'"` + text + `"$'`
		}
		if m.place != singleQuoted && l.dangling(m.start) {
			text = `\` + text
		}
		edits = append(edits, edit{m.start, m.end, text})
	}
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(l.source[done:e.start])
		out.WriteString(e.text)
		done = e.end
	}
	out.WriteString(l.source[done:])
	return out.String(), nil
}

// dangling reports whether a backslash would escape what is written at offset.
func (l *layout) dangling(offset int) bool {
	before := l.source[:offset]
	if (len(before)-len(strings.TrimRight(before, `\`)))%2 == 0 {
		return false
	}
	return !slices.ContainsFunc(l.edits, func(e edit) bool { return e.end == offset })
}
