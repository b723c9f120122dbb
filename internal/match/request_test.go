package match

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestDialects(t *testing.T) {
	for _, c := range []struct{ reason, pattern, request, route, required, forbidden string }{
		{"a literal", "GET /a/b", "GET /a/b", "yes", "yes", "yes"},
		{"another path", "GET /a/b", "GET /a/b/", "no", "no", "no"},
		{"any method", "* /a", "PUT /a", "yes", "yes", "yes"},
		{"a method in lower case", "get /a", "GET /a", "yes", "yes", "yes"},
		{"a request's method in lower case", "GET /a", "get /a", "no", "no", "yes"},
		{"HEAD", "GET /a", "HEAD /a", "yes", "no", "no"},
		{"a star in one segment", "/a/*", "GET /a/b", "yes", "yes", "yes"},
		{"a star over a slash", "/a/*", "GET /a/b/c", "no", "yes", "yes"},
		{"a name is one segment", "/a/{id}", "GET /a/b/c", "no", "no", "no"},
		{"a name takes an escaped slash", "/a/{id}", "GET /a/b%2Fc", "yes", "yes", "yes"},
		{"an escaped slash is no separator", "/a/b/c", "GET /a/b%2Fc", "no", "no", "yes"},
		{"an escaped slash", "/a%2Fb", "GET /a%2fb", "yes", "yes", "yes"},
		{"a slash that should be escaped", "/a%2Fb", "GET /a/b", "no", "no", "yes"},
		{"an escaped plus", "/a?q=1%2B2", "GET /a?q=1+2", "no", "no", "no"},
		{"both values of a name", "/a?q=1&q=2", "GET /a?q=1&q=2", "yes", "yes", "yes"},
		{"an IPv6 host", "[::1]:81/a", "GET http://[::1]:81/a", "yes", "yes", "yes"},
		{"the rest by name", "/a/{rest...}", "GET /a/b/c", "yes", "yes", "yes"},
		{"the rest", "/a/**", "GET /a/b/c", "yes", "yes", "yes"},
		{"the rest in the middle", "/**/c", "GET /a/b/c", "error", "yes", "yes"},
		{"a name twice", "/{x}/{x}", "GET /a/b", "error", "yes", "yes"},
		{"a stray brace", "/a{", "GET /a%7B", "error", "yes", "yes"},
		{"only a method", "DELETE", "DELETE /a", "error", "yes", "yes"},
		{"no slash", "GET a", "GET /a", "error", "error", "error"},
		{"only a host", "GET https://x.test", "GET https://x.test/", "yes", "error", "error"},
		{"a method with a digit", "M2 /a", "M2 /a", "yes", "yes", "yes"},
		{"a host on any port", "*.test/a", "GET http://x.test:81/a", "yes", "yes", "yes"},
		{"a host that the request does not name", "x.test/a", "GET /a", "no", "no", "no"},
		{"a default port", "x.test:443/a", "GET https://x.test/a", "yes", "yes", "yes"},
		{"another scheme", "http://x.test/a", "GET https://x.test/a", "no", "no", "yes"},
		{"a query among others", "/a?q=1", "GET /a?r=2&q=1", "yes", "yes", "yes"},
		{"another query", "/a?q=1", "GET /a?q=2", "no", "no", "no"},
		{"a star in a query", "/a?q=1*", "GET /a?q=12", "no", "yes", "yes"},
		{"a name without a value", "/a?q", "GET /a?q=1", "no", "yes", "yes"},
		{"a plus in a query", "/a?q=1+2", "GET /a?q=1+2", "yes", "yes", "yes"},
		{"one name twice", "/a?q=1&q=2", "GET /a?q=2", "no", "no", "yes"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		u, err := url.Parse(target)
		if err != nil {
			t.Fatal(err)
		}
		r := observe.Request{Method: method, Path: u.EscapedPath(), Query: observe.QueryFields(u.RawQuery)}
		if u.Host != "" {
			r.Origin = Origin(u.Scheme, u.Host)
		}
		for dialect, want := range map[Dialect]string{Route: c.route, Required: c.required, Forbidden: c.forbidden} {
			got := "no"
			if p, err := dialect.Parse(c.pattern, c.pattern); err != nil {
				got = "error"
			} else if p.Takes(&r) {
				got = "yes"
			}
			if got != want {
				t.Errorf("%s: in dialect %d, %q against %q gives %s, want %s", c.reason, dialect, c.pattern, c.request, got, want)
			}
		}
	}
}

func TestAnEscapedValueHoldsNoWildcard(t *testing.T) {
	const value = "a*{b}?c=d&e %"
	for _, dialect := range []Dialect{Route, Required, Forbidden} {
		p, err := dialect.Parse("/"+dialect.Escape(value), "")
		if err != nil || !p.Takes(&observe.Request{Path: "/" + url.PathEscape(value)}) || p.Takes(&observe.Request{Path: "/aXb"}) {
			t.Errorf("dialect %d: %+v, %v", dialect, p, err)
		}
	}
}

func TestTheNamesOfARoute(t *testing.T) {
	p, err := Route.Parse("/v1/{id}.json/{rest...}", "")
	if err != nil {
		t.Fatal(err)
	}
	params, ok := p.TakesPath("/v1/a%20b.json/c/d")
	if got := fmt.Sprint(params, ok, p.HasName("id"), p.HasName("v1")); got != "[{id a b} {rest c/d}] true true false" {
		t.Errorf("got %s", got)
	}
	if got := p.NearestPath("/v2/x.json/c/d"); got != "/v1/x.json/c/d" {
		t.Errorf("the nearest path is %s", got)
	}
}
