package cases

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"mime/multipart"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"golang.org/x/text/encoding/charmap"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// fromHAR reads the file, and returns the function that converts its entries.
// beside holds the bodies that the file names.
func (im *importer) fromHAR(beside fs.FS) func() {
	if im.options.Program != "" {
		fail(errors.New("--program is for a file of command lines, and this is a HAR file"))
	}
	all := readHAR(im.file, beside)
	im.checkHosts(all)
	im.entries = all
	return func() {
		for i := range all {
			entry := &all[i]
			im.learnReply(entry)
			place := fmt.Sprintf("entry %d", entry.number)
			switch {
			case entry.omission() != "":
				im.omit("left out, as "+entry.omission(), place)
			case !im.wants(entry):
				// Another host's credentials may turn up in this one's requests.
				other := &importer{redactor: im.redactor.Learner(), omitted: map[string][]string{}}
				other.request(entry, place)
			default:
				if r := im.request(entry, place); r != nil {
					c := newCase("")
					// Status 0 is a request that got no reply. A 304 answered a conditional header, which is not imported.
					if status := entry.Response.Status; status >= 200 && status < 600 && status != 304 {
						c.Steps[0].Recorded = &Recorded{Status: strconv.Itoa(status)}
					}
					c.Steps[0].Request, c.Tags = r, []string{im.redactor.ReplaceKnown(entry.url.Hostname())}
					if placeholder.Has(c.Tags[0]) {
						c.Tags = nil
					}
					im.add(c, strings.ToLower(r.Method), strings.SplitN(r.Path, "?", 2)[0])
				}
			}
		}
	}
}

// omission says why an entry can give no case, or is "".
func (e *harEntry) omission() string {
	switch {
	case e.fault != "":
		return e.fault
	case e.isFromBrowser():
		return "the browser redirected them by itself"
	case strings.EqualFold(e.header("upgrade"), "websocket") || e.url != nil && (e.url.Scheme == "ws" || e.url.Scheme == "wss"):
		return `WebSocket connections, for which you can write "websocket" steps`
	case !e.isHTTP():
		return "not plain HTTP requests"
	}
	return ""
}

func (im *importer) wants(e *harEntry) bool {
	return len(im.options.Hosts) == 0 || slices.ContainsFunc(im.options.Hosts, e.wentTo)
}

// A target is a URL in its parts, each exactly as it was sent.
type target struct{ origin, path, query string }

func cutTarget(text string) target {
	text, _, _ = strings.Cut(text, "#")
	text, query, _ := strings.Cut(text, "?")
	scheme, rest, _ := strings.Cut(text, "://")
	host, path, _ := strings.Cut(rest, "/")
	return target{origin: scheme + "://" + host, path: "/" + path, query: query}
}

func (e *harEntry) header(name string) string {
	for _, h := range e.Request.Headers {
		if strings.EqualFold(string(h.Name), name) {
			return string(h.Value)
		}
	}
	return ""
}

func (e *harEntry) isHTTP() bool {
	return e.url != nil && isURL(e.Request.URL) && e.url.Hostname() != "" && httpguts.ValidHeaderFieldName(e.Request.Method) &&
		e.Request.Method != "CONNECT" && !strings.EqualFold(e.header("upgrade"), "websocket")
}

// isFromBrowser reports whether Chrome made up the reply, as it does to switch to HTTPS.
func (e *harEntry) isFromBrowser() bool {
	return e.Response.Status == 307 && slices.ContainsFunc(e.Response.Headers, func(h harField) bool {
		return strings.EqualFold(string(h.Name), "non-authoritative-reason")
	})
}

func (e *harEntry) wentTo(host string) bool {
	if isURL(host) {
		_, host, _ = strings.Cut(cutTarget(host).origin, "://")
	}
	port := cmp.Or(e.url.Port(), map[string]string{"http": "80", "https": "443"}[e.url.Scheme])
	return slices.ContainsFunc([]string{e.url.Host, e.url.Hostname(), e.url.Hostname() + ":" + port}, func(name string) bool {
		matched, _ := path.Match(strings.ToLower(host), strings.ToLower(name))
		return matched || strings.EqualFold(host, name)
	})
}

func (im *importer) checkHosts(all []harEntry) {
	all = slices.DeleteFunc(slices.Clone(all), func(e harEntry) bool { return !e.isHTTP() })
	seen := map[string]bool{}
	for _, e := range all {
		seen[e.url.Host] = true
	}
	hosts := slices.Sorted(maps.Keys(seen))
	for _, host := range im.options.Hosts {
		if !slices.ContainsFunc(all, func(e harEntry) bool { return e.wentTo(host) }) {
			fail(im.file.Errorf(0, 0, "no request went to the host %q", host).Hint("%s", suggest(host, hosts)))
		}
	}
	if len(im.options.Hosts) == 0 && len(hosts) > 1 {
		im.notes = append(im.notes, fmt.Sprintf("the requests went to %d hosts, and will all go to each side; choose with --host %s", len(hosts), either(hosts[:min(len(hosts), 8)])))
	}
}

// learnReply notes the credentials that a reply hands out.
func (im *importer) learnReply(e *harEntry) {
	scratch := im.redactor.Learner()
	for _, c := range slices.Concat(e.Response.Cookies, e.Request.Cookies) {
		scratch.Cookie(string(c.Name), string(c.Value))
	}
	for _, h := range e.Response.Headers {
		if name := strings.ToLower(string(h.Name)); name == "set-cookie" {
			// Firefox joins them with line breaks.
			for line := range strings.Lines(string(h.Value)) {
				name, value, _ := strings.Cut(strings.SplitN(strings.TrimSpace(line), ";", 2)[0], "=")
				scratch.Cookie(name, value)
			}
		} else if !strings.HasPrefix(name, "access-control-") {
			scratch.Field(name, string(h.Value))
		}
	}
	if content := e.Response.Content; strings.Contains(content.MimeType, "json") && len(content.Text) < 1<<16 {
		if value, err := codec.ParseJSON([]byte(content.bytes()), 0); err == nil {
			scratch.JSON("", value)
		}
	}
}

// isIncidental reports whether a header was the browser's or the connection's
// choice, or only makes sense to the server that was recorded.
func isIncidental(name string) bool {
	return strings.HasPrefix(name, "sec-") || strings.HasPrefix(name, "proxy-") || slices.Contains([]string{
		"host", "connection", "keep-alive", "content-length", "content-encoding", "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
		"accept-encoding", "user-agent", "referer", "dnt", "priority", "pragma", "cache-control", "upgrade-insecure-requests", "alt-used",
		"if-none-match", "if-modified-since", "if-range",
	}, name)
}

// request converts an entry, and returns nil for one that cannot be written.
func (im *importer) request(e *harEntry, place string) *Request {
	v, t := im.redactor, cutTarget(e.Request.URL)
	r := &Request{Method: strings.ToUpper(e.Request.Method), Path: v.Text(t.path)}
	if r.Query = im.parameters(t.query); r.Query == nil && t.query != "" {
		r.Path += "?" + v.Text(t.query)
	}
	var cookies []string
	for _, h := range e.Request.Headers {
		name, value := string(h.Name), string(h.Value)
		switch lower := strings.ToLower(name); {
		case lower == "cookie":
			cookies = append(cookies, value)
		case !httpguts.ValidHeaderFieldName(name), isIncidental(lower), lower == "accept" && value == "*/*":
		case !httpguts.ValidHeaderFieldValue(value):
			im.omit("imported without a header that cannot be sent", place)
		default:
			r.Headers = append(r.Headers, Field{Name: name, Value: v.Field(name, value)})
		}
	}
	if cookies == nil {
		for _, c := range e.Request.Cookies {
			cookies = append(cookies, string(c.Name+"="+c.Value))
		}
	}
	if header := strings.Join(cookies, "; "); header != "" {
		r.Headers = append(r.Headers, Field{Name: "Cookie", Value: v.Cookies(header)})
	}
	if user := e.url.User; user != nil && e.header("authorization") == "" {
		password, _ := user.Password()
		pair := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		r.Headers = append(r.Headers, Field{Name: "Authorization", Value: v.Field("authorization", "Basic "+pair)})
	}
	if body := e.Request.PostData; body != nil && (body.Text != "" || len(body.Params) > 0) {
		if !im.body(r, e, place) {
			im.omit("left out, for a credential in a binary body", place)
			return nil
		}
	} else if length := e.header("content-length"); length != "" && length != "0" || body != nil && body.File != "" {
		im.omit("imported without the body, which the recording lacks", place)
	}
	return r
}

// parameters is parseQuery without the credentials.
func (im *importer) parameters(text string) []Field {
	fields := parseQuery(text)
	for i, f := range fields {
		fields[i] = Field{Name: im.redactor.ReplaceKnown(f.Name), Value: im.redactor.Field(f.Name, f.Value)}
	}
	return fields
}

// harBodyBytes bounds what a recorded body may decompress to.
const harBodyBytes = 64 << 20

// sentBody returns the request's body, decompressed. HAR has no encoding for a
// binary request: Chrome, Firefox and mitmproxy write each byte as the character
// of that number, or as U+FFFD, and only Content-Length tells this from text.
func (e *harEntry) sentBody() (body string, altered bool) {
	body = e.Request.PostData.bytes()
	if e.Request.PostData.exact && !rpcwire.IsCompressed(e.header("content-encoding")) {
		return body, false
	}
	length, err := strconv.Atoi(e.header("content-length"))
	known := err == nil
	raw, err := charmap.ISO8859_1.NewEncoder().String(body)
	fits := err == nil
	replaced := strings.Contains(body, string(utf8.RuneError))
	if encoding := e.header("content-encoding"); rpcwire.IsCompressed(encoding) {
		// Firefox alone leaves it compressed, where no credential could be found.
		for _, packed := range []string{raw, body} {
			if plain, err := rpcwire.Inflate(encoding, []byte(packed), harBodyBytes); err == nil && packed != "" {
				return string(plain), false
			}
		}
		// No text has these control characters, and the length is that of the packed body.
		if fits && strings.ContainsFunc(body, func(r rune) bool { return 0x80 <= r && r < 0xa0 }) {
			return raw, false
		}
		return body, replaced
	}
	if known && fits && len(raw) == length {
		return raw, false
	}
	return body, known && len(body) != length && replaced
}

// body gives r its body, and reports whether that could be done without a leak.
func (im *importer) body(r *Request, e *harEntry, place string) bool {
	v, body := im.redactor, e.Request.PostData
	contentType := cmp.Or(e.header("content-type"), body.MimeType)
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	text, altered := e.sentBody()
	if altered {
		im.omit("imported with a body whose binary bytes the recording has replaced", place)
	}
	// Kept as bytes, its credentials would be missed, and written in base64.
	if !utf8.ValidString(text) && (strings.HasSuffix(mediaType, "json") || mediaType == "application/x-www-form-urlencoded") {
		text, _ = charmap.ISO8859_1.NewDecoder().String(text) // Every byte is a character.
		im.omit("imported with a Latin-1 body turned into UTF-8", place)
	}
	// The kind of body implies its usual type, and a multipart one a new boundary.
	implied := ""
	switch {
	case strings.HasSuffix(mediaType, "json"):
		if value, err := codec.ParseJSON([]byte(text), 0); err == nil && isWritable(value) {
			r.JSON, implied = v.JSON("", value), "application/json"
		}
	case mediaType == "application/x-www-form-urlencoded":
		if r.Form = im.parameters(text); text == "" {
			for _, p := range body.Params {
				r.Form = append(r.Form, Field{Name: v.ReplaceKnown(string(p.Name)), Value: v.Field(string(p.Name), string(p.Value))})
			}
		}
		if r.Form != nil {
			implied = mediaType
		}
	case mediaType == "multipart/form-data":
		parts := body.Params
		if read, ok := readParts(text, parameters["boundary"]); ok {
			parts = read
		}
		for _, p := range parts {
			data, safe := im.content(string(p.Name), string(p.Value))
			if !safe {
				return false
			}
			if p.FileName != "" && (p.Value == "" || p.Value == "(binary)") {
				im.omit("imported without an uploaded file's content, which the recording lacks", place)
			}
			r.Multipart = append(r.Multipart, Part{Name: v.ReplaceKnown(string(p.Name)), Filename: v.ReplaceKnown(p.FileName), ContentType: v.ReplaceKnown(p.ContentType), Data: data})
			implied = contentType
		}
	}
	r.Headers = slices.DeleteFunc(r.Headers, func(h Field) bool { return strings.EqualFold(h.Name, "content-type") })
	if contentType != implied && httpguts.ValidHeaderFieldValue(contentType) {
		r.Headers = append(r.Headers, Field{Name: "Content-Type", Value: v.ReplaceKnown(contentType)})
	}
	if len(r.Headers) == 0 {
		r.Headers = nil
	}
	if implied != "" {
		return true
	}
	for _, p := range body.Params {
		v.Learner().Field(string(p.Name), string(p.Value))
	}
	data, safe := im.content("", text)
	r.Body = &data
	return safe
}

func (im *importer) content(name, text string) (data Data, safe bool) {
	written := im.redactor.Field(name, text)
	if data = literalData([]byte(text)); data.Bytes != nil {
		return data, placeholder.Names(written) == nil
	}
	return Data{Text: written}, true
}

// isWritable reports whether a suite can hold v as data: it has no repeated key
// and no lone surrogate.
func isWritable(v *Value) bool {
	seen := map[string]bool{}
	for _, m := range v.Members {
		if seen[m.Key] || !utf8.ValidString(m.Key) || !isWritable(m.Value) {
			return false
		}
		seen[m.Key] = true
	}
	return utf8.ValidString(v.Text) && !slices.ContainsFunc(v.Items, func(item *Value) bool { return !isWritable(item) })
}

func readParts(text, boundary string) (parts []harField, ok bool) {
	for reader := multipart.NewReader(strings.NewReader(text), boundary); ; {
		part, err := reader.NextRawPart()
		if err != nil {
			return parts, err == io.EOF && parts != nil
		}
		content, err := io.ReadAll(part)
		if err != nil {
			return nil, false
		}
		// Part.FileName would drop the folders of the name.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		parts = append(parts, harField{Name: harText(part.FormName()), Value: harText(content), FileName: disposition["filename"], ContentType: part.Header.Get("Content-Type")})
	}
}
