package cases

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// SetSide replaces the command, URL or frozen tag of the "oracle" or the
// "candidate", as a flag does, and keeps the side's other keys. A command given
// for a side that has serve becomes its server.
func (s *Suite) SetSide(role, spec string) error {
	side := map[string]*Side{"oracle": &s.Oracle, "candidate": &s.Candidate}[role]
	if side == nil {
		return fmt.Errorf("unknown side %q; use oracle or candidate", role)
	}
	dir, err := os.Getwd()
	if err := cmp.Or(err, checkSpecNames(spec)); err != nil {
		return err
	}
	return side.set(spec, dir)
}

func checkSpecNames(spec string) error {
	known := scope{fixed: builtinNames}
	for _, name := range placeholder.Names(spec) {
		if !known.knows(name) {
			return fmt.Errorf("unknown placeholder ${{ %s }}; %s", name, suggest(name, slices.Concat(builtinNames, []string{"env.NAME"})))
		}
	}
	return placeholder.Check(spec)
}

func isURL(spec string) bool {
	spec = strings.ToLower(spec)
	return strings.HasPrefix(spec, "http://") || strings.HasPrefix(spec, "https://")
}

func (s *Side) set(spec, dir string) error {
	next := *s
	next.Command, next.Serve, next.URL, next.Frozen = nil, nil, "", ""
	spec = strings.TrimSpace(spec)
	tag, frozen := strings.CutPrefix(spec, "frozen:")
	var err error
	switch {
	case frozen && tag == "":
		err = errors.New(`"frozen:" names no tag; write frozen:TAG`)
	case frozen:
		next.Frozen = tag
	case isURL(spec):
		next.URL, err = spec, checkURL(spec)
	default:
		words := []string{spec}
		// An unquoted path with spaces can mean nothing else.
		if !strings.Contains(spec, "/") || !isRegular(absolute(dir, spec)) {
			words, err = splitCommand(spec)
		}
		if err == nil {
			err = next.setCommand(words, s.Serve != nil, dir)
		}
	}
	if err == nil {
		*s = next
	}
	return err
}

func checkURL(text string) error {
	if placeholder.Has(text) {
		return nil
	}
	if u, err := url.Parse(text); err != nil || !isURL(text) || u.Hostname() == "" {
		// The text is left out: a URL may hold a password.
		return errors.New("not a valid URL; write it as http://HOST:PORT/BASE or https://HOST")
	}
	return nil
}

func (s *Side) setCommand(words []string, serve bool, dir string) error {
	if len(words) == 0 || words[0] == "" {
		return errors.New("the command is empty; name the program to run")
	}
	if name, _, assigns := strings.Cut(words[0], "="); assigns && isVariableName(name) {
		return fmt.Errorf(`the command starts with the variable %s; set it under the side's "env", or put env before it`, name)
	}
	// The program may not have been built yet, so it need not exist.
	if program := words[0]; strings.Contains(program, "/") && !strings.HasPrefix(program, "${{") && !filepath.IsAbs(program) {
		words[0] = filepath.Join(placeholder.Literal(dir), program)
	}
	if s.dir = dir; serve {
		s.Serve = words
	} else {
		s.Command = words
	}
	s.Locate()
	return nil
}

// Locate makes absolute each word of the command that contains "/" or "." and
// names a regular file. Call it again after a build, which may have made one.
func (s *Side) Locate() {
	for _, words := range []*[]string{&s.Command, &s.Serve} {
		*words = slices.Clone(*words)
		for i, word := range *words {
			if s.dir != "" && strings.ContainsAny(word, "/.") && !filepath.IsAbs(word) && isRegular(s.dir+"/"+word) {
				(*words)[i] = placeholder.Literal(filepath.Join(s.dir, word))
			}
		}
	}
}

// String returns the side's command, URL or tag as a flag would give it, and
// "" for a side that has none. Placeholders and secrets are as written.
func (s Side) String() string {
	if s.Frozen != "" {
		return "frozen:" + s.Frozen
	}
	return cmp.Or(s.URL, shell.Join(s.Command, shell.Quote), shell.Join(s.Serve, shell.Quote))
}

// side reads a side. Its scope keeps the names that login and ask capture.
func (d *decoder) side(n *node) Side {
	var side Side
	d.setScope(scope{fixed: builtinNames})
	switch {
	case n == nil:
		return side
	case n.Kind == source.Scalar:
		d.check(n, side.set(d.argument(n), n.File.Dir))
		return side
	case n.Kind == source.List:
		d.command(&side, n, false)
		return side
	}
	d.mapping(n, keys.Side)
	switch p := d.one(n, "command", "url", "serve"); {
	case p.Key == nil:
	case p.Key.Text == "url":
		side.URL = d.filled(p.Value)
		d.check(p.Value, checkURL(side.URL))
		d.refuseKeys(n, "a side that lockstep does not start", `it is for "serve"`, "reuse")
	case p.Key.Text == "serve":
		d.command(&side, p.Value, true)
	default:
		d.command(&side, p.Value, false)
		d.refuseKeys(n, "a command", `write "serve" in place of "command" for a server`, "ready", "reuse", "tls", "headers")
	}
	side.Env = d.env(n.Get("env"))
	side.TLS = d.tls(n.Get("tls"))
	side.Setup = d.script(n.Get("setup"))
	if ready := n.Get("ready"); ready != nil {
		if side.Ready = d.text(ready); !strings.HasPrefix(side.Ready, "/") {
			fail(d.errorf(ready, `"ready" is not a path`).Hint("write it as /health"))
		}
	}
	side.Reuse, side.MCP = d.boolean(n.Get("reuse")), d.boolean(n.Get("mcp"))
	side.Label = d.raw(n.Get("label"))
	for _, item := range items(n.Get("artifacts")) {
		// A build may yet make the file, so only a pattern has to match now.
		paths := []string{d.path(item)}
		if strings.Contains(item.Text, "*") {
			paths = slices.DeleteFunc(d.glob(item), func(path string) bool { return !isRegular(path) })
		}
		for _, path := range paths {
			d.addSource(path)
			side.Artifacts = append(side.Artifacts, path)
		}
	}
	if login := n.Get("login"); login != nil {
		side.Login = d.steps(login, nil)
	}
	side.Ask = d.ask(n.Get("ask"))
	side.Headers = d.headers(n.Get("headers"))
	side.Observe = d.observers(n.Get("observe"))
	side.Cleanup = d.script(n.Get("cleanup"))
	d.scope.fixed = onceNames
	side.Build = d.script(n.Get("build"))
	return side
}

func (d *decoder) command(side *Side, n *node, serve bool) {
	var words []string
	if n.Kind == source.List {
		words = each(n, d.argument)
	} else if text := strings.TrimSpace(d.argument(n)); isURL(text) || strings.HasPrefix(text, "frozen:") {
		fail(d.errorf(n, "this is not a command").Hint(`give a URL under "url", and frozen:TAG as the whole side`))
	} else {
		var err error
		words, err = splitCommand(text)
		d.check(n, err)
	}
	d.check(n, side.setCommand(words, serve, n.File.Dir))
}

// refuseKeys fails on the first of these keys that n sets to more than false.
func (d *decoder) refuseKeys(n *node, subject, remedy string, keys ...string) {
	for _, key := range keys {
		p := n.Find(key)
		if on, isBool := parseBool(p.Value); p.Key != nil && !isAbsent(p) && (on || !isBool || key == "stdin") {
			fail(d.errorf(p.Key, "%q does not apply to %s", key, subject).Hint("%s", remedy))
		}
	}
}

func (d *decoder) tls(n *node) TLS {
	if n == nil {
		return TLS{}
	}
	d.mapping(n, keys.TLS)
	if n.Get("key") != nil {
		d.require(n, "cert", "cert: client.pem")
	}
	return TLS{CA: d.file(n.Get("ca")), Cert: d.file(n.Get("cert")), Key: d.file(n.Get("key")), ServerName: d.raw(n.Get("server_name"))}
}

func (d *decoder) ask(n *node) *Ask {
	if n == nil {
		return nil
	}
	d.mapping(n, keys.Ask)
	d.checkAction(n)
	defer d.allow("input")()
	// What one turn captures, the same action uses in the next.
	d.scope.captured = append(d.scope.captured, capturedNames(n)...)
	ask := &Ask{Step: d.step(n, n, "1"), Answer: d.answers(n.Get("answer"))}
	if !ask.Step.StartsProgram() {
		d.refuseKeys(n, "a step with "+string(ask.Step.Kind()), "move it to the side", "env")
	}
	ask.Step.Env = d.env(n.Get("env"))
	if !mentionsInput(n) {
		fail(d.errorf(n, `"ask" never uses ${{ input }}`).Hint("put it where this side takes a question, as in args: [\"${{ input }}\"]"))
	}
	return ask
}

func mentionsInput(n *node) bool {
	return slices.Contains(placeholder.Names(n.Text), "input") ||
		slices.ContainsFunc(n.Items, mentionsInput) ||
		slices.ContainsFunc(n.Pairs, func(p source.Pair) bool { return mentionsInput(p.Value) })
}

func (d *decoder) answers(n *node) []Answer {
	part := func(name string, n *node) Answer {
		if n.Kind == source.Scalar {
			return Answer{Name: name, Path: d.jsonPath(n)}
		}
		d.mapping(n, keys.Answer)
		return Answer{Name: name, Path: d.jsonPath(d.require(n, "parse", "parse: $.result.text")), Parse: true}
	}
	if n == nil {
		return nil
	}
	if n.Kind != source.Map || len(n.Pairs) == 1 && n.Get("parse") != nil {
		return []Answer{part("", n)}
	}
	var answers []Answer
	for _, p := range n.Pairs {
		answers = append(answers, part(d.word(p.Key), p.Value))
	}
	return answers
}
