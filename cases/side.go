package cases

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/shell"
)

// Side is an oracle or a candidate. At most one of Command, Serve, URL and
// Frozen is set.
type Side struct {
	Command, Serve []string
	URL, Frozen    string
	// Name is set for one of a suite's Candidates.
	Name string

	Build          string
	Env            []Variable
	Headers        []Field
	TLS            TLS
	Setup, Cleanup string
	Login          []Step
	Logins         []Login
	Vars           []Binding
	Sign           *Sign
	Retry          *Retry
	Observe        []Field
	Ready          string
	Reuse, MCP     bool
	MCPOptions     MCPOptions
	Ask            *Ask
	Label          string
	Artifacts      []string
	Coverage       *Coverage

	// dir is the folder from which the command's words name files.
	dir string
	// located maps each word that Locate made absolute to the word as written.
	located map[string]string
}

// TLS holds the paths of PEM files for a url side.
type TLS struct {
	CA, Cert, Key string
	ServerName    string
}

var (
	sideKeys keyTable[Side]
	tlsKeys  keyTable[TLS]
)

func defineSideKeys() {
	file := scalar((*decoder).file, (*encoder).file)
	tlsKeys.define("tls",
		field("ca", file, func(t *TLS) *string { return &t.CA }, "A PEM file of authorities to trust."),
		field("cert", file, func(t *TLS) *string { return &t.Cert }, "A PEM file with the client's certificate."),
		field("key", file, func(t *TLS) *string { return &t.Key }, "A PEM file with the client's key."),
		field("server_name", wordType().reads((*decoder).raw), func(t *TLS) *string { return &t.ServerName }, "The name that the server's certificate must have."),
	)
	tls := tlsKeys.asType().reads(readTLS).writes(func(e *encoder, tls TLS) *Value { return unlessBare(tlsKeys.write(e, &tls)) })
	// The late keys can use what login and ask capture.
	sideKeys.define("side",
		custom[Side]("command", "A command, split as a shell would split it, or its words.", keys.Texts).alternative().
			reads(func(d *decoder, n *node, s *Side) { readCommand(d, s, n, false) }).
			writes(func(e *encoder, s *Side) *Value { return writeCommand(e, s.Command) }),
		field("url", textType().reads(readURL), func(s *Side) *string { return &s.URL }, "A running endpoint. It may have a base path.").alternative(),
		custom[Side]("serve", "A command that starts a server on ${{ port }}, in the sandbox.", keys.Texts).alternative().
			reads(func(d *decoder, n *node, s *Side) { readCommand(d, s, n, true) }).
			writes(func(e *encoder, s *Side) *Value { return writeCommand(e, s.Serve) }),
		field("build", scriptType().writes((*encoder).inSuite).withNames(onceNames...), func(s *Side) *string { return &s.Build }, "A script that runs once, before any case.").at(late),
		field("env", envType(), func(s *Side) *[]Variable { return &s.Env }, "Variables for this side only."),
		field("vars", varsType(), func(s *Side) *[]Binding { return &s.Vars }, "Values for ${{ vars.NAME }}, where the sides spell one thing differently."),
		field("headers", headersType(), func(s *Side) *[]Field { return &s.Headers }, "Headers for every request to this side.").at(late).last(),
		field("sign", signType(), func(s *Side) **Sign { return &s.Sign }, "How to sign every request to this side.").at(late).last(),
		field("retry", retryType(), func(s *Side) **Retry { return &s.Retry }, "Try a step again, with backoff, after these replies.").last(),
		field("tls", tls, func(s *Side) *TLS { return &s.TLS }, "A private CA, or a client certificate.").last(),
		field("setup", scriptType(), func(s *Side) *string { return &s.Setup }, "A script that runs before each case's own setup."),
		field("cleanup", scriptType(), func(s *Side) *string { return &s.Cleanup }, "A script that runs after each case's own cleanup.").at(late),
		field("login", stepsType(), func(s *Side) *[]Step { return &s.Login }, "Steps that run first in each case and are not compared.").at(middle),
		field("logins", loginsType(), func(s *Side) *[]Login { return &s.Logins }, `Names to steps like those of login. A case or a step chooses one with "as".`).at(middle),
		field("observe", observeType(), func(s *Side) *[]Field { return &s.Observe }, "Names to scripts whose output is compared after each case.").at(late),
		field("ready", textType().reads(readReady), func(s *Side) *string { return &s.Ready }, "The path that answers once a served side is ready.").last(),
		field("reuse", switchType(), func(s *Side) *bool { return &s.Reuse }, "Keep one server for all cases, which then run in order.").last(),
		mcpKey(),
		field("ask", askType(), func(s *Side) **Ask { return &s.Ask }, "How this side is given a case's input.").at(middle),
		field("label", rawType(), func(s *Side) *string { return &s.Label }, "A name for reports."),
		field("artifacts", typeOf(readArtifacts, (*encoder).files, keys.Texts), func(s *Side) *[]string { return &s.Artifacts }, "Files whose digests go into provenance."),
		coverageKey(),
	)
}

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
		err = remedy.Add(errors.New(`"frozen:" names no tag`), "write frozen:TAG")
	case frozen:
		next.Frozen = tag
	case isURL(spec):
		next.URL, err = spec, checkURL(spec)
	case strings.HasPrefix(spec, "ws://") || strings.HasPrefix(spec, "wss://"):
		err = remedy.Add(errors.New("a side's URL starts with http:// or https://"), `write that in place of ws:// or wss://; a "websocket" step makes the upgrade`)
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
		return remedy.Add(errors.New("not a valid URL"), "write it as http://HOST:PORT/BASE or https://HOST")
	}
	return nil
}

func (s *Side) setCommand(words []string, serve bool, dir string) error {
	if len(words) == 0 || words[0] == "" {
		return remedy.Add(errors.New("the command is empty"), "name the program to run")
	}
	if name, _, assigns := strings.Cut(words[0], "="); assigns && isVariableName(name) {
		return remedy.Add(fmt.Errorf("the command starts with the variable %s", name), `set it under the side's "env", or put env before it`)
	}
	// The program may not have been built yet, so it need not exist.
	if program := words[0]; strings.Contains(program, "/") && !strings.HasPrefix(program, "${{") && !filepath.IsAbs(program) {
		words[0] = filepath.Join(placeholder.Literal(dir), program)
	}
	if s.dir, s.located = dir, nil; serve {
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
				// Copies of a side share the map.
				located := map[string]string{(*words)[i]: word}
				maps.Copy(located, s.located)
				s.located = located
			}
		}
	}
}

// Located maps each word that Locate made absolute to the word as it was written.
func (s Side) Located() map[string]string { return maps.Clone(s.located) }

// String returns the side's command, URL or tag as a flag would give it, and
// "" for a side that has none. Placeholders and secrets are as written.
func (s Side) String() string {
	if s.Frozen != "" {
		return "frozen:" + s.Frozen
	}
	return cmp.Or(s.URL, shell.Join(s.Command, shell.Quote), shell.Join(s.Serve, shell.Quote))
}

// readSide reads a side. Its scope keeps the names that login and ask capture.
func readSide(d *decoder, n *node) (side Side) {
	d.setScope(scope{fixed: builtinNames})
	switch {
	case n == nil:
	case n.Kind == source.Scalar:
		d.check(n, side.set(d.argument(n), n.File.Dir))
	case n.Kind == source.List:
		readCommand(d, &side, n, false)
	default:
		d.mapping(n, sideKeys.names)
		switch p := d.one(n, sideKeys.alternatives...); {
		case p.Key == nil:
		case p.Key.Text == "url":
			d.refuseKeys(n, "a side that lockstep does not start", `it is for "serve"`, "reuse")
		case p.Key.Text == "command":
			d.refuseKeys(n, "a command", `write "serve" in place of "command" for a server`, "ready", "reuse", "tls", "headers", "sign")
		}
		for _, at := range []stage{early, middle, late} {
			sideKeys.read(d, n, &side, at)
		}
	}
	return side
}

func writeSide(e *encoder, s Side) *Value {
	if s.Frozen != "" {
		return plain(s.String())
	}
	// A flag may have turned a server into a side for which these mean nothing.
	if s.Reuse = s.Reuse && s.URL == ""; s.Command != nil {
		s.Headers, s.Sign, s.TLS, s.Ready, s.Reuse = nil, nil, TLS{}, "", false
	}
	out := sideKeys.write(e, &s)
	if short := cmp.Or(only(out, "command"), only(out, "url")); short != nil && !strings.HasPrefix(s.URL, "${{") {
		return short
	}
	return unlessBare(out)
}

func readCommand(d *decoder, side *Side, n *node, serve bool) {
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

func writeCommand(e *encoder, words []string) *Value {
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

func readURL(d *decoder, n *node) string {
	url := d.filled(n)
	d.check(n, checkURL(url))
	return url
}

func readReady(d *decoder, n *node) string {
	if !strings.HasPrefix(d.text(n), "/") {
		fail(d.errorf(n, `"ready" is not a path`).Hint("write it as /health"))
	}
	return n.Text
}

func readArtifacts(d *decoder, n *node) (all []string) {
	for _, item := range items(n) {
		// A build may yet make the file, so only a pattern has to match now.
		paths := []string{d.path(item)}
		if strings.Contains(item.Text, "*") {
			paths = slices.DeleteFunc(d.glob(item), func(path string) bool { return !isRegular(path) })
		}
		for _, path := range paths {
			d.addSource(path)
		}
		all = append(all, paths...)
	}
	return all
}

func readTLS(d *decoder, n *node) (tls TLS) {
	if d.mapping(n, tlsKeys.names); n.Get("key") != nil {
		d.require(n, "cert", "cert: client.pem")
	}
	tlsKeys.read(d, n, &tls, early)
	return tls
}
