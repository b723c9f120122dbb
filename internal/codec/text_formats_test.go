package codec

import (
	"strings"
	"testing"
)

func fileOf(format string) func(string) (*Value, string) {
	return func(text string) (*Value, string) { return FormatNamed(format).Read([]byte(text), false, 0) }
}

var tomlPairs = []textPair{
	{"layout, comments and the order of keys", "b = 'x' # why\n[t]\na = [1,\n2,]\n", "t = {a = [1, 2]}\nb = \"x\"", true},
	{"the spelling of numbers", "a = 0x10\nb = 1e3\nc = 1_0", "a = 16\nb = 1000.0\nc = +10", true},
	{"an integer is no float", "a = 1", "a = 1.0", false},
	{"the sign of zero", "a = 0.0", "a = -0.0", false},
	{"large integers", "a = 9007199254740993", "a = 9007199254740992", false},
	{"not a number", "a = nan", "a = +nan", true},
	{"infinity is no string", "a = inf", "a = 'inf'", false},
	{"a date is no string", "a = 2020-01-02", "a = '2020-01-02'", false},
	{"the spelling of a time", "a = 2020-01-02 03:04:05.10Z\nb = 01:02:03.0", "a = 2020-01-02T03:04:05.1+00:00\nb = 01:02:03", true},
	{"the zone", "a = 2020-01-02T03:04:05Z", "a = 2020-01-02T04:04:05+01:00", false},
	{"no zone", "a = 2020-01-02T03:04:05Z", "a = 2020-01-02T03:04:05", false},
	{"an empty table", "a = 1\n[t]", "a = 1", false},
	{"a key twice", "a = 1\na = 1", "a = 1", false},
	{"a byte order mark", byteOrderMark + "a = 1", "a = 1", false},
	{"a list of lines in an inline table", "a = {b = [\n1]}\nc = '''\n\\e, }'''", "a.b = [1]\nc = \"\\\\e, }\"", true},
}

// Only a reader of TOML 1.1 takes the first of each.
var toml11Pairs = []textPair{
	{"a last comma", "a = {b = 1,}", "a = {b = 1}", false},
	{"a line break", "a = {\nb = 1}", "a = {b = 1}", false},
	{"an escape", `a = "\e"`, `a = "\u001b"`, false},
	{"no seconds", "a = 07:32", "a = 07:32:00", false},
	{"both need it", "a = {b = 1,}", "a = {\nb = 1}", true},
}

func TestTOML(t *testing.T) {
	checkPairs(t, append(toml11Pairs, tomlPairs...), fileOf(FormatTOML))
	for _, text := range []string{"# only words", "#!/bin/sh\nA='x'", "a = " + strings.Repeat("[", 100_000), strings.Repeat("a.", 2000) + "a = 1", strings.Repeat("[[a]]\n", maxTOMLKeys+1)} {
		if v, _ := fileOf(FormatTOML)(text); v != nil {
			t.Errorf("%.20q became data", text)
		}
	}
}

func TestTomllibAgreesWithThePairs(t *testing.T) {
	askPython(t, "tomllib", `def read(b): return json.dumps(tomllib.loads(b.decode()), sort_keys=True, default=repr)`, tomlPairs)
}

var csvPairs = []textPair{
	{"quotes and line ends", "a,b\r\n\"1\",\"x \"\"y\"\"\"\r\n", "\"a\",\"b\"\n1,\"x \"\"y\"\"\"", true},
	{"the order of rows", "a,b\n1,2\n3,4\n", "a,b\n3,4\n1,2\n", false},
	{"the order of columns", "a,b\n1,2\n", "b,a\n2,1\n", false},
	{"the separator", "a,b\n1,2\n", "a;b\n1;2\n", false},
	{"a byte order mark", byteOrderMark + "a,b\n1,2\n", "a,b\n1,2\n", false},
	{"a short row", "a,b\n1\n", "a,b\n1,\n", false},
	{"a long row", "a,b\n1,2,3\n", "a,b\n1,2,4\n", false},
	{"a long row in other quotes", "a,b\n1,2,3\n", "a,b\n1,2,\"3\"\n", true},
	{"a name twice", "a,a\n1,2\n", "a,a\n2,1\n", false},
	{"a blank line", "a,b\n\n1,2\n", "a,b\n1,2\n", false},
	{"a last blank line", "a,b\n1,2\n\n", "a,b\n1,2\n", false},
	{"a blank line is no empty cell", "a\n\n1\n", "a\n\"\"\n1\n", false},
	{"a CR in a cell", "a,b\n\"x\r\ny\",2\n", "a,b\n\"x\ny\",2\n", false},
	{"a lone CR", "a,b\nx\ry,2\n", "a,b\n\"x\ry\",2\n", false},
	{"spaces", "a,b\n1, 2\n", "a,b\n1,2\n", false},
	{"the spelling of a number", "a,b\n1,2.0\n", "a,b\n1,2\n", false},
	{"a quote that is not closed", "a,b\n1,\"2", "a,b\n1,2", false},
	{"Latin-1", "a,b\n1,\xe9\n", "a,b\n1,\xe8\n", false},
}

func TestCSV(t *testing.T) {
	checkPairs(t, append([]textPair{
		{"semicolons with decimal commas", "a;b\n1,5;2,5\n", "\"a\";\"b\"\n\"1,5\";2,5\n", true},
		{"two separators fit", "a;b,c;d\nmilk;1,5;3\n", "\"a;b\",\"c;d\"\n\"milk;1\",\"5;3\"\n", false},
		{"both leave a short row", "a;b,c\n1\n", "\"a;b\",c\n1\n", false},
		{"only one fills each row", "a,b;c\n1,2\n", "a,\"b;c\"\n1,2\n", true},
		{"tabs", "a\tb\r\n1\t\"\r\n", "a\tb\n1\t\"\n", true},
		{"a quote is text between tabs", "a\tb\n1\t\"2\"\n", "a\tb\n1\t2\n", false},
	}, csvPairs...), fileOf(FormatCSV))
	if v, _ := fileOf(FormatCSV)(strings.Repeat(",", maxValues+1)); v != nil {
		t.Error("more cells than the limit became data")
	}
}

func TestPythonsCSVAgreesWithThePairs(t *testing.T) {
	askPython(t, "csv, io", `def read(b): return list(csv.reader(io.StringIO(b.decode('latin-1'), newline=''), strict=True))`, csvPairs)
}
