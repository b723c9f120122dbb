package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// shakeHands opens the MCP session of the current login, and hears what that sets off.
func (s *stepRunner) shakeHands(ctx context.Context) error {
	client, err := s.mcpClient(ctx)
	if err != nil {
		return fmt.Errorf("mcp: %w", err)
	}
	c := s.conn
	shaking, cancel := context.WithTimeout(ctx, s.trial.scriptTimeout())
	defer cancel()
	if c.stdio != nil {
		err = c.stdio.Handshake(shaking, client)
	} else if err = c.http.Handshake(shaking, c.headers(), client); shaking.Err() != nil {
		s.hintAtStream()
	}
	if err != nil {
		return fmt.Errorf("the MCP handshake failed: %w%s", err, c.serverLog())
	}
	c.handshakeDone = true
	switch agreed := c.agreed().Revision; {
	case !slices.Contains(observe.MCPRevisions, agreed):
		s.notifyOfCase("mcp-revision", fmt.Sprintf("the %s answers with the unknown MCP revision %s, and clients disconnect from such a server", s.side.role, s.mask(agreed)))
	case client.Revision != "" && agreed != client.Revision:
		s.notifyOfCase("mcp-revision", fmt.Sprintf("the %s answers with the MCP revision %s, so %s was not tested", s.side.role, agreed, client.Revision))
	}
	if c.stdio != nil {
		s.hearStdio(ctx)
		return nil
	}
	s.awaitStreams(ctx, !client.AsReleased)
	return c.http.GatherEarly()
}

func (c *connection) agreed() *endpoint.Handshake {
	switch {
	case c.stdio != nil:
		return c.stdio.Agreed()
	case c.http != nil:
		return c.http.Agreed()
	}
	return nil
}

func (s *stepRunner) mcpClient(ctx context.Context) (client endpoint.MCPClient, err error) {
	side := &s.side.config
	client = endpoint.MCPClient{MCPOptions: side.MCPOptions, AsReleased: s.trial.hasOldReference(ctx)}
	if client.Revision, err = placeholder.Text(client.Revision, s.lookup); err != nil {
		return client, err
	}
	s.noteMembers("", client.Answers)
	if client.Answers, err = placeholder.JSON(client.Answers, s.lookup); err != nil {
		return client, err
	}
	// A session's capabilities are declared once, so they are those of all its steps.
	steps, given := slices.Concat(s.c.Steps, loginSteps(side)), []*cases.Value{client.Answers}
	if side.Ask != nil {
		steps = append(steps, side.Ask.Step)
	}
	for _, step := range steps {
		if step.Send != nil {
			given = append(given, step.Send.Answers)
		}
	}
	for _, answers := range given {
		for _, m := range cmp.Or(answers, &cases.Value{}).Members {
			client.Answered = append(client.Answered, m.Key)
		}
	}
	return client, nil
}

// hasOldReference reports whether the case's calls are compared with a frozen reference
// that has no MCP handshake, as those of the first release do not.
func (t *Trial) hasOldReference(ctx context.Context) bool {
	if !slices.ContainsFunc(t.c.Steps, func(step cases.Step) bool { return step.Send != nil }) {
		return false
	}
	return slices.ContainsFunc([]Side{t.session.oracle, t.candidateSide()}, func(side Side) bool {
		if side == nil || side.Info().Kind != "frozen" {
			return false
		}
		// The run of the frozen side itself reports a failure.
		o, err := side.Observe(ctx, t)
		return err == nil && observe.FirstHeader(o, observe.MCPRevisionField) == ""
	})
}

// checkAgainstOldReference gives a notice for what such a reference cannot show to be wrong.
func (s *stepRunner) checkAgainstOldReference(step *cases.Step, result observe.Step) {
	if !s.conn.agreed().Client.AsReleased || result.Response == nil {
		return
	}
	const kind, start = "mcp-old-reference", "the frozen reference has no MCP handshake, so "
	if follow := s.wantsToFollow(step); follow.Pages && follow.Rounds && endpoint.Unfinished(step.Send.Method, result) {
		s.notifyOfCase(kind, start+"only the first reply to "+step.Send.Method+" was compared; freeze it again")
	}
	if flaw := observe.Lookup(result.Response.Header, observe.JSONRPCMalformedField); flaw != "" {
		s.notifyOfCase(kind, fmt.Sprintf("%sit does not tell whether it had this flaw of the %s: %s", start, s.side.role, s.mask(flaw)))
	}
}

// follows says which replies lockstep follows up within a step.
func (s *stepRunner) follows(step *cases.Step) endpoint.Follow {
	if agreed := s.conn.agreed(); agreed == nil || agreed.Client.AsReleased {
		return endpoint.Follow{}
	}
	return s.wantsToFollow(step)
}

// wantsToFollow leaves pages or rounds to a case that deals with them itself.
func (s *stepRunner) wantsToFollow(step *cases.Step) endpoint.Follow {
	var texts []string
	for _, c := range step.Capture {
		texts = append(texts, c.JSON, c.Regex)
	}
	if spec := s.expectationOf(step); spec != nil && spec.Body != nil {
		texts = append(texts, expectedTexts(spec.Body)...)
	}
	names := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.Join(texts, " "), word) })
	}
	// The call may be repeated by the next step, with the input that it asks for.
	repeated := false
	if next := len(s.o.Steps) + 1; !s.loggingIn && next < len(s.c.Steps) && s.c.Steps[next].Send != nil {
		params := s.c.Steps[next].Send.Params
		repeated = s.c.Steps[next].Send.Method == step.Send.Method && cmp.Or(params.Get("inputResponses"), params.Get("requestState")) != nil
	}
	return endpoint.Follow{Pages: !names("nextCursor"), Rounds: !repeated && !names("requestState", "inputRequests", "input_required")}
}

// expectedTexts returns the paths and texts that an expectation needs to find.
func expectedTexts(body *expect.Text) []string {
	texts := slices.Concat(body.Contains, body.Matches)
	if body.Equals != nil {
		texts = append(texts, *body.Equals)
	}
	for _, j := range body.JSON {
		if j.Absent == nil || !*j.Absent {
			texts = append(texts, j.Path, j.Equals.JSON(), j.Shape.JSON())
		}
	}
	return texts
}

// gather takes what an MCP server sends in the moments after a reply.
func (s *stepRunner) gather(ctx context.Context, result *observe.Step) error {
	if s.conn.stdio != nil {
		if result.Exit.Complete() {
			s.hearStdio(ctx)
		}
		return nil
	}
	if result.Exit.Ending == observe.TimedOut {
		s.hintAtStream()
	}
	s.awaitStreams(ctx, true)
	return s.conn.http.Gather(result)
}

func (s *stepRunner) hintAtStream() {
	if s.conn.http.Listening() {
		s.trial.hint("the %s holds an MCP stream open; a server that takes one request at a time must answer the GET with 405", s.side.role)
	}
}

func (s *stepRunner) awaitStreams(ctx context.Context, settle bool) {
	if settle && s.c.Settle > 0 && s.conn.http.Listening() {
		s.idle.awaitQuiet(ctx)
	} else {
		s.idle.await(ctx)
	}
}

// hearStdio gives a command the time that a server gets for its GET stream.
func (s *stepRunner) hearStdio(ctx context.Context) {
	if agreed := s.conn.agreed(); agreed.Client.AsReleased || !agreed.Notifies && s.c.Settle == 0 {
		return
	}
	// An answer may set off more. A server that never stops asking is left to the next call.
	const turns = 3
	for turn, settle := 0, s.c.Settle; turn < turns; turn, settle = turn+1, 0 {
		if s.idle.await(ctx); !s.conn.stdio.Hear(ctx, len(s.o.Steps), settle) {
			return
		}
	}
}

// addHandshakes gives each MCP handshake to the first step of its session. That cannot be done
// sooner, since the try that made it may be repeated, or belong to a login.
func (s *stepRunner) addHandshakes() {
	var added []*endpoint.Handshake
	for i, result := range s.o.Steps {
		step, agreed := &s.c.Steps[i], s.conn.agreed()
		if who := s.identities[s.trial.loginOf(step)]; who != nil && who.http != nil {
			agreed = who.http.Agreed()
		}
		speaks := step.Send != nil || step.Kind() == cases.KindInput && s.side.config.Ask.Step.Send != nil
		if speaks && agreed != nil && result.Response != nil && !slices.Contains(added, agreed) {
			result.Response.Header, added = slices.Concat(agreed.Fields, result.Response.Header), append(added, agreed)
		}
	}
}
