package cases

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// Exchange is a recorded request with its reply. It holds credentials.
type Exchange struct {
	observe.Proxied
	// entry is set for an exchange from a HAR file, which may list a form without its bytes.
	entry *harEntry
}

// NewCase returns a case without steps, whose id is made of words.
func NewCase(words ...string) *Case {
	c := newCase(cmp.Or(slug(words), "bare"))
	c.Steps = nil
	return c
}

// ImportExchanges reads a HAR file as Import does, for a caller that makes the cases itself.
func ImportExchanges(path string, hosts []string) (list []Exchange, notes []string, err error) {
	im, err := readRecording(path, ImportOptions{Hosts: hosts}, func(im *importer, data []byte) (err error) {
		defer catch(&err)
		if im.open(path, data); im.entries == nil {
			return &Error{File: source.Display(path), Message: "this is not a HAR file, so it has no replies to link", Remedy: "leave out --session"}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	for i := range im.entries {
		e := &im.entries[i]
		x := e.exchange()
		if x.Omitted = e.omission(); x.Omitted == "" && !im.wants(e) {
			x.Omitted = "they went to other hosts"
		} else if x.Omitted == "" && x.Status == 0 {
			x.Omitted = "they got no reply"
		}
		list = append(list, x)
	}
	return list, im.notes, nil
}

func (e *harEntry) exchange() Exchange {
	t := cutTarget(e.Request.URL)
	x := Exchange{entry: e, Proxied: observe.Proxied{
		Method: strings.ToUpper(e.Request.Method), Origin: t.origin, Target: strings.TrimSuffix(t.path+"?"+t.query, "?"), Started: e.started,
		Header: harHeader(e.Request.Headers), Status: e.Response.Status, ReplyHeader: harHeader(e.Response.Headers), Reply: []byte(e.Response.Content.bytes()),
	}}
	// A HAR file has the bodies decompressed.
	x.Header.Del("Content-Encoding")
	x.ReplyHeader.Del("Content-Encoding")
	if x.ReplyHeader["Content-Type"] == nil {
		x.ReplyHeader.Set("Content-Type", e.Response.Content.MimeType)
	}
	addCookies(x.Header, "Cookie", e.Request.Cookies, "")
	addCookies(x.ReplyHeader, "Set-Cookie", e.Response.Cookies, "; Path=/")
	if e.Request.PostData != nil {
		body, _ := e.sentBody()
		x.Body = []byte(body)
	}
	return x
}

// addCookies is for a file that lists cookies, and has no header for them.
func addCookies(header http.Header, name string, listed []harField, attributes string) {
	if header[name] == nil {
		for _, c := range listed {
			header.Add(name, string(c.Name+"="+c.Value)+attributes)
		}
	}
}

func harHeader(fields []harField) http.Header {
	header := http.Header{}
	for _, f := range fields {
		// Firefox joins the values of a repeated header with line breaks.
		for value := range strings.SplitSeq(string(f.Value), "\n") {
			header.Add(string(f.Name), value)
		}
	}
	return header
}

// Request converts the request as Import does, but without its cookies and with its
// credentials. flaws say what the recording lacks of it.
func (x *Exchange) Request() (r *Request, flaws []string) {
	var e harEntry
	if x.entry != nil {
		e = *x.entry
	} else {
		e.Request.Method, e.Request.URL, e.url = x.Method, x.Origin+x.Target, new(url.URL)
		for _, name := range slices.Sorted(maps.Keys(x.Header)) {
			for _, value := range x.Header[name] {
				e.Request.Headers = append(e.Request.Headers, harField{Name: harText(name), Value: harText(value)})
			}
		}
		e.Request.PostData = &harContent{Text: string(x.Body), exact: true}
	}
	e.Request.Cookies = nil
	e.Request.Headers = slices.DeleteFunc(slices.Clone(e.Request.Headers), func(h harField) bool { return strings.EqualFold(string(h.Name), "cookie") })
	im := &importer{redactor: secret.NewRedactor(), omitted: map[string][]string{}}
	im.redactor.Off = true
	return im.request(&e, ""), im.reasons
}
