package endpoint

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Conversation is one side's part in one case, with its cookies and its MCP
// session. Its steps run one at a time.
type Conversation struct {
	client *Client
	store  *observe.Store
	vars   placeholder.Vars
	// jar is nil until a cookie is set.
	jar     *cookiejar.Jar
	session session
	remote  remoteSession
}

// Conversation starts one. Placeholders are looked up in vars at each step.
func (c *Client) Conversation(store *observe.Store, vars placeholder.Vars) *Conversation {
	return &Conversation{client: c, store: store, vars: vars}
}

// header expands layers of headers. A name in a later layer replaces that name
// in all earlier ones.
func (v *Conversation) header(layers ...[]cases.Field) (http.Header, error) {
	header := http.Header{"User-Agent": {"lockstep"}, "Accept": {"*/*"}}
	if user := v.client.base.User; user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for _, fields := range layers {
		layer := http.Header{}
		for _, f := range fields {
			value, err := placeholder.Text(f.Value, v.vars)
			if err != nil {
				return nil, fmt.Errorf("header %s: %w", f.Name, err)
			}
			if !httpguts.ValidHeaderFieldName(f.Name) {
				return nil, fmt.Errorf("%q cannot be the name of a header", f.Name)
			}
			if !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("header %s: its value holds a line break or another control character", f.Name)
			}
			layer.Add(f.Name, value)
		}
		maps.Copy(header, layer)
	}
	return header, nil
}

func setDefault(header http.Header, name, value string) {
	if header.Values(name) == nil {
		header.Set(name, value)
	}
}

// do sends a request with the jar's cookies, and stores those of the reply.
func (v *Conversation) do(ctx context.Context, r request) (*http.Response, error) {
	r = v.withJar(r)
	response, err := v.client.do(ctx, &r)
	if err == nil && response.Header["Set-Cookie"] != nil {
		if v.jar == nil {
			v.jar, _ = cookiejar.New(nil) // It fails on no options.
		}
		v.jar.SetCookies(v.cookieURL(r), response.Cookies())
	}
	return response, err
}

func (v *Conversation) withJar(r request) request {
	if v.jar != nil {
		r.header = withCookies(r.header, v.jar.Cookies(v.cookieURL(r)))
	}
	return r
}

// cookieURL claims https whatever the scheme: a service under test often runs
// without the TLS that its Secure cookies expect, and they go nowhere else.
func (v *Conversation) cookieURL(r request) *url.URL {
	u := &url.URL{Scheme: "https", Host: v.client.base.Host}
	u.Path, _, _ = strings.Cut(r.target, "?")
	if host := r.header.Get("Host"); host != "" {
		u.Host = host
	}
	return u
}

// withCookies adds the cookies that header does not name itself.
func withCookies(header http.Header, cookies []*http.Cookie) http.Header {
	pairs := slices.Clone(header["Cookie"])
	own := (&http.Request{Header: header}).Cookies()
	for _, cookie := range cookies {
		if slices.ContainsFunc(own, func(c *http.Cookie) bool { return c.Name == cookie.Name }) {
			continue
		}
		if cookie.Quoted {
			cookie.Value = `"` + cookie.Value + `"`
		}
		pairs = append(pairs, cookie.Name+"="+cookie.Value)
	}
	if len(pairs) > len(header["Cookie"]) {
		header = header.Clone()
		header.Set("Cookie", strings.Join(pairs, "; "))
	}
	return header
}
