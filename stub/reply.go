package stub

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/placeholder"
)

// The faults that a reply can play.
const (
	reset    = "reset"
	truncate = "truncate"
	hang     = "hang"
)

// reply answers with the route that was chosen.
func (c *call) reply(routes *router, found choice) (err error) {
	t := found.reply
	if placeholder.Has(t.SetState) {
		state, err := placeholder.Text(t.SetState, c.lookup)
		if err != nil {
			return err
		}
		routes.setState(state)
	}
	if t.Handler != "" {
		if t, err = c.runHandler(found.route, t); err != nil {
			return err
		}
		if t.SetState != "" {
			routes.setState(t.SetState)
		}
	}
	switch {
	case t.WebSocket != nil:
		return c.replyWebSocket(found.route, t)
	case t.Raw != nil:
		return c.replyRaw(t)
	case found.route.RPC != "" && !t.isHTTP():
		return c.replyRPC(t)
	}
	r, err := c.render(t)
	if err != nil {
		return err
	}
	if found.route.resource != nil {
		if r, err = found.route.resource.serve(c, found.member, r); err != nil {
			return err
		}
	}
	return c.deliver(r, t)
}

// deliver sends a plain reply with the delay and fault of its template.
func (c *call) deliver(r *rendering, t *template) error {
	if t.Fault == "" || t.Fault == truncate || r.chunks != nil {
		c.record.setReplyInfo(replyInfo{status: r.status})
	}
	c.awaitRequest(c.session.quietTimeout)
	c.sleep(t.Delay)
	return c.send(r, t.Fault)
}

func (c *call) send(r *rendering, fault string) error {
	if r.chunks == nil && (fault == reset || fault == hang) {
		c.playFault(fault, false)
	}
	var content io.Reader
	size := int64(len(r.body))
	if r.file != "" {
		file, err := os.Open(r.file)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		content, size = file, info.Size()
	}

	header := c.w.Header()
	maps.Copy(header, r.header)
	if fault == truncate {
		// Declare at least one byte, so that an empty body is truncated too.
		size = max(size, 1)
	}
	if r.chunks == nil && len(r.trailer) == 0 && allowsBody(r.status) {
		header["Content-Length"] = []string{strconv.FormatInt(size, 10)}
	}
	c.writeHeader(r.status)
	switch {
	case r.chunks != nil:
		c.sendChunks(r.chunks, fault)
	case content == nil && fault == "":
		c.write(r.body)
	default:
		if content == nil {
			content = bytes.NewReader(r.body)
		}
		if fault == truncate {
			size /= 2
		}
		if _, err := io.CopyN(c, content, size); err != nil {
			return fmt.Errorf("reading %s: %w", r.file, err)
		}
	}
	if fault != "" {
		c.playFault(fault, true)
	}
	c.setTrailers(r.trailer)
	return nil
}

func (c *call) sendChunks(chunks []chunk, fault string) {
	for i, chunk := range chunks {
		c.flush()
		c.sleep(chunk.delay)
		if fault == truncate && i == len(chunks)-1 {
			chunk.data = chunk.data[:len(chunk.data)/2]
		}
		c.write(chunk.data)
	}
	c.flush()
}

// playFault aborts the reply with a fault, and does not return. After part of a reply is sent,
// HTTP/1 ends with a close: a reset could make the client lose that part.
func (c *call) playFault(fault string, started bool) {
	if started {
		c.flush()
	}
	switch {
	case fault == hang:
		c.awaitHangUp()
	case fault == reset && !started:
		c.incoming.reset = true
	}
	panic(http.ErrAbortHandler)
}

func (c *call) setTrailers(trailer http.Header) {
	for name, values := range trailer {
		c.w.Header()[http.TrailerPrefix+name] = values
	}
}

// lacksFile reports whether the request chose a file that does not exist. A missing file that
// only the suite names is an error instead.
func (c *call) lacksFile(t *template, path string) bool {
	if t.literal || !slices.ContainsFunc(placeholder.Names(t.File), fromRequest) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || !info.Mode().IsRegular()
}

// typeOfFile does not ask the system, whose table varies between machines.
func typeOfFile(path string) string {
	switch extension := strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), "."); extension {
	case "json", "xml", "yaml", "pdf", "zip":
		return "application/" + extension
	case "html", "css", "csv":
		return "text/" + extension + "; charset=utf-8"
	case "png", "gif", "jpeg", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "txt", "md":
		return "text/plain; charset=utf-8"
	case "jsonl", "ndjson":
		return "application/x-ndjson"
	case "gz", "tgz":
		return "application/gzip"
	}
	return "application/octet-stream"
}
