package codec

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// sample is a text in a format, the data that it holds, and a text that the
// format must refuse. contentType is empty if only a preset can ask for it.
type sample struct{ contentType, text, data, refused string }

var samples = map[string]sample{
	FormatJSON:       {"application/json", `{ "a": 1.0 }`, `{"a":1.0}`, `{} x`},
	FormatNDJSON:     {"application/x-ndjson", "1\n{}\n", `[1,{}]`, "1\n{"},
	"json lines":     {"", "1\n{}\n", `[1,{}]`, "1\n{"},
	FormatYAML:       {"", "a: [0x10, 010, .5, ~, '1']\n", `{"a":[16,010,0.5,null,"1"]}`, "just words\n"},
	"yaml documents": {"", "a: 1\n---\n- b\n", `[{"a":1},["b"]]`, "a: 1\n---\nwords\n"},
	FormatForm:       {formType, "a=1&b=x+y", `{"a":"1","b":"x y"}`, "a=%zz"},
	FormatSSE:        {sseType, "data: a\n\n", `[{"event":"message","data":"a"}]`, "data: a\n"},
	FormatXML:        {xmlType, `<a b="1"/>`, `{"a":{"@b":"1"}}`, `<a/>x`},
	FormatTOML:       {"", "b = 1e0\na = 2020-01-02", `{"a":{"(local date)":"2020-01-02"},"b":1.0}`, "a = 1\nwords"},
	FormatCSV:        {"", "a;b\n1;2;3\n", `{"separator":";","columns":["a","b"],"rows":[{"a":"1","b":"2","#3":"3"}]}`, "a,\"b"},
	FormatSQLite: {"", string(databaseFiles("create table t(a); insert into t values(x'61')")[""]),
		`{"settings":{"application_id":0,"user_version":0,"encoding":"UTF-8","journal_mode":"delete","auto_vacuum":0},` +
			`"schema":{"t":{"type":"table","sql":"CREATE TABLE t (a)","key":["rowid"]}},"tables":{"t":[{"rowid":1,"a":{"blob":"a"}}]}}`, "SQLite format 3\x00"},
	FormatImages:    {"", pngOf(0, red), `{"format":"png","width":1,"height":1,"bits":8,"frames":[{"pixels":<pixels ` + shortDigest([]byte{255, 0, 0, 255}) + `>}]}`, pngMagic + "1234"},
	FormatMultipart: {partsType, formPart("name=a", "1") + "--B--", `{"a":"1"}`, formPart("name=a", "1")},
	"protobuf":      {protoType, "\x08\x01", `{"1":1}`, "\x0a\x05hi"},
	rpcwire.Connect: {"application/connect+json", frame(0, `{}`), `[{}]`, frame(0, `{`)},
	rpcwire.GRPC:    {"application/grpc", frame(0, "\x08\x01"), `[{"1":1}]`, frame(2, "")},
	rpcwire.GRPCWeb: {"application/grpc-web-text", "AAAAAAIIAQ==", `[{"1":1}]`, "AAAAAAII"},
}

func TestEveryFormatIsCompleteAndReadsItsSample(t *testing.T) {
	for i := range formats {
		f := &formats[i]
		t.Run(f.Name, func(t *testing.T) {
			s, sampled := samples[f.Name]
			switch {
			case f.cost == nil || f.decode == nil || (f.records == "") != (f.decodeRecords == nil):
				t.Fatalf("the entry lacks a part: %+v", f)
			case FormatNamed(f.Name) != f:
				t.Fatal("an earlier entry has the same name")
			case !sampled:
				t.Fatal("add a sample of the format to this test")
			case s.contentType == "" && !f.Preset:
				t.Fatal("neither a content type nor a preset leads to the format")
			}
			for _, pattern := range f.contentTypes {
				if got := FormatOf(strings.ReplaceAll(pattern, "*", "x") + "; charset=utf-8"); got != f.Name {
					t.Errorf("%s goes to the format %q", pattern, got)
				}
			}
			if s.contentType != "" {
				if d, err := Decode(s.contentType, []byte(s.text), DecodeOptions{}); d.Format != f.Name || d.Data.JSON() != s.data {
					t.Errorf("as a body: got %s as %q (%v), want %s", d.Data.JSON(), d.Format, err, s.data)
				}
				if d, err := Decode(s.contentType, []byte(s.refused), DecodeOptions{}); err == nil {
					t.Errorf("%q became %s", s.refused, d.Data.JSON())
				}
			}
			for _, name := range []string{f.Name, f.records} {
				if !f.Preset || name == "" {
					continue
				}
				s := samples[name]
				if v, form := f.Read([]byte(s.text), false, 0); form != name || v.JSON() != s.data || HoldsRecords(form) != (name == f.records) {
					t.Errorf("as a file: got %s as %q, want %s as %q", v.JSON(), form, s.data, name)
				}
				if v, _ := f.Read([]byte(s.refused), false, 0); v != nil {
					t.Errorf("%q became %s", s.refused, v.JSON())
				}
			}
		})
	}
}

func TestOneDocumentCanBeReadAsAList(t *testing.T) {
	var names []string
	for f := range Presets() {
		names = append(names, f.Name)
		if v, form := f.Read([]byte(`{"a": 1}`), true, 0); f.records != "" && (form != f.records || v.JSON() != `[{"a":1}]`) {
			t.Errorf("%s: got %s as %q", f.Name, v.JSON(), form)
		}
	}
	if !slices.Contains(names, FormatJSON) || !slices.Contains(names, FormatYAML) {
		t.Errorf("the presets are %v", names)
	}
}
