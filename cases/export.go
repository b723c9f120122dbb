package cases

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// Format writes cases as a YAML list that Load reads back. Paths are absolute,
// and the values of a matrix are written in where they can be.
func Format(cases []*Case) (text []byte, err error) {
	defer catch(&err)
	if len(cases) == 0 {
		return []byte("[]\n"), nil
	}
	return []byte(codec.BlockYAML(list(cases, (&encoder{}).testCase), 0)), nil
}

// Export returns the text of a suite that has s's sides and settings and these
// cases, to be saved at path: it runs as it stands, and s can include it. The
// format follows path's extension; JSON Lines can hold only the cases.
//
// Unless nil, hide masks secrets as <secret:NAME>. Each is written as
// ${{ env.NAME }}, and one that cannot be is an error.
func (s *Suite) Export(path string, cases []*Case, hide func(string) string) (text []byte, err error) {
	defer catch(&err)
	e := s.encoderFor(path, hide)
	trees := cmp.Or(list(cases, e.testCase), codec.NewArray())
	if source.IsLines(path) {
		for _, tree := range trees.Items {
			text = append(tree.AppendJSON(text), '\n')
		}
	} else if root := e.settings(s).Add("cases", trees); source.IsJSON(path) {
		text = []byte(root.Indented() + "\n")
	} else {
		text = []byte(codec.BlockYAML(root, 0))
	}
	return text, checkText(text)
}

func checkText(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("a case holds bytes that JSON cannot spell; write to a .yaml file")
	}
	return nil
}

// encoderFor returns an encoder whose paths start from the folder of path.
func (s *Suite) encoderFor(path string, hide func(string) string) *encoder {
	dir := filepath.Dir(must(filepath.Abs(path)))
	e := &encoder{hide: hide, path: func(path string) string { return portable(dir, s.Dir, path) }}
	if dir != s.Dir && s.Dir != "" {
		e.suite = placeholder.Literal(relative(dir, s.Dir))
		e.word = func(word string) string {
			if path := filepath.Join(s.Dir, word); strings.ContainsAny(word, "/.") && !filepath.IsAbs(word) && isRegular(path) {
				return explicit(relative(dir, path))
			}
			return word
		}
	}
	return e
}

// portable writes path from dir if it lies within that folder or the suite's,
// which move together. Anything else, such as /usr/bin/sort, stays absolute.
func portable(dir, suite, path string) string {
	within := func(folder string) bool { return folder != "/" && filepath.IsLocal(relative(folder, path)) }
	if filepath.IsAbs(path) && (within(dir) || within(suite)) {
		return relative(dir, path)
	}
	return path
}

func (e *encoder) settings(s *Suite) *Value {
	e.matrix = nil
	oracle, candidate := e.side(s.Oracle), e.side(s.Candidate)
	secrets := slices.Concat(s.Secrets, e.secrets)
	slices.Sort(secrets)
	usual := observe.DefaultLimits()
	limit := func(name string, value, usual int64) codec.Member {
		return key(name, ifSet(value != usual && value > 0, func(bool) *Value { return codec.NewInt(value) }))
	}
	limits := object(
		limit("suite_bytes", max(s.Limits.SuiteBytes, usual.SuiteBytes), usual.SuiteBytes),
		limit("output_bytes", s.Limits.OutputBytes, usual.OutputBytes), limit("file_bytes", s.Limits.FileBytes, usual.FileBytes),
		limit("file_count", int64(s.Limits.FileCount), int64(usual.FileCount)),
		limit("requests", int64(s.Limits.Requests), int64(usual.Requests)), limit("depth", int64(s.Limits.Depth), int64(usual.Depth)),
	)
	return object(
		key("program", plain(s.Program)), key("oracle", oracle), key("candidate", candidate),
		key("secrets", list(slices.Compact(secrets), plain)), key("env_file", e.file(s.envPath)),
		key("before", e.inSuite(s.Before)), key("after", e.inSuite(s.After)), key("leak_check", e.inSuite(s.LeakCheck)),
		key("refusal", pointed(s.Refusal, e.expect)), key("limits", unlessBare(limits)),
	)
}

// inSuite writes a script that depends on being run in the suite's folder.
func (e *encoder) inSuite(script string) *Value {
	if script == "" || e.suite == "" {
		return e.verbatim(script)
	}
	if _, found := shell.Shebang(script); !found {
		return e.verbatim("cd ${{ suite }}\n" + script)
	}
	if first, rest, _ := strings.Cut(script, "\n"); shell.IsScript(script) {
		return e.verbatim(first + "\ncd ${{ suite }} || exit\n" + rest)
	}
	fail(fmt.Errorf("the script %q runs only in the suite's folder; write the file there", strings.SplitN(script, "\n", 2)[0]))
	return nil
}

func (e *encoder) command(words []string) *Value {
	words = slices.Clone(words)
	for i, word := range words {
		// Only these would be made absolute again.
		if filepath.IsAbs(word) && (i == 0 || isRegular(word)) {
			words[i] = explicit(e.path(word))
		}
	}
	if line := shell.Join(words, shell.Quote); len(words) > 0 && line == strings.Join(words, " ") && !isURL(line) && !strings.HasPrefix(line, "frozen:") {
		return e.text(line)
	}
	return list(words, e.string)
}

func (e *encoder) side(s Side) *Value {
	if s.Frozen != "" {
		return plain(s.String())
	}
	out := object(
		key("command", e.command(s.Command)), key("serve", e.command(s.Serve)), key("url", e.text(s.URL)),
		key("build", e.inSuite(s.Build)), key("env", e.env(s.Env)),
		key("setup", e.verbatim(s.Setup)), key("cleanup", e.verbatim(s.Cleanup)), key("login", e.steps(s.Login)),
		key("observe", e.scripts(s.Observe)), key("mcp", switched(s.MCP)),
		key("ask", pointed(s.Ask, e.ask)), key("label", e.label(s.Label)), key("artifacts", list(s.Artifacts, e.file)),
	)
	// A flag may have turned a server into a side for which these mean nothing.
	if s.Command == nil {
		tls := object(key("ca", e.file(s.TLS.CA)), key("cert", e.file(s.TLS.Cert)), key("key", e.file(s.TLS.Key)), key("server_name", plain(s.TLS.ServerName)))
		out = object(append(out.Members, key("headers", e.fields(s.Headers)), key("tls", unlessBare(tls)), key("ready", e.text(s.Ready)), key("reuse", switched(s.Reuse && s.URL == "")))...)
	}
	if short := cmp.Or(out.Get("command"), out.Get("url")); len(out.Members) == 1 && short != nil && !strings.HasPrefix(s.URL, "${{") {
		return short
	}
	return unlessBare(out)
}

func (e *encoder) ask(a Ask) *Value {
	answer := grouped(a.Answer, func(part Answer) (string, *Value) {
		if part.Parse {
			return part.Name, object(key("parse", e.text(part.Path)))
		}
		return part.Name, e.text(part.Path)
	})
	return object(append(e.step(a.Step, a.Step.ID).Members, key("answer", cmp.Or(answer.Get(""), answer)))...)
}
