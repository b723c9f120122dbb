package stub

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// A rebaser replaces the upstream's URL with the stub's in what passes through
// it. A candidate that followed a link to the upstream would go around the stub,
// and its writes would be real.
type rebaser struct {
	out      io.Writer
	from, to []byte
	// held may be the start of from.
	held []byte
	// next, if set, is out.
	next *rebaser
}

// rebaser returns the writer for a reply's body, which changes only text.
func (c *call) rebaser(exchange *Exchange, out io.Writer) *rebaser {
	contentType := strings.ToLower(mark(exchange, "content-type"))
	switch format := codec.FormatOf(contentType); {
	case exchange.Status == http.StatusPartialContent:
	case strings.HasPrefix(contentType, "text/"), format == "json", format == "ndjson", format == "xml":
		return c.newRebaser(exchange, out)
	}
	return &rebaser{out: out}
}

func (c *call) newRebaser(exchange *Exchange, out io.Writer) *rebaser {
	own := c.arrival.link.scheme() + "://" + c.arrival.link.socket.LocalAddr().String()
	base := mark(exchange, markBase)
	// PHP, for one, escapes every slash in JSON.
	escape := func(url string) []byte { return []byte(strings.ReplaceAll(url, "/", `\/`)) }
	escaped := &rebaser{out: out, from: escape(base), to: escape(own)}
	return &rebaser{out: escaped, from: []byte(base), to: []byte(own), next: escaped}
}

// withoutBasePath drops the upstream's base path from a reference such as
// /base/notes/1, because the stub adds it to every request.
func withoutBasePath(exchange *Exchange, reference string) string {
	base, err := url.Parse(mark(exchange, markBase))
	if err != nil || base.Path == "" {
		return reference
	}
	switch rest, found := strings.CutPrefix(reference, base.EscapedPath()); {
	case !found || strings.HasPrefix(rest, "//"):
	case rest == "" || rest[0] == '?':
		return "/" + rest
	case rest[0] == '/':
		return rest
	}
	return reference
}

func (r *rebaser) Write(p []byte) (int, error) {
	if len(r.from) == 0 {
		return r.out.Write(p)
	}
	rest := append(r.held, p...)
	var done []byte
	for {
		at := bytes.Index(rest, r.from)
		end := at + len(r.from)
		if at < 0 || end == len(rest) {
			break
		}
		// Port 900 is not the start of port 9000, nor /v1 of /v1beta.
		if next := rest[end]; isAlphanumeric(next) || strings.IndexByte("-_.:@%~", next) >= 0 {
			done = append(done, rest[:end]...)
		} else {
			done = append(append(done, rest[:at]...), r.to...)
		}
		rest = rest[end:]
	}
	keep := min(len(rest), len(r.from))
	for keep > 0 && !bytes.HasPrefix(r.from, rest[len(rest)-keep:]) {
		keep--
	}
	r.held = bytes.Clone(rest[len(rest)-keep:])
	_, err := r.out.Write(append(done, rest[:len(rest)-keep]...))
	return len(p), err
}

func (r *rebaser) Close() error {
	if len(r.held) > 0 {
		if bytes.Equal(r.held, r.from) {
			r.held = r.to
		}
		if _, err := r.out.Write(r.held); err != nil {
			return err
		}
	}
	if r.next != nil {
		return r.next.Close()
	}
	return nil
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
