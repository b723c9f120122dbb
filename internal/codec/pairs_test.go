package codec

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
)

// A textPair is two texts, and whether every reader takes them as the same data.
type textPair struct {
	reason, a, b string
	same         bool
}

func declared(encoding, document string) string {
	return `<?xml version="1.0" encoding="` + encoding + `"?>` + document
}

func typed(binding, name string) string {
	return `<p:a xmlns:p="u" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" ` + binding + ` i:type="` + name + `"/>`
}

var xmlPairs = []textPair{
	{"the order of attributes", `<a b="1" c="2"/>`, `<a c='2' b = '1'></a >`, true},
	{"a declared ASCII", declared("us-ascii", `<a b="1" c="2"/>`), `<a c="2" b="1"/>`, true},
	{"a declared Latin-1", declared("ISO-8859-1", "<a>\xe9</a>"), "<a>é</a>", true},
	{"a declared windows-1252", declared("windows-1252", "<a>\x80</a>"), "<a>€</a>", true},
	{"Latin-1 is not windows-1252", declared("ISO-8859-1", "<a>\x80</a>"), "<a>€</a>", false},
	{"UTF-8 declared as Latin-1", declared("ISO-8859-1", "<a>é</a>"), "<a>é</a>", false},
	{"a byte outside ASCII", declared("us-ascii", "<a>\xe9</a>"), "<a>\uFFFD</a>", false},
	{"UTF-8 declared as UTF-16", declared("utf-16", "<a/>"), "<a/>", false},
	{"an unknown encoding", declared("other", "<a/>"), "<a/>", false},
	{"space before the declaration", " " + declared("utf-8", "<a/>"), "<a/>", false},
	{"references and CDATA", "<a>&#x1F600;&#57344;&lt;</a>", "<a>😀\uE000<![CDATA[<]]></a>", true},
	{"a reference in CDATA is text", "<a><![CDATA[&#xD83D;]]></a>", "<a>&amp;#xD83D;</a>", true},
	{"a surrogate in text", "<a>&#xD83D;</a>", "<a>\uFFFD</a>", false},
	{"a decimal surrogate in an attribute", `<a b="&#57343;"/>`, "<a b='\uFFFD'/>", false},
	{"no space between attributes", `<a b="1"c="2"/>`, `<a b="1" c="2"/>`, false},
	{"an attribute twice", `<a b="1" b="1"/>`, `<a b="1"/>`, false},
	{"a namespace twice", `<a xmlns="v" xmlns="u"/>`, `<a xmlns="u"/>`, false},
	{"a prefix bound to nothing", `<a xmlns:p=""/>`, `<a/>`, false},
	{"a prefix that is no name", `<a xmlns:1="u"/>`, `<a/>`, false},
	{"xml bound to another namespace", `<a xmlns:xml="u"/>`, `<a/>`, false},
	{"xmlns bound", `<a xmlns:xmlns="u"/>`, `<a/>`, false},
	{"xml bound to its own namespace", `<a xmlns:xml="` + xmlNamespace + `" xml:lang="en"/>`, `<a xml:lang="en"/>`, true},
	{"a control character in a comment", "<a><!--\x01--></a>", `<a/>`, false},
	{"two hyphens in a comment", "<a><!-- -- --></a>", `<a/>`, false},
	{"an instruction without its space", `<?p"x"?><a/>`, `<?p "x"?><a/>`, false},
	{"the end of CDATA in text", "<a>]]></a>", "<a>]]&gt;</a>", false},
	{"line ends", "<a>x\r\ny</a>", "<a>x\ny</a>", true},
	{"a carriage return by reference", "<a>x&#13;</a>", "<a>x\r</a>", false},
}

// ElementTree does not know which values are names.
var xmlNamePairs = []textPair{
	{"a type under two prefixes", typed(`xmlns:x="v"`, "x:T"), typed(`xmlns:y="v"`, "y:T"), true},
	{"a type in the default namespace", typed(`xmlns="v"`, "T"), typed(`xmlns:y="v"`, "y:T"), true},
	{"a type of another namespace", typed(`xmlns:x="v"`, "x:T"), typed(`xmlns:y="w"`, "y:T"), false},
	{"another type", typed(`xmlns:x="v"`, "x:T"), typed(`xmlns:y="v"`, "y:U"), false},
	{"a type whose prefix is not declared", typed(`xmlns:x="v"`, "x:T"), typed(`xmlns:x="v"`, "y:T"), false},
	{"a SOAP fault code", `<c xmlns:s="` + nameNamespaces[1] + `">s:Server</c>`, `<c xmlns:S="` + nameNamespaces[1] + `">S:Server</c>`, true},
	{"text that only looks like a name", `<c xmlns:x="v">x:T</c>`, `<c xmlns:y="v">y:T</c>`, false},
}

var yamlPairs = []textPair{
	{"quotes on a word", `a: "x"`, `a: x`, true},
	{"a block", "a: |\n  NO\n", `a: "NO\n"`, true},
	{"a boolean in 1.1", `a: "NO"`, `a: NO`, false},
	{"the same in a list", `['on']`, `[on]`, false},
	{"the same as a key", `"on": 1`, `on: 1`, false},
	{"the same through an alias", "[&x off, *x]", "[off, 'off']", false},
	{"bare on both sides", "{a: NO, b: 2001-01-02}", "b: 2001-01-02\na: NO", true},
	{"base 60", `a: "22:22"`, `a: 22:22`, false},
	{"not base 60", `a: "80:80"`, `a: 80:80`, true},
	{"a version", `a: "1.2.3"`, `a: 1.2.3`, true},
	{"a date", `a: "2001-01-02"`, `a: 2001-01-02`, false},
	{"a time with a zone", `a: "2001-01-02 03:04:05 -5"`, `a: 2001-01-02 03:04:05 -5`, false},
	{"a string by its tag", `a: !!str 2001-01-02`, `a: "2001-01-02"`, true},
	{"an equals sign", `a: "="`, `a: =`, false},
	{"an integer and a float", `a: 1`, `a: 1.0`, false},
	{"a float by its tag", `a: !!float 1`, `a: 1`, false},
	{"floats", `[1., 1.50, .Inf, !!float 2]`, `[1.0, 1.5, .inf, 2.0]`, true},
	{"an exponent that 1.1 does not read", `a: 1e+06`, `a: 1000000.0`, false},
	{"an exponent that both read", `a: 1.0e+06`, `a: 1000000.0`, true},
	{"octal in 1.2", `a: 0o17`, `a: 15`, false},
	{"hexadecimal", `a: 0x10`, `a: 16`, true},
	{"a tag and a key", `a: !Ref x`, `a: {"!Ref": x}`, false},
	{"a key that is a number", `1: x`, `"? 1": x`, false},
	{"yes is not false", `a: !!bool yes`, `a: false`, false},
	{"nulls", `{a: ~, b: NULL, c: }`, `{a: null, b: null, c: null}`, true},
	{"a scalar tagged as a list", `a: !!seq x`, `a: x`, false},
	{"a merge", "- &x {a: 1}\n- {<<: [*x], b: 2}", "[{a: 1}, {a: 1, b: 2}]", true},
	{"a merge of scalars", "{<<: [1], b: 2}", "{b: 2}", false},
	{"an alias into another document", "a: &x 1\n---\nb: *x", "a: 1\n---\nb: 1", false},
	{"an empty document", "---\n# none\n---\na: 1\nb: 2\n", "---\n---\nb: 2\na: 1\n", true},
	{"one more empty document", "a: 1\n---\n", "a: 1\n", false},
	{"an anchor that is set twice", "a: &x 1\nb: &x 2\n", "a: 1\nb: 2\n", false},
	{"a directive", "%YAML 1.2\n---\na: 1\nb: 2\n", "b: 2\na: 1\n", true},
	{"a directive in a string", "a: |\n  %YAML 1.2\n", "a: |\n  %YAML 1.1\n", false},
}

// PyYAML reads these alike, and a reader of YAML 1.2 does not.
var yaml12Pairs = []textPair{
	{"a line that ends in NEL", "a: 1\u0085b: 2\n", "a: 1\nb: 2\n", false},
	{"UTF-16", "\xff\xfea\x00:\x00 \x001\x00", "a: 1\n", false},
	{"two merge keys", "a: {<<: {x: 1}, <<: {y: 2}}\n", "a: {x: 1, y: 2}\n", false},
	{"a huge float", `a: "12345e678"`, `a: 12345e678`, false},
	{"underscores", `a: 1_000`, `a: 1000`, false},
	{"text tagged as null", `a: !!null x`, `a: null`, false},
}

func checkPairs(t *testing.T, pairs []textPair, read func(text string) (*Value, string)) {
	t.Helper()
	for _, p := range pairs {
		for _, texts := range [][2]string{{p.a, p.b}, {p.b, p.a}} {
			a, format := read(texts[0])
			b, other := read(texts[1])
			if a != nil && format == other {
				a, b = Reconcile(a, b, format, func(_, _, _, _ string) {})
			}
			if same := a != nil && format == other && Equal(a, b); same != p.same {
				t.Errorf("%s: same is %v for %s and %s", p.reason, same, a.JSON(), b.JSON())
			}
		}
	}
}

func bodyOf(contentType string) func(string) (*Value, string) {
	return func(text string) (*Value, string) {
		d, _ := Decode(contentType, []byte(text), DecodeOptions{})
		return d.Data, d.Format
	}
}

func TestPairs(t *testing.T) {
	checkPairs(t, append(xmlNamePairs, xmlPairs...), bodyOf(xmlType))
	checkPairs(t, []textPair{{"readers disagree on the charset", "<a>é</a>", "<a>&#233;</a>", false}}, bodyOf("text/xml; charset=iso-8859-1"))
	file := func(parameters string) string { return formPart(parameters, "x") + "--B--" }
	checkPairs(t, []textPair{
		{"the spelling of a header", file(`name="f"; filename="ab"`), file(`filename=ab;NAME=f`), true},
		{"a name in pieces", file(`name=f; filename*0=a; filename*1=b`), file(`name=f; filename=ab`), false},
		{"an empty file name", file(`name=f; filename=""`), file(`name=f`), false},
		{"no line break before the boundary", "x" + file(`name=f`), file(`name=f`), false},
	}, bodyOf(partsType))
	checkPairs(t, []textPair{
		{"the default event", "event: message\ndata:a\n\n", "data: a\r\n\r\n", true},
		{"a second space", "data:  a\n\n", "data: a\n\n", false},
		{"an empty id resets the last", "id\ndata: a\n\n", "data: a\n\n", false},
		{"a bad retry does not undo a good one", "retry: 5\nretry\ndata: a\n\n", "data: a\n\n", false},
		{"nor does a bad id", "id: 1\nid: \x00\ndata: a\n\n", "id: \x00\ndata: a\n\n", false},
	}, bodyOf(sseType))
	checkPairs(t, []textPair{
		{"escapes", "a=x+%c3%a9", "%61=x%20%C3%A9", true},
		{"a plus is a space", "a=+", "a=%2B", false},
		{"the order of one name", "a=1&a=2", "a=2&a=1", false},
		{"a last line feed", "a=1\n", "a=1", false},
	}, bodyOf(formType))
	checkPairs(t, []textPair{
		{"escapes", `["\u00e9\/"]`, `["é/"]`, true},
		{"a byte order mark", byteOrderMark + "[]", "[]", false},
		{"half a surrogate pair", `["\ud83d"]`, `["\ufffd"]`, false},
		{"a key twice", `{"a":1,"a":1}`, `{"a":1}`, false},
		{"a form feed is no space", "[\f]", "[]", false},
	}, bodyOf("application/json"))
	checkPairs(t, []textPair{
		{"line ends", "1\r\n2", "1\n2\n", true},
		{"two values on a line", "1 2\n", "1\n2\n", false},
		{"a value on two lines", "[\n1]\n", "[1]\n", false},
	}, bodyOf("application/x-ndjson"))
	checkPairs(t, append(yaml12Pairs, yamlPairs...), func(text string) (*Value, string) { return FormatNamed(FormatYAML).Read([]byte(text), false, 0) })
}

// askPython holds a table to a real reader. The script defines read(bytes).
func askPython(t *testing.T, module, script string, pairs []textPair) {
	if err := exec.Command("python3", "-c", "import "+module).Run(); err != nil {
		t.Skipf("needs python3 with %s: %v", module, err)
	}
	var texts [][2][]byte
	for _, p := range pairs {
		texts = append(texts, [2][]byte{[]byte(p.a), []byte(p.b)})
	}
	input, _ := json.Marshal(texts)
	python := exec.Command("python3", "-c", "import base64, json, sys, "+module+"\n"+script+`
for a, b in json.load(sys.stdin):
    try: print(read(base64.b64decode(a)) == read(base64.b64decode(b)))
    except Exception: print(False)`)
	python.Stdin = strings.NewReader(string(input))
	out, err := python.Output()
	answers := strings.Fields(string(out))
	if err != nil || len(answers) != len(pairs) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, p := range pairs {
		if (answers[i] == "True") != p.same {
			t.Errorf("%s: Python answers %s", p.reason, answers[i])
		}
	}
}

func TestElementTreeAgreesWithThePairs(t *testing.T) {
	askPython(t, "xml.etree.ElementTree as E", `def read(b): return [(e.tag, e.attrib, e.text, e.tail) for e in E.fromstring(b).iter()]`, xmlPairs)
}

func TestPyYAMLAgreesWithThePairs(t *testing.T) {
	askPython(t, "yaml", `def read(b): return json.dumps(list(yaml.safe_load_all(b)), sort_keys=True, default=repr)`, yamlPairs)
}
