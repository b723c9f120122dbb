package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// liveSide is a side that really runs: a command, a served command or a URL.
type liveSide struct {
	session *Session
	// role is the side's place in the comparison, and origin the key of the
	// suite that describes it. They differ in a sanity run.
	role, origin string
	config       cases.Side
	variant      *Variant

	program program
	// startErr says why the side cannot be started.
	startErr error
	info     func() SideInfo

	// named is shared by all sides of a session.
	named *namedFiles

	// kept is the workspace of a side that reuses its server.
	kept *workspace
	// startup is what its server wrote as it first started, in a session that reuses a server.
	startup startupFiles
	// These reveal a server that never becomes ready, so that later cases do not each
	// wait for the timeout.
	wasReady      atomic.Bool
	startTimeouts atomic.Int32

	mu      sync.Mutex
	clients map[string]*endpoint.Client
}

// Variant describes a changed oracle, such as a mutant.
type Variant struct {
	// Command replaces the oracle's, as the flag --oracle would.
	Command string
	// Wrapper is launched in the oracle's place, with the oracle's executable,
	// argv[0] and arguments after its own.
	Wrapper []string
	// Traffic stands between the side and the stub.
	Traffic func(http.Handler) http.Handler
	// Front makes the handler of a proxy that stands before an endpoint.
	Front func(target *url.URL, transport http.RoundTripper) http.Handler
	// Step is called with the index of each of the case's steps before it runs,
	// and with -1 after the last.
	Step func(index int)
}

// Variant returns the oracle as v changes it.
func (s *Session) Variant(v Variant) (Side, error) {
	oracle, ok := s.oracle.(*liveSide)
	if !ok {
		return nil, errors.New("a frozen oracle cannot be run, and so cannot be mutated; give the real one with --oracle")
	}
	side := &liveSide{session: s, role: "mutant", origin: roleOracle, config: oracle.config, variant: &v, named: oracle.named}
	if v.Command == "" {
		side.program, side.startErr, side.info = oracle.program, oracle.startErr, oracle.info
		return side, s.redactError(side.startErr)
	}
	changed := *s.suite
	if err := changed.SetSide(roleOracle, v.Command); err != nil {
		return nil, s.redactError(err)
	}
	side.config = changed.Oracle
	side.resolve()
	return side, s.redactError(side.startErr)
}

func (l *liveSide) Info() SideInfo { return l.info() }

func (l *liveSide) words() []string {
	if l.config.Serve != nil {
		return l.config.Serve
	}
	return l.config.Command
}

func (l *liveSide) isEndpoint() bool { return l.config.URL != "" || l.config.Serve != nil }

func (l *liveSide) reuses() bool {
	return l.config.Reuse && l.config.Serve != nil && !l.session.mode.study
}

// source returns how the suite describes a side, and what the options put in its place.
func (s *Session) source(origin string) (config cases.Side, standIn Side) {
	if origin == roleOracle {
		return s.suite.Oracle, s.options.Oracle
	}
	return s.suite.Candidate, s.options.Candidate
}

func isNamed(side cases.Side) bool {
	return len(side.Command)+len(side.Serve) > 0 || side.URL != "" || side.Frozen != ""
}

func (s *Session) chooseSide(role, origin string) (Side, error) {
	config, standIn := s.source(origin)
	switch {
	case origin == "":
		return nil, nil
	case standIn != nil:
		return standIn, nil
	case config.Frozen != "" && s.options.Replay:
		return &storedSide{}, nil
	case config.Frozen != "":
		return nil, fmt.Errorf("the %s is frozen:%s: open it with baseline.OpenFrozen and pass it in the options", origin, config.Frozen)
	case !isNamed(config):
		return nil, fmt.Errorf("there is no %s: name it with \"%[1]s:\" in the suite or with --%[1]s", origin)
	}
	return s.addSide(role, origin, config), nil
}

func (s *Session) addSide(role, origin string, config cases.Side) *liveSide {
	side := &liveSide{session: s, role: role, origin: origin, config: config, named: new(namedFiles)}
	if len(s.sides) > 0 {
		side.named = s.sides[0].named
	}
	s.sides = append(s.sides, side)
	s.reuse = s.reuse || side.reuses()
	return side
}

// comparesChanges reports whether files shows what a case changed rather than all that
// there is. If either side has "reuse", it applies to both, so that they are observed
// in the same way.
func (s *Session) comparesChanges() bool { return s.suite.Oracle.Reuse || s.suite.Candidate.Reuse }

func (s *Session) buildSides(ctx context.Context) error {
	for i, side := range s.sides {
		if i > 0 && side.origin == s.sides[0].origin && side.config.Name == "" {
			continue
		}
		if err := s.runSuiteScript(ctx, "the "+side.origin+"'s build", side.config.Build, side.origin); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) resolveSides() {
	s.places = []observe.Place{{Text: s.id, Label: "<run>"}}
	// A top-level folder such as /tmp is not masked, since many unrelated paths contain it.
	if parent := filepath.Dir(s.suite.Dir); parent != filepath.Dir(parent) {
		s.places = append(s.places, observe.Place{Text: s.suite.Dir, Label: "<suite>"})
	}
	for _, side := range s.sides {
		side.resolve()
		if !s.options.Replay {
			side.named.watch(side)
		}
		s.places = append(s.places, side.program.places...)
	}
}

func (s *Session) warnIfIdentical() {
	for _, side := range s.sides[min(len(s.sides), 1):] {
		if s.sides[0].role == roleOracle && !s.options.Replay && s.mode.oracle != s.mode.candidate && identical(s.sides[0], side) {
			s.notify("identical-sides", s.strictExit(), "the oracle and the %s are the same (%s), so agreement says nothing about a port; use --sanity if that is meant",
				strings.TrimSpace("candidate "+side.config.Name), s.oracle.Info().Target)
		}
	}
}

func (l *liveSide) resolve() {
	if l.config.URL == "" {
		l.config.Locate()
		if l.program, l.startErr = l.findProgram(); l.startErr != nil {
			l.startErr = fmt.Errorf("the %s cannot be started: %w", l.role, l.startErr)
		}
	}
	l.info = sync.OnceValue(l.describe)
	// Digests of large executables are worked out beside the first cases.
	go l.info()
}

func identical(a, b *liveSide) bool {
	if a.startErr != nil || b.startErr != nil || !a.program.same(b.program) {
		return false
	}
	x, y := a.config, b.config
	for _, side := range []*cases.Side{&x, &y} {
		if mentionsSide(slices.Concat(side.Command, side.Serve, []string{side.URL, side.Setup}), side.Env) {
			return false
		}
		side.Command, side.Serve, side.Label, side.Build, side.Artifacts, side.Coverage = nil, nil, "", "", nil, nil
	}
	// A side also remembers the folder from which it was named, which is no part of what it does.
	for _, field := range reflect.VisibleFields(reflect.TypeOf(x)) {
		of := func(side cases.Side) any { return reflect.ValueOf(side).FieldByIndex(field.Index).Interface() }
		if field.IsExported() && !reflect.DeepEqual(of(x), of(y)) {
			return false
		}
	}
	return !slices.ContainsFunc(a.session.suite.Cases, caseUsesSide)
}

// caseUsesSide reports whether a case lets a program know which side it is.
func caseUsesSide(c *cases.Case) bool {
	texts, env := []string{c.Setup}, c.Env
	for _, step := range c.Steps {
		env = slices.Concat(env, step.Env)
		if d, ok := driverOf(&step).(commandDriver); ok {
			texts = append(texts, d.commandTexts(&step)...)
		}
	}
	return mentionsSide(texts, env)
}

func mentionsSide(texts []string, env []cases.Variable) bool {
	for _, v := range env {
		texts = append(texts, v.Value)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return slices.Contains(placeholder.Names(text), "side") })
}

// client returns the side's client for a URL, which keeps its connections from
// case to case.
func (l *liveSide) client(address string) (*endpoint.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if client := l.clients[address]; client != nil {
		return client, nil
	}
	client, err := endpoint.NewClient(endpoint.Config{URL: address, TLS: l.config.TLS, Limits: l.session.suite.Limits})
	if err != nil {
		return nil, err
	}
	if l.clients == nil {
		l.clients = map[string]*endpoint.Client{}
	}
	l.clients[address] = client
	return client, nil
}

// closeClients ends the side's part in a session, after its servers were stopped.
func (l *liveSide) closeClients() {
	l.named.close(l.session)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, client := range l.clients {
		client.Drain()
		client.Close()
	}
	l.clients = nil
}

func (l *liveSide) describe() SideInfo {
	info := SideInfo{
		Label:  l.config.Label,
		Kind:   "command",
		Target: l.session.masker.Text(hideUserinfo(l.config.String())),
		Digest: digestFiles(l.program.files...),
	}
	switch {
	case l.config.URL != "":
		info.Kind = "url"
	case l.config.Serve != nil:
		info.Kind = "serve"
	}
	for _, path := range l.config.Artifacts {
		name, err := filepath.Rel(l.session.suite.Dir, path)
		if err != nil {
			name = path
		}
		if info.Artifacts == nil {
			info.Artifacts = map[string]string{}
		}
		info.Artifacts[name] = digestFiles(path)
	}
	return info
}

// digestFiles gives one file the digest that sha256sum does. Several files, or
// a folder, get a digest of their digests.
func digestFiles(paths ...string) string {
	var sums []string
	for _, path := range paths {
		root, err := filepath.EvalSymlinks(path)
		if err == nil {
			err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
				if err != nil || !entry.Type().IsRegular() {
					return err
				}
				sum, err := digestFile(name)
				sums = append(sums, sum+strings.TrimPrefix(name, root))
				return err
			})
		}
		if err != nil {
			return "unreadable"
		}
	}
	switch {
	case len(paths) == 0:
		return ""
	case len(sums) == 1 && len(sums[0]) == 2*sha256.Size:
		return "sha256:" + sums[0]
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(sums, "\n"))))
}

func digestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// hideUserinfo masks the user and password of a URL, even if they are not declared
// secrets.
func hideUserinfo(text string) string {
	before, rest, found := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	if !found || at < 0 {
		return text
	}
	return before + "://<credential>" + rest[at:]
}
