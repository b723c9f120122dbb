package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// A login has the name that "as" gives it, or is cases.NoLogin, or is the side's
// own "login", which has no name.
const ownLogin = ""

// An identity is what one login has to itself in a run, as one browser would.
type identity struct {
	// http holds the cookies and the MCP session. It is nil for a command.
	http *endpoint.Conversation
	// captures are those of the login, and of the steps that ran under it.
	captures map[string]*codec.Value
	// handshakeDone is set after the MCP handshake over http.
	handshakeDone bool
}

// loginState says who is acting in a run. The run's mutex guards it.
type loginState struct {
	login string
	// loggingIn is set while the login's own steps run.
	loggingIn  bool
	identities map[string]*identity
}

// loginOf returns the login under which a step acts.
func (t *Trial) loginOf(step *cases.Step) string { return placeholder.Fill(step.As, t.lookup, nil) }

// logins returns the logins that the case needs, in the order of their first use.
func (t *Trial) logins() (names []string) {
	for i := range t.c.Steps {
		if name := t.loginOf(&t.c.Steps[i]); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// mainLogin returns the login whose captures the case's scripts see: the side's own
// if that runs, or else the first.
func (t *Trial) mainLogin() string {
	names := slices.DeleteFunc(t.logins(), func(name string) bool { return name == cases.NoLogin })
	if len(names) == 0 || slices.Contains(names, ownLogin) {
		return ownLogin
	}
	return names[0]
}

// loginSteps returns the steps of all the side's logins.
func loginSteps(side *cases.Side) []cases.Step {
	steps := side.Login
	for _, login := range side.Logins {
		steps = slices.Concat(steps, login.Steps)
	}
	return steps
}

func capturesName(steps []cases.Step, name string) bool {
	return slices.ContainsFunc(steps, func(step cases.Step) bool {
		return slices.ContainsFunc(step.Capture, func(c cases.Capture) bool { return c.Name == name })
	})
}

// underLogin returns vars in which a name that the login ada captured, and that is
// kept as "ada.NAME", also has its own name. A name that the case captures has priority.
func (t *Trial) underLogin(login string, vars placeholder.Vars) placeholder.Vars {
	if login == ownLogin {
		return vars
	}
	return func(name string) (*codec.Value, bool) {
		if capturesName(t.c.Steps, name) {
			return vars(name)
		}
		if value, ok := vars(login + "." + name); ok {
			return value, true
		}
		return vars(name)
	}
}

// lookup gives every placeholder of a run, as the current login sees it. The stub
// calls it from its own goroutines.
func (r *runState) lookup(name string) (*codec.Value, bool) {
	r.mu.Lock()
	login, loggingIn, who := r.login, r.loggingIn, r.identities[r.login]
	r.mu.Unlock()
	if loggingIn && who != nil {
		if value, ok := r.capturedBy(who, name); ok {
			return value, true
		}
	}
	// One login must never act with the token of another.
	if login != ownLogin && capturesName(r.side.config.Login, name) && !capturesName(r.c.Steps, name) {
		return r.value(login + "." + name)
	}
	return r.trial.underLogin(login, r.value)(name)
}

func (r *runState) capturedBy(who *identity, name string) (*codec.Value, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok := who.captures[name]
	return value, ok
}

// bindCapture binds a capture, and returns the name under which it is kept.
func (r *runState) bindCapture(name string, value *codec.Value) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.identities[r.login].captures[name] = value
	if r.loggingIn && r.login != ownLogin {
		name = r.login + "." + name
	}
	r.values[name] = value
	return name
}

// actAs makes a login the current one, with its own conversation.
func (c *connection) actAs(login string, loggingIn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if before := c.identities[c.login]; before != nil {
		before.handshakeDone = c.handshakeDone
	}
	who := c.identities[login]
	if who == nil {
		who = &identity{http: c.http, captures: map[string]*codec.Value{}}
		if c.http != nil && len(c.identities) > 0 {
			who.http = c.http.Another()
		}
		c.identities[login] = who
	}
	if c.login, c.loggingIn = login, loggingIn; c.http != nil {
		c.http, c.handshakeDone = who.http, who.handshakeDone
	}
}

// forSide fills in what the current login has captured, in a text of the side. It
// reports false if the text needs a login's capture that this one lacks.
func (c *connection) forSide(text string) (string, bool) {
	if !placeholder.Has(text) {
		return text, true
	}
	who := c.identities[c.login]
	text = placeholder.Fill(text, func(name string) (*codec.Value, bool) { return c.capturedBy(who, name) }, nil)
	if _, err := placeholder.Text(text, c.lookup); err != nil && c.loggingIn {
		return text, false
	}
	all := loginSteps(&c.side.config)
	return text, !slices.ContainsFunc(placeholder.Names(text), func(name string) bool { return capturesName(all, name) })
}

// headers returns the side's headers for the current login.
func (c *connection) headers() (fields []cases.Field) {
	for _, header := range c.side.config.Headers {
		if value, ok := c.forSide(header.Value); ok {
			fields = append(fields, cases.Field{Name: header.Name, Value: value})
		}
	}
	return fields
}

// chooseKey gives the current login's conversation the key that signs its requests,
// unless that needs a capture which the login lacks.
func (c *connection) chooseKey() (err error) {
	if c.side.config.Sign == nil || c.http == nil {
		return nil
	}
	key := *c.side.config.Sign.AWS
	for _, part := range []*string{&key.Region, &key.Service, &key.Key, &key.Secret, &key.Token} {
		template, ok := c.forSide(*part)
		if !ok {
			return nil
		}
		if *part, err = placeholder.Text(template, c.lookup); err != nil {
			return fmt.Errorf("sign: %w", err)
		}
	}
	written := c.side.config.Sign.AWS
	c.noteField("secret", key.Secret, !placeholder.Has(written.Secret))
	c.noteField("token", key.Token, !placeholder.Has(written.Token))
	c.http.AWS = &key
	return nil
}

// logIn runs the logins that the case needs. Only their captures and cookies are kept.
func (s *stepRunner) logIn(ctx context.Context) error {
	for _, name := range s.trial.logins() {
		steps, label := s.side.config.Login, "login"
		if i := slices.IndexFunc(s.side.config.Logins, func(l cases.Login) bool { return l.Name == name }); i >= 0 {
			steps, label = s.side.config.Logins[i].Steps, "login "+name+","
		} else if name == cases.NoLogin {
			continue
		} else if name != ownLogin {
			return fmt.Errorf(`the case needs the login %q: add it to this side's "logins"`, name)
		}
		s.conn.actAs(name, true)
		err := s.runLogin(ctx, steps)
		if s.conn.actAs(s.trial.mainLogin(), false); err != nil {
			return fmt.Errorf("%s %w", label, err)
		}
	}
	return nil
}

func (s *stepRunner) runLogin(ctx context.Context, steps []cases.Step) error {
	if len(steps) == 0 {
		return nil
	}
	if err := s.traffic.collect(); err != nil {
		return err
	}
	earlier := len(s.o.Traffic)
	defer s.calls.mark()()
	for i := range steps {
		result, err := s.step(ctx, &steps[i])
		if err == nil {
			err = s.checkLogin(ctx, &steps[i], result)
		}
		if err != nil {
			return fmt.Errorf("step %s: %w", steps[i].ID, err)
		}
	}
	s.idle.await(ctx)
	s.o.Traffic, s.called = s.o.Traffic[:earlier], false
	return s.traffic.drop()
}

func (s *stepRunner) checkLogin(ctx context.Context, step *cases.Step, result observe.Step) error {
	holds, err := s.meetsExpectation(ctx, step, result)
	if err != nil || holds && result.Exit.Complete() {
		return err
	}
	ending := describeExit(result.Exit)
	if r := result.Response; r != nil && r.Status != 0 {
		ending = fmt.Sprintf("status %d", r.Status)
		if !result.Exit.Complete() {
			ending += ", " + result.Exit.String()
		}
	}
	said := result.Stderr.Bytes
	if r := result.Response; r != nil && !result.Succeeded {
		said = r.Body.Bytes
	}
	s.idle.await(ctx)
	return fmt.Errorf("it failed (%s)%s%s", ending, s.tail(said), s.conn.serverLog())
}
