package codec

import (
	"bufio"
	"bytes"
	"errors"
	"mime"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Each level of multipart scans its content again.
const maxNesting = 8

// extendedParameter finds filename*= and the pieces filename*0=, of RFC 2231.
var extendedParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\*\d*\s*=`) })

// decodeMultipart gives an object by field name for form data, and otherwise a
// list of parts. mime/multipart is too forgiving here: it drops text around the
// parts, and takes bare line feeds that other servers refuse.
func decodeMultipart(body []byte, o DecodeOptions) (*Value, error) {
	media, parameters, err := mime.ParseMediaType(o.contentType)
	if err != nil || parameters["boundary"] == "" {
		return nil, errors.New("the content type names no boundary")
	}
	if o.nesting++; o.nesting > maxNesting {
		return nil, errTooDeep
	}
	preamble, parts, epilogue, err := splitParts(body, parameters["boundary"])
	if err != nil {
		return nil, err
	}
	isForm := media == "multipart/form-data"
	var fields grouping
	list := NewArray()
	for _, raw := range parts {
		name, part, err := decodePart(raw, isForm, o)
		if err != nil {
			return nil, err
		}
		fields.add(name, part)
		list.Items = append(list.Items, part)
	}
	for i, text := range [][]byte{preamble, epilogue} {
		if len(bytes.TrimSpace(text)) > 0 {
			key := [...]string{"(preamble)", "(epilogue)"}[i]
			extra := NewObject(Member{key, NewObject(opaqueContent(text))})
			fields.add(key, extra)
			list.Items = append(list.Items, extra)
		}
	}
	if isForm {
		return NewObject(fields.members...), nil
	}
	return list, nil
}

func splitParts(body []byte, boundary string) (preamble []byte, parts [][]byte, epilogue []byte, err error) {
	delimiter := []byte("\r\n--" + boundary)
	rest, found := bytes.CutPrefix(body, delimiter[2:])
	if !found {
		preamble, rest, found = bytes.Cut(body, delimiter)
	}
	for found {
		if after, last := bytes.CutPrefix(rest, []byte("--")); last {
			return preamble, parts, after, nil
		}
		if rest, found = bytes.CutPrefix(bytes.TrimLeft(rest, " \t"), []byte("\r\n")); found {
			var part []byte
			part, rest, found = bytes.Cut(rest, delimiter)
			parts = append(parts, part)
		}
	}
	return nil, nil, nil, errors.New("a boundary is malformed or missing")
}

// decodePart gives a plain form field as a string, and any other part as an
// object with its filename, headers, and one of data, text and base64.
func decodePart(raw []byte, isForm bool, o DecodeOptions) (name string, part *Value, err error) {
	header, content, err := splitHeader(raw, o.left)
	if err != nil {
		return "", nil, err
	}
	part = NewObject()
	if isForm {
		kind, parameters, err := mime.ParseMediaType(header.Get("Content-Disposition"))
		var named bool
		if name, named = parameters["name"]; err != nil || kind != "form-data" || !named {
			return "", nil, errors.New("a part has no name")
		}
		if filename, ok := parameters["filename"]; ok {
			part.Add("filename", NewString(filename))
		}
		// Servers disagree on filename*= and on backslashes, so these stay as written.
		written := header["Content-Disposition"]
		if len(parameters) == 1+len(part.Members) && len(written) == 1 && !extendedParameter().MatchString(written[0]) && !strings.Contains(written[0], `\`) {
			header.Del("Content-Disposition")
		}
	}
	contentType := header.Get("Content-Type")
	dropDefaults(header, len(content), isForm)
	if len(header) > 0 {
		part.Add("headers", headerValue(header))
	}
	o.Schema = nil
	if nested, _ := Decode(contentType, content, o); nested.Data != nil {
		return name, part.Add("data", nested.Data), nil
	}
	opaque := opaqueContent(content)
	if isForm && len(part.Members) == 0 && opaque.Key == "text" {
		return name, opaque.Value, nil
	}
	return name, part.Add(opaque.Key, opaque.Value), nil
}

func splitHeader(raw []byte, left *budget) (textproto.MIMEHeader, []byte, error) {
	if content, bare := bytes.CutPrefix(raw, []byte("\r\n")); bare {
		return nil, content, nil
	}
	head, content, found := bytes.Cut(raw, []byte("\r\n\r\n"))
	if !found || !utf8.Valid(head) || bytes.Count(head, []byte("\n")) != bytes.Count(head, []byte("\r\n")) {
		return nil, nil, errors.New("a part's header is malformed")
	}
	if err := left.spend(structureCost * countBytes(head, "\n")); err != nil {
		return nil, nil, err
	}
	head = raw[:len(head)+4]
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(head), len(head))).ReadMIMEHeader()
	return header, content, err
}

// dropDefaults removes the headers that say nothing, and that some libraries
// send while others do not.
func dropDefaults(header textproto.MIMEHeader, size int, isForm bool) {
	for name, values := range header {
		if len(values) != 1 {
			continue
		}
		isDefault := false
		switch value := strings.ToLower(values[0]); name {
		case "Content-Type":
			values[0] = CanonicalContentType(values[0])
			isDefault = values[0] == "text/plain" || isForm && values[0] == "text/plain; charset=utf-8"
		case "Content-Length":
			isDefault = value == strconv.Itoa(size)
		case "Content-Transfer-Encoding":
			isDefault = value == "binary" || value == "8bit" || value == "7bit"
		}
		if isDefault {
			delete(header, name)
		}
	}
}

func opaqueContent(content []byte) Member {
	if utf8.Valid(content) {
		return Member{"text", NewString(string(content))}
	}
	return Member{"base64", base64Value(content)}
}
