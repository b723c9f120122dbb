package shadow

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/correlate"
	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/stub"
)

// A liveSuite is what of a suite applies to live requests: its sides' addresses, its
// rules and its limits. Its scripts, logins and headers would act on live servers.
type liveSuite struct {
	*cases.Suite
	base, candidate *url.URL
	basePath        string
	// known has the suite's cases that are one request without a body, by that request.
	known map[string]*cases.Case
}

func newLiveSuite(suite *cases.Suite) (s *liveSuite, err error) {
	s = &liveSuite{Suite: new(*suite), known: map[string]*cases.Case{}}
	if s.Oracle, s.base, err = liveSide(suite, "oracle", suite.Oracle); err != nil {
		return nil, err
	}
	if s.Candidate, s.candidate, err = liveSide(suite, "candidate", suite.Candidate); err != nil {
		return nil, err
	}
	s.basePath = strings.TrimSuffix(s.base.EscapedPath(), "/")
	s.Before, s.After, s.LeakCheck, s.Stub = "", "", "", nil
	s.Secrets = slices.DeleteFunc(slices.Clone(suite.Secrets), func(name string) bool {
		value, _ := suite.Variable(name)
		return value == ""
	})
	for _, c := range slices.Backward(suite.Cases) {
		if r := c.Steps[0].Request; len(c.Steps) == 1 && r != nil && observe.IsRead(r.Method) && c.Matrix == nil {
			query := url.Values{}
			for _, f := range r.Query {
				query.Add(f.Name, f.Value)
			}
			s.known[requestKey(r.Method, r.Path, query)] = c
		}
	}
	// A session needs a case, and must not try one of the suite's on a live oracle.
	none := cases.NewCase()
	none.Steps, s.Cases = []cases.Step{{ID: "1", Request: &cases.Request{Method: http.MethodGet, Path: "/"}}}, []*cases.Case{none}
	return s, nil
}

func liveSide(suite *cases.Suite, role string, side cases.Side) (cases.Side, *url.URL, error) {
	if side.URL == "" {
		return side, nil, fmt.Errorf("the %s must be a running service: give its URL with --%[1]s", role)
	}
	text, err := placeholder.Text(side.URL, func(name string) (*codec.Value, bool) {
		variable, isEnv := strings.CutPrefix(name, "env.")
		value, set := suite.Variable(variable)
		return codec.NewString(value), isEnv && set
	})
	if err != nil {
		return side, nil, fmt.Errorf("the %s's URL: %w", role, err)
	}
	address, err := url.Parse(text)
	if err != nil || address.RawQuery != "" {
		return side, nil, fmt.Errorf("the %s must be a URL without a query, such as http://localhost:8080", role)
	}
	return cases.Side{URL: side.URL, TLS: side.TLS, Label: side.Label}, address, nil
}

// candidateIs reports whether each mirrored request would come back to the proxy.
func (s *liveSuite) candidateIs(proxy net.Addr) bool {
	_, port, _ := net.SplitHostPort(proxy.String())
	host := s.candidate.Hostname()
	return s.candidate.Port() == port && (host == "localhost" || host == "127.0.0.1" || s.candidate.Host == proxy.String())
}

// requestKey does not depend on the order or the escapes of the parameters.
func requestKey(method, target string, more url.Values) string {
	path, raw, _ := strings.Cut(target, "?")
	query, err := url.ParseQuery(raw)
	if err != nil {
		return method + " " + target
	}
	for name, values := range more {
		query[name] = append(query[name], values...)
	}
	return method + " " + path + "?" + query.Encode()
}

// relative returns an exchange without what belongs to the oracle's URL.
func (s *liveSuite) relative(p *stub.Proxied) *stub.Proxied {
	q := *p
	q.Target = "/" + strings.TrimPrefix(strings.TrimPrefix(p.Target, s.basePath), "/")
	if p.Target == "*" {
		q.Target = p.Target
	}
	password, _ := s.base.User.Password()
	if user, sent, _ := (&http.Request{Header: p.Header}).BasicAuth(); s.base.User != nil && user == s.base.User.Username() && sent == password {
		q.Header = p.Header.Clone()
		q.Header.Del("Authorization")
	}
	return &q
}

// caseFor makes the case of a request. The same request has the same id each time, so
// that it can be pinned. One that the suite has takes that case's id and rules.
func (s *liveSuite) caseFor(p *stub.Proxied, step cases.Step) *cases.Case {
	key := requestKey(p.Method, p.Target, nil)
	c := cases.NewCase(strings.ToLower(p.Method), correlate.Route(p.Target))
	c.ID, c.Normalize = c.ID+"-"+cause.Digest(key, string(p.Body))[:8], s.Rules
	if known := s.known[key]; known != nil {
		c.ID, c.Normalize, c.Position, c.Tags, c.Surface = known.ID, known.Normalize, known.Position, known.Tags, known.Surface
	}
	c.Steps, c.Live = []cases.Step{step}, new(!observe.IsRead(p.Method))
	if *c.Live {
		c.Recheck = new(0)
	}
	return c
}
