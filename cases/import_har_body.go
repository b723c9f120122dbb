package cases

import (
	"cmp"
	"io"
	"mime"
	"mime/multipart"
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

// harBodyBytes bounds what a recorded body may decompress to.
const harBodyBytes = 64 << 20

// sentBody returns the request's body, decompressed. HAR has no encoding for a
// binary request: Chrome, Firefox and mitmproxy write each byte as the character
// of that number, or as U+FFFD, and only Content-Length tells this from text.
func (e *harEntry) sentBody() (body string, altered bool) {
	body = e.Request.PostData.bytes()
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
			r.JSON, implied = v.json("", value), "application/json"
		}
	case mediaType == "application/x-www-form-urlencoded":
		if r.Form = im.parameters(text); text == "" {
			for _, p := range body.Params {
				r.Form = append(r.Form, Field{Name: v.replaceKnown(string(p.Name)), Value: v.field(string(p.Name), string(p.Value))})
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
			r.Multipart = append(r.Multipart, Part{Name: v.replaceKnown(string(p.Name)), Filename: v.replaceKnown(p.FileName), ContentType: v.replaceKnown(p.ContentType), Data: data})
			implied = contentType
		}
	}
	r.Headers = slices.DeleteFunc(r.Headers, func(h Field) bool { return strings.EqualFold(h.Name, "content-type") })
	if contentType != implied && httpguts.ValidHeaderFieldValue(contentType) {
		r.Headers = append(r.Headers, Field{Name: "Content-Type", Value: v.replaceKnown(contentType)})
	}
	if len(r.Headers) == 0 {
		r.Headers = nil
	}
	if implied != "" {
		return true
	}
	for _, p := range body.Params {
		v.learner().field(string(p.Name), string(p.Value))
	}
	data, safe := im.content("", text)
	r.Body = &data
	return safe
}

func (im *importer) content(name, text string) (data Data, safe bool) {
	written := im.redactor.field(name, text)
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
		parts = append(parts, harField{Name: harText(part.FormName()), Value: harText(content), FileName: part.FileName(), ContentType: part.Header.Get("Content-Type")})
	}
}
