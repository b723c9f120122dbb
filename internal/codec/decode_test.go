package codec

import (
	"bytes"
	"io"
	"mime/multipart"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

const (
	formType  = "application/x-www-form-urlencoded"
	partsType = "multipart/form-data; boundary=B"
	xmlType   = "application/xml"
	sseType   = "text/event-stream"
	protoType = "application/proto"
)

func formPart(parameters, content string) string {
	return "--B\r\nContent-Disposition: form-data; " + parameters + "\r\n\r\n" + content + "\r\n"
}

func frame(flags byte, data string) string {
	return string(rpcwire.AppendFrame(nil, flags, []byte(data)))
}

func TestDecode(t *testing.T) {
	const bytesInstead = ""
	field := formPart(`name="a"`, "1")
	for _, row := range []struct{ reason, contentType, body, want string }{
		{"a JSON suffix", "Application/Problem+JSON; charset=utf-8", `{"a":1}`, `{"a":1}`},
		{"text has no decoder", "text/plain", `{}`, bytesInstead},
		{"NDJSON", "application/x-ndjson", "1\n{}\n", `[1,{}]`},
		{"NDJSON cut short", "application/x-ndjson", "1\n{", bytesInstead},

		{"repeated form fields keep their order", formType, "a=2&b=x+y%21&a=1", `{"a":["2","1"],"b":"x y!"}`},
		{"a bad escape", formType, "a=%zz", bytesInstead},
		{"JSON that curl labelled as a form", formType, `{"a": 1}`, bytesInstead},
		{"the same with a = in it, where + is no space", formType, `{"key":"YQ+="}`, bytesInstead},
		{"XML that urllib labelled as a form", formType, `<a b="+"/>`, bytesInstead},
		{"brackets in a name", formType, "a[b]=1", `{"a[b]":"1"}`},
		{"a form in Latin-1", formType, "a=%E9", bytesInstead},

		{"a file keeps its name, type and bytes", partsType, field + formPart("name=f; filename=\"x.png\"\r\nContent-Type: image/png", "\xff") + "--B--\r\n",
			`{"a":"1","f":{"filename":"x.png","headers":{"content-type":"image/png"},"base64":"/w=="}}`},
		{"a part is decoded in turn", partsType, formPart("name=j\r\nContent-Type: application/json", `{ "x": 1 }`) + "--B--",
			`{"j":{"headers":{"content-type":"application/json"},"data":{"x":1}}}`},
		{"headers that only a library chose", partsType, formPart("name=a\r\nContent-Type: text/plain; charset=UTF-8\r\nContent-Length: 1", "1") + "--B--", `{"a":"1"}`},
		{"a file's folder is not stripped", partsType, formPart(`name=f; filename="../x"`, "") + "--B--", `{"f":{"filename":"../x","text":""}}`},
		{"many servers do not read filename*", partsType, formPart(`name=f; filename*=UTF-8''x`, "") + "--B--",
			`{"f":{"filename":"x","headers":{"content-disposition":"form-data; name=f; filename*=UTF-8''x"},"text":""}}`},
		{"text after the last boundary is kept", partsType, field + "--B--junk", `{"a":"1","(epilogue)":{"(epilogue)":{"text":"junk"}}}`},
		{"no last boundary", partsType, field, bytesInstead},
		{"bare line feeds", partsType, strings.ReplaceAll(field, "\r", "") + "--B--", bytesInstead},
		{"outside a form a charset counts", "multipart/byteranges; boundary=B", "--B\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nx\r\n--B--",
			`[{"headers":{"content-type":"text/plain; charset=utf-8"},"text":"x"}]`},
		{"mixed parts keep their order", "multipart/mixed; boundary=B", "--B\r\n\r\nx\r\n--B\r\n\r\ny\r\n--B--", `[{"text":"x"},{"text":"y"}]`},

		{"XML by name", xmlType, "<?xml version=\"1.0\"?>\n<n id='1'>\n <t> a<!-- c --><![CDATA[<]]></t>\n <k/><k/>\n</n>\n", `{"n":{"@id":"1","t":" a<","k":["",""],"#order":"t k"}}`},
		{"mixed content keeps every word in place", xmlType, "<p>a<b>x</b> c</p>", `{"p":{"#text":["a"," c"],"b":"x","#order":"#text b #text"}}`},
		{"a space between elements is text", xmlType, "<p><b/> <i/></p>", `{"p":{"b":"","#text":" ","i":"","#order":"b #text i"}}`},
		{"a namespace counts, and not its prefix", xmlType, `<p:a xmlns:p="u" p:x="1"><p:b/><c/></p:a>`, `{"a":{"@{u}x":"1","@xmlns":"u","b":"","c":{"@xmlns":""},"#order":"b c"}}`},
		{"a prefix inside a value", xmlType, `<a xmlns:p="u" t="p:T"/>`, `{"a":{"@t":"p:T","@xmlns:p":"u"}}`},
		{"a type in the default namespace", xmlType, `<p:a xmlns:p="u" xmlns="v" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:type="T"/>`,
			`{"a":{"` + schemaTypeKey + `":"T","@xmlns:":"v","@xmlns":"u"}}`},
		{"a whole declaration", xmlType, `<?xml version='1.0' encoding="UTF-8" standalone='no' ?><a/>`, `{"a":""}`},
		{"one that parsers refuse", xmlType, `<?xml encoding="utf-8"?><a/>`, `{"?xml":"encoding=\"utf-8\"","a":"","#order":"?xml a"}`},
		{"CDATA after the root", xmlType, `<a/><![CDATA[ ]]>`, bytesInstead},
		{"an undeclared prefix", xmlType, `<p:a/>`, bytesInstead},
		{"two roots", xmlType, `<a/><a/>`, bytesInstead},
		{"junk after the root", xmlType, `<a/>x`, bytesInstead},
		{"XML cut short", xmlType, `<a><b/>`, bytesInstead},
		{"tags that do not match", xmlType, `<a></b>`, bytesInstead},
		{"a raw line break is not &#10;", xmlType, "<a x='\n'/>", bytesInstead},
		{"XML too deep", xmlType, strings.Repeat("<a>", 1001) + strings.Repeat("</a>", 1001), bytesInstead},

		{"events, whatever ends their lines", sseType, "\uFEFF: hi\r\n\r\nevent: e\rid: 1\rdata:{\"a\":\ndata: 1}\n\ndata:  x\n\n",
			`[{"event":"e","id":"1","data":{"a":1}},{"event":"message","data":" x"}]`},
		{"quotes in data count", sseType, "data: \"a\"\n\n", `[{"event":"message","data":"\"a\""}]`},
		{"a line that is no field is kept", sseType, "oops\n\n", `[{"event":"message","ignored":"oops"}]`},
		{"an unfinished event", sseType, "data: a\n\ndata: b\n", bytesInstead},
		{"events in bad UTF-8", sseType, "data: \xff\n\n", bytesInstead},

		{"protobuf by number", protoType, "\x0a\x02hi\x10\x01\x10\x02\x1a\x02\x08\x07\x25\x01\x00\x00\x00", `{"1":"hi","2":[1,2],"3":{"1":7},"4":{"fixed32":1}}`},
		{"bytes that only look like a message keep their order", protoType, "\x0a\x04\x10\x82\x01\x08", `{"1":{"base64":"EIIBCA=="}}`},
		{"the empty message", protoType, "", `{}`},
		{"protobuf cut short", protoType, "\x0a\x05hi", bytesInstead},

		{"a Connect stream with its end", "application/connect+json", frame(0, `{"a":1}`) + frame(2, `{}`), `[{"a":1},{"(end)":{}}]`},
		{"gRPC-Web text padded midway", "application/grpc-web-text", "AAAAAAIIAQ==AAAAAAIIAg==", `[{"1":1},{"1":2}]`},
		{"gRPC-Web trailers", "application/grpc-web", frame(0x80, "Grpc-Status: 0\r\n"), `[{"(trailers)":{"grpc-status":"0"}}]`},
		{"a frame cut short", "application/grpc", frame(0, "\x08\x01")[:6], bytesInstead},
		{"a frame after the end", "application/connect+json", frame(2, `{}`) + frame(0, `{}`), bytesInstead},
		{"another protocol's flag", "application/grpc+json", frame(2, `{}`), bytesInstead},
		{"compressed with no encoding named", "application/grpc", frame(1, "\x08\x01"), bytesInstead},
	} {
		got := bytesInstead
		decoded, err := Decode(row.contentType, []byte(row.body), DecodeOptions{})
		if decoded.Data != nil {
			got = decoded.Data.JSON()
		}
		if got != row.want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", row.reason, got, err, row.want)
		}
	}
}

func TestMultipartIgnoresItsBoundary(t *testing.T) {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	w.WriteField("a", "--B\r\n")
	w.Close()
	if got, err := Decode(w.FormDataContentType(), body.Bytes(), DecodeOptions{}); got.Data.JSON() != `{"a":"--B\r\n"}` {
		t.Errorf("got %s, %v", got.Data.JSON(), err)
	}
}

func TestCanonicalContentType(t *testing.T) {
	for given, want := range map[string]string{
		"multipart/form-data; boundary=x":  "multipart/form-data",
		formType + ";charset=UTF-8":        formType,
		`Text/HTML;Charset="UTF-8"`:        "text/html; charset=utf-8",
		"application/json; charset=latin1": "application/json; charset=latin1",
		"application/grpc+proto":           "application/grpc",
		"not a type;;":                     "not a type;;",
	} {
		if got := CanonicalContentType(given); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(frame(0, "\x0a\x02\x08\x01") + frame(0x80, "a: b\r\n")))
	f.Add([]byte(frame(0, "{}") + frame(2, `{"error":{"code":"internal"}}`)))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, contentType := range []string{"application/connect+json", "application/grpc-web", "application/grpc-web-text"} {
			Decode(contentType, data, DecodeOptions{MessageEncoding: "gzip", MaxBytes: 1 << 16})
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add("\uFEFFevent: a\r\nid\rdata: 1\ndata\n\n: c\n\nretry: 5\n\ndata: cut")
	f.Fuzz(func(t *testing.T, text string) {
		r := NewEventReader(iotest.OneByteReader(strings.NewReader(text)), int64(len(text)))
		for {
			e, err := r.Next()
			if err == io.EOF || err == io.ErrUnexpectedEOF {
				return
			}
			written := AppendEvent(nil, e)
			again, againErr := NewEventReader(bytes.NewReader(written), 1<<30).Next()
			e.HasData, e.Ignored = true, nil
			if err != nil || againErr != nil || !Equal(e.value(0), again.value(0)) {
				t.Fatalf("%+v reads back as %+v (%v, %v)", e, again, err, againErr)
			}
		}
	})
}

func FuzzDocuments(f *testing.F) {
	f.Add([]byte(`<?p i?><!DOCTYPE a><a xmlns="u" xmlns:p="v" p:x="p:1">t<b xml:space="preserve"> </b></a>`))
	f.Add([]byte(formPart("name=a\r\nContent-Type: text/xml", "<a/>") + "--B--"))
	f.Add([]byte("\x0b\x08\x01\x0c\x12\x02\x08\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, contentType := range []string{xmlType, partsType, formType, protoType} {
			if d, err := Decode(contentType, data, DecodeOptions{}); (err == nil) != (d.Data != nil) {
				t.Fatalf("%s: data %s with error %v", contentType, d.Data.JSON(), err)
			}
		}
	})
}
