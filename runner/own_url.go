package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/stub"
)

// replyMethod stands for the method of a reply among the traffic.
const replyMethod = "REPLY"

// An ownURL is ${{ url }}: a proxy before an endpoint, through which a script's requests
// and their replies become part of the traffic. It starts when a run first needs it.
type ownURL struct {
	mu      sync.Mutex
	address string
	server  *stub.Server
	closed  bool
	// keeping is set while the case's steps run. Setup and logins are not compared.
	keeping bool
	seen    []*stub.Proxied
	err     error
}

// urlValue gives ${{ url }}, which only an endpoint has.
func (r *runState) urlValue() (*codec.Value, bool) {
	u := &r.url
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.address == "" && u.err == nil && !u.closed && r.side.isEndpoint() {
		u.err = r.startOwnURL()
	}
	return codec.NewString(u.address), u.address != ""
}

func (r *runState) startOwnURL() error {
	u, config := &r.url, &r.side.config
	proxy := stub.ReverseProxy{Target: config.URL, MaxBody: r.session.suite.Limits.OutputBytes, Seen: func(p *stub.Proxied, _ error) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.keeping {
			u.seen = append(u.seen, p)
		}
	}}
	if config.Serve != nil {
		if _, err := r.workspace.servedPort(); err != nil {
			return err
		}
		proxy.Target, proxy.Dial = "http://"+r.workspace.servedAddress(), r.workspace.box.Dial
	}
	text, err := placeholder.Text(proxy.Target, r.trial.lookup)
	if err != nil {
		return err
	}
	target, err := url.Parse(text)
	if err != nil {
		return errors.New("the side's URL is not valid")
	}
	if proxy.TLS, err = config.TLS.Config(target.Hostname()); err != nil {
		return err
	}
	listener, err := r.workspace.box.Listen()
	if err != nil {
		return err
	}
	proxy.Target = text
	if u.server, err = proxy.Serve(listener); err != nil {
		return errors.Join(err, listener.Close())
	}
	address := *target
	address.Scheme, address.Host, address.User = "http", listener.Addr().String(), nil
	u.address = strings.TrimSuffix(address.String(), "/")
	r.noteAddress(&address)
	return nil
}

func (u *ownURL) keep(on bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.keeping = on
}

func (u *ownURL) close() (err error) {
	u.mu.Lock()
	server := u.server
	u.server, u.closed, u.seen = nil, true, nil
	u.mu.Unlock()
	if server != nil {
		err = server.Close()
	}
	return errors.Join(u.err, err)
}

// collectOwnURL adds each exchange to the traffic, as a request and a reply.
func (r *runState) collectOwnURL(ctx context.Context) error {
	r.url.mu.Lock()
	seen := slices.SortedFunc(slices.Values(r.url.seen), func(a, b *stub.Proxied) int { return cmp.Compare(a.Seq, b.Seq) })
	r.url.mu.Unlock()
	for _, p := range seen {
		path, query, _ := strings.Cut(p.Target, "?")
		path = strings.TrimPrefix(path, r.o.Facts.BasePath)
		switch {
		case p.Omitted == observe.Unreached && r.side.config.URL != "":
			return fmt.Errorf("%s gave no reply to %s %s", r.side.Info().Target, p.Method, path)
		case p.Omitted != "" && ctx.Err() == nil:
			r.notifyOfCase("url-not-compared", "an exchange through ${{ url }} was not compared in full: "+p.Omitted)
		}
		r.called = true
		at := p.Started.Sub(r.o.Facts.Start)
		request := observe.Request{Method: p.Method, Path: path, Query: observe.QueryFields(query), Header: observe.Fields(p.Header), At: at}
		reply := observe.Request{
			Method: replyMethod, Path: path, Fault: p.Omitted, Status: p.Status, At: at + p.Elapsed, Trailer: observe.Fields(p.Trailer),
			Header: append(observe.Fields(http.Header{":status": {strconv.Itoa(p.Status)}}), observe.Fields(p.ReplyHeader)...),
		}
		for message, body := range map[*observe.Request][]byte{&request: p.Body, &reply: p.Reply} {
			options := observe.BodyOptions{Limits: r.session.suite.Limits, Reply: message == &reply}
			var err error
			if message.Body, err = observe.DecodeBody(r.trial.store, message.Header, observe.NewBlob(body), options); err != nil {
				return fmt.Errorf("%s %s through ${{ url }}: %w", p.Method, path, err)
			}
		}
		for _, f := range request.Header {
			r.noteField(f.Name, f.Value, false)
		}
		r.noteCookies(&observe.Response{Header: reply.Header})
		r.o.Traffic = append(r.o.Traffic, request, reply)
	}
	r.captureHandedOut(r.o.Traffic[len(r.o.Traffic)-2*len(seen):])
	return nil
}

// captureHandedOut makes a secret capture of each credential that a reply had before any
// request did. Each side makes its own, so they must not be compared.
func (r *runState) captureHandedOut(messages []observe.Request) {
	const searched = 1 << 20
	for _, sent := range r.o.Facts.Sent {
		first := slices.IndexFunc(messages, func(m observe.Request) bool {
			body, _ := m.Body.Bytes.Head(searched)
			return strings.Contains(fieldLines("", m.Header)+string(body), sent.Value)
		})
		if first >= 0 && messages[first].Method == replyMethod && !slices.ContainsFunc(r.o.Facts.Captures, func(c observe.Capture) bool { return c.Value.Plain() == sent.Value }) {
			name := fmt.Sprintf("%s of reply %d", sent.Name, first/2+1)
			r.o.Facts.Captures = append(r.o.Facts.Captures, observe.Capture{Name: name, Value: codec.NewString(sent.Value), Secret: true})
		}
	}
}
