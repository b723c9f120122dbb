package normalize

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/lockstep/lockstep/internal/observe"
)

// database returns the file that a script makes.
func database(script string) string {
	dir := must(os.MkdirTemp("", "normalize-test-"))
	defer os.RemoveAll(dir)
	db := must(sql.Open("sqlite", filepath.Join(dir, "db")))
	must(db.Exec("pragma synchronous = 0; create table t(id integer primary key, a);" + script))
	must(0, db.Close())
	return string(must(os.ReadFile(filepath.Join(dir, "db"))))
}

func holding(value string) string { return database("insert into t(a) values(" + value + ")") }

func grayPixel(level png.CompressionLevel, gray uint8) string {
	m := image.NewGray(image.Rect(0, 0, 1, 1))
	m.SetGray(0, 0, color.Gray{Y: gray})
	var file bytes.Buffer
	must(0, (&png.Encoder{CompressionLevel: level}).Encode(&file, m))
	return file.String()
}

func xzOf(text string, check byte) string {
	var file bytes.Buffer
	w := must(xz.WriterConfig{CheckSum: check, DictCap: 4096}.NewWriter(&file))
	must(io.WriteString(w, text))
	must(0, w.Close())
	return file.String()
}

func inFolder(folder string, o *Observation) *Observation {
	o.Facts.Places = []observe.Place{{Text: folder, Label: "<cwd>"}}
	return o
}

func TestFilesAsData(t *testing.T) {
	sqlite, near := presets("sqlite"), []Rule{{Preset: "images", Tolerance: "2"}}
	modes := func(mode uint32) *Observation {
		return with(wrote("a.log", "x", "b", "x"), func(o *Observation) { o.Files[0].Mode = mode })
	}
	checkVerdicts(t, withPassword, []verdictCase{
		{"a path into TOML, before its preset", []Rule{{Mask: "$.t.id"}, {Preset: "toml"}}, printed("[t]\nid = 1"), printed("t.id = 2"), true},
		{"a path into XML", []Rule{{Preset: "xml"}, {Ignore: "$.a['@id']"}}, printed(`<a id="1">x</a>`), printed(`<a id='2'>x</a>`), true},
		{"unordered rows", []Rule{{Preset: "csv"}, {Unordered: "$.rows"}}, printed("a,b\n1,2\n3,4\n"), printed("a,b\n3,4\n1,2\n"), true},
		{"a path into a database", []Rule{{Mask: "$.tables.t[*].a"}, {Preset: "sqlite"}}, wrote("db", holding("1")), wrote("db", holding("2")), true},
		{"a path into an image", []Rule{{Preset: "images"}, {Ignore: "$.trailing_bytes"}}, printed(grayPixel(0, 1)), printed(grayPixel(0, 1) + "x"), true},
		{"a label in XML", presets("xml"), inFolder("/w/a", printed(`<a b="/w/a">/w/a</a>`)), inFolder("/w/bb", printed(`<a b='/w/bb'>/w/bb</a>`)), true},
		{"an element like a label", presets("xml"), inFolder("/w/a", printed(`<cwd>/w/a</cwd>`)), inFolder("/w/a", printed(`<cwd >/w/a</cwd>`)), true},
		{"escaped text like a label", presets("xml"), inFolder("/w/a", printed(`<a>/w/a</a>`)), inFolder("/w/a", printed(`<a>&lt;cwd&gt;</a>`)), false},
		{"a secret with and without escapes", presets("xml"), printed("<a>" + strings.ReplaceAll(password, ">", "&gt;") + "</a>"), printed("<a><![CDATA[" + password + "]]></a>"), true},
		{"a label for a date in TOML", presets("now", "toml"), printed("a = 2031-03-06T14:30:20Z"), printed("a=2031-03-06T14:30:21Z"), true},
		{"a .env file is not TOML", presets("toml"), wrote(".env", `A="x"`), wrote(".env", `A = "x"`), false},
		{"a file that is named as TOML", presets("toml"), wrote("a.toml", `A="x"`, "Cargo.lock", "a=1"), wrote("a.toml", `A = "x"`, "Cargo.lock", "a = 1"), true},
		{"a file that the rule names", []Rule{{Preset: "toml", In: []string{"config"}}}, wrote("config", `A="x"`), wrote("config", `A = "x"`), true},
		{"text is no table", presets("csv"), printed("done\r\n"), printed("\"done\""), false},
		{"unless its name says so", presets("csv"), wrote("a.csv", "id\r\n"), wrote("a.csv", "\"id\""), true},
		{"or the rule", []Rule{{Preset: "csv", In: []string{"stdout"}}}, printed("id\r\n"), printed("\"id\""), true},
		{"paths of two lengths in a database", sqlite, inFolder("/w/a", wrote("db", holding("'/w/a/x'"))), inFolder("/w/bb", wrote("db", holding("'/w/bb/x'"))), true},
		{"a database in an archive", presets("sqlite", "archives"), wrote("a.gz", gzipped(holding("1"), 1, started)), wrote("a.gz", gzipped(database("insert into t values(1, 2); update t set a = 1"), 1, started)), true},
		{"an integer and a real", sqlite, wrote("db", holding("1")), wrote("db", holding("1.0")), false},
		{"two damaged databases", sqlite, wrote("db", holding("1")[:5000]), wrote("db", holding("1")[:6000]), false},
		{"a file that is named like a WAL file", sqlite, wrote("db", holding("1"), "db-wal", "notes"), wrote("db", holding("1")), false},
		{"pixels within the tolerance", near, printed(grayPixel(0, 10)), printed(grayPixel(0, 12)), true},
		{"pixels past it", near, printed(grayPixel(0, 10)), printed(grayPixel(0, 13)), false},
		{"images whose names vary", append(near, Rule{Replace: `\d`}), wrote("a1", grayPixel(0, 10)), wrote("a2", grayPixel(0, 12)), true},
		{"a text rule cannot reach pixels", []Rule{{Preset: "images"}, {Replace: `\w+`}}, printed(grayPixel(0, 10)), printed(grayPixel(0, 11)), false},
		{"nor can a tolerance for numbers", []Rule{{Preset: "images"}, {Tolerance: "9", Text: true}}, printed(grayPixel(0, 10)), printed(grayPixel(0, 11)), false},
		{"the tolerance of images is not for numbers", near, answered("1"), answered("2"), false},
		{"xz", presets("archives"), wrote("a", xzOf("text", xz.CRC32)), wrote("a", xzOf("text", xz.SHA256)), true},
		{"xz in several streams", presets("archives"), wrote("a", xzOf("text", xz.CRC32)), wrote("a", xzOf("t", xz.CRC32)+"\x00\x00\x00\x00"+xzOf("", xz.CRC64)+xzOf("ext", xz.CRC32)), true},
		{"other text in xz", presets("archives"), wrote("a", xzOf("text", xz.CRC32)), wrote("a", xzOf("test", xz.CRC32)), false},
		{"bytes after xz", presets("archives"), wrote("a", xzOf("text", xz.CRC32)), wrote("a", xzOf("text", xz.CRC32)+"YZ"), false},
		{"the time of a member", append(presets("archives"), Rule{CompareFiles: []string{"mtime"}}), wrote("a", tarred(started.AddDate(-1, 0, 0), 0o644, "f", "x")), wrote("a", tarred(started, 0o644, "f", "x")), false},
		{"a member that was made in the run", append(presets("archives"), Rule{CompareFiles: []string{"mtime"}}), wrote("a", tarred(started.Add(1e9), 0o644, "f", "x")), wrote("a", tarred(started, 0o644, "f", "x")), true},
		{"a mode", []Rule{{IgnoreModes: []string{"*.log"}}}, modes(0o600), modes(0o644), true},
		{"another file's mode", []Rule{{IgnoreModes: []string{"b"}}}, modes(0o600), modes(0o644), false},
		{"not its content", []Rule{{IgnoreModes: []string{"*"}}}, wrote("a", "1"), wrote("a", "2"), false},
	})
}

func TestXZThatIsCutOrTooLarge(t *testing.T) {
	whole := xzOf("text", xz.CRC32)
	for end := range len(whole) {
		if apply(t, noSecrets, presets("archives"), wrote("a", whole), wrote("a", whole[:end])).same() {
			t.Errorf("the first %d of %d bytes are the same as all", end, len(whole))
		}
	}
	_, err := noSecrets.Apply(t.Context(), presets("archives"), wrote("a", xzOf(strings.Repeat("0", 5000), xz.CRC32)), wrote("a", whole), Options{OutputBytes: 2000})
	if !errors.As(err, new(*observe.LimitError)) {
		t.Errorf("got %v", err)
	}
}

func TestEveryStreamOfXZCountsForItsStatedSize(t *testing.T) {
	file := xzOf(strings.Repeat("0", 5000), xz.CRC32) + strings.Repeat("\x00", 8000) + xzOf("abc", xz.SHA256) + xzOf("d", xz.CRC64)
	if size, err := statedSize(observe.NewBlob([]byte(file))); size != 5004 || err != nil {
		t.Errorf("got %d, %v", size, err)
	}
}

func TestUnpackingEndsWithItsContext(t *testing.T) {
	masks := noSecrets.masksOf(nil, 0, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	masks.ctx = ctx
	if a, err := masks.open(observe.NewBlob([]byte(xzOf("text", xz.CRC32)))); !errors.Is(err, context.Canceled) || a.members[0].Content.Bytes.Len() > 0 {
		t.Errorf("got %v", err)
	}
}

func TestToleranceInText(t *testing.T) {
	text, wide := []Rule{{Tolerance: "0.01", Text: true}}, []Rule{{Tolerance: "5", Text: true}}
	pair := func(reason string, rules []Rule, a, b string, same bool) verdictCase {
		return verdictCase{reason, rules, printed(a), printed(b), same}
	}
	cells := []Rule{{Preset: "csv"}, {Tolerance: "0.01", At: "$.rows[*].b"}}
	checkVerdicts(t, noSecrets, []verdictCase{
		pair("close numbers", text, "mean 0.333, -1e-3 and .5kg.\n", "mean 0.3333, 0.001 and 0.505kg.\n", true),
		pair("exactly the tolerance", text, "1.00", "1.01", true),
		pair("past it", text, "1.00", "1.0101", false),
		pair("only with text", []Rule{{Tolerance: "0.01"}}, "mean 0.333", "mean 0.3333", false),
		pair("the words count", text, "min 1.0", "max 1.0", false),
		pair("the sign counts", text, "x -1.0", "x 1.0", false),
		pair("a column aligned to the right", text, "a  9.999\n", "a 10.000\n", true),
		pair("other spaces count", text, "a  1.0\n", "a 1.0\n", false),
		pair("JSON stays text", text, `{"a": 1.0}`, `{"a":1.0}`, false),
		pair("an extra line", text, "1.0\n", "1.0\n1.0\n", false),
		pair("a version", wide, "1.2.3", "1.2.4", false),
		pair("a date", wide, "2020-11-12", "2020-11-13", false),
		pair("a time", wide, "at 10:15", "at 11:15", false),
		pair("a name", wide, "file1 utf-8", "file2 utf-8", false),
		pair("a hash", wide, "3fa9", "4fa9", false),
		pair("leading zeros", wide, "007", "7", false),
		pair("a cell", cells, "a,b\nx,0.333\n", "a,b\nx,0.3333\n", true),
		pair("another column", cells, "a,b\n0.333,1\n", "a,b\n0.3333,1\n", false),
		pair("a cell with words", cells, "a,b\nx,0.333 kg\n", "a,b\nx,0.3333 kg\n", false),
		pair("unordered cells", append(cells, Rule{Unordered: "$.rows"}), "b,c\n1.001,x\n1.002,y\n", "b,c\n1.002,x\n1.001,y\n", true),
		pair("an attribute", []Rule{{Preset: "xml"}, {Tolerance: "0.01"}}, `<a x="1.001"/>`, `<a x="1"/>`, true),
		{"a string in data", text, answered(`["took 1.001 s", 2]`), answered(`["took 1.002 s", 2.001]`), true},
	})
	out := apply(t, noSecrets, text, printed("a 1.001\nb 2.001\n"), printed("a 1.002\nextra\nb 2.002\n"))
	if got := textOf(out.Candidate.Steps[0].Stdout); got != "a 1.001\nextra\nb 2.001\n" {
		t.Errorf("around an extra line: got %q", got)
	}
}

func TestFormatRulesAreChecked(t *testing.T) {
	for want, r := range map[string]Rule{
		"one thing":          {Preset: "csv", Tolerance: "1"},
		`"at" belongs`:       {Preset: "images", Tolerance: "1", At: "$.a"},
		`"text" belongs`:     {Mask: "$.a", Text: true},
		"any two images":     {Preset: "images", Tolerance: "255"},
		"at least 0":         {Preset: "images", Tolerance: "-1"},
		"already says where": {IgnoreModes: []string{"a"}, In: []string{"files"}},
		"absolute":           {IgnoreModes: []string{"/a"}},
	} {
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", r, err, want)
		}
	}
}

func TestAFrozenDatabaseKeepsNoSecretAndStillMatches(t *testing.T) {
	// The secret lies across two pages at one of these offsets.
	var rows string
	for _, pad := range []string{"480", "4570", "4575", "4580"} {
		rows += "insert into t(a) values(printf('%." + pad + "c', 'x') || '" + password + "' || printf('%.4085c', 'y'));"
	}
	rules := presets("archives", "sqlite")
	run := func(folder, value string) *Observation {
		file := database(rows + "insert into t(a) values('" + folder + "'), (" + value + ")")
		return inFolder(folder, wrote("a.tgz", gzipped(tarred(started, 0o644, "db", file), 1, started), "db", file))
	}
	ready := must(withPassword.ReadyToMask(t.Context(), rules, run("/w/a", "1"), Options{}))
	frozen, _, err := withPassword.Freeze(nil, ready, FreezeOptions{})
	if text := dump(frozen); err != nil || strings.Contains(text, password[:4]) || strings.Contains(text, password[len(password)-4:]) {
		t.Fatalf("%v: the secret is in the frozen run", err)
	}
	for value, same := range map[string]bool{"1": true, "2": false, "1.0": false} {
		if got := apply(t, withPassword, rules, frozen, run("/w/longer", value)).same(); got != same {
			t.Errorf("with %s, same is %v", value, got)
		}
	}
	if _, err := withPassword.Apply(t.Context(), nil, frozen, run("/w/a", "1"), Options{}); err == nil || !strings.Contains(err.Error(), "put the preset back") {
		t.Errorf("without the preset: got %v", err)
	}
}

func TestADatabaseThatWasFrozenAsMaskedBytesStaysBytes(t *testing.T) {
	run := func(value string) *Observation { return inFolder("/w/a", wrote("db", holding("'/w/a/"+value+"'"))) }
	frozen, _, _ := noSecrets.Freeze(nil, run("x"), FreezeOptions{})
	if !apply(t, noSecrets, presets("sqlite"), frozen, run("x")).same() {
		t.Error("the preset made equal bytes differ")
	}
	out := apply(t, noSecrets, presets("sqlite"), frozen, run("y"))
	hints := noSecrets.Advise(t.Context(), presets("sqlite"), [2]*Observation{frozen, run("y")}, [2]*Observation{out.Oracle, out.Candidate}, Options{})
	if out.same() || len(hints) != 1 || !strings.Contains(hints[0], `"lockstep freeze" again`) {
		t.Errorf("got %v", hints)
	}
}

func TestBytesThatNoMaskChangesAreKept(t *testing.T) {
	run := inFolder("/w/a", wrote("a.png", grayPixel(0, 1), "db", holding("1")))
	if ready := must(noSecrets.ReadyToMask(t.Context(), presets("sqlite", "images"), run, Options{})); ready != run {
		t.Errorf("got %s", dump(ready))
	}
}

func TestInferProposesFormats(t *testing.T) {
	for want, runs := range map[string][]*Observation{
		"{preset: toml, in: [stdout]}":        {printed("a = 1\nb = 2\n"), printed("b = 2\na = 1\n")},
		"{preset: xml, in: [a.xml]}":          {wrote("a.xml", `<a b="x" c="y"/>`), wrote("a.xml", `<a c="y" b="x"/>`)},
		"{preset: images, in: [files]}":       {wrote("a", grayPixel(0, 1)), wrote("a", grayPixel(png.NoCompression, 1))},
		"{preset: sqlite, in: [files]}; now":  {wrote("db", holding("1930573820")), wrote("db", holding("1930573821"))},
		"{preset: sqlite, in: [files]}; uuid": {wrote("db", holding("'"+id1+"'")), wrote("db", holding("'"+id2+"'"))},
	} {
		rules, uncovered, err := noSecrets.Infer(t.Context(), nil, runs, Options{})
		if got := strings.Join(mapped(rules, Rule.String), "; "); got != want || uncovered != nil || err != nil {
			t.Errorf("got %s, %v, %v; want %s", got, uncovered, err, want)
		}
	}
	rules, uncovered, _ := noSecrets.Infer(t.Context(), nil, []*Observation{wrote("a", grayPixel(0, 1)), wrote("a", grayPixel(0, 2))}, Options{})
	if len(uncovered) != 1 || slices.ContainsFunc(rules, func(r Rule) bool { return r.Preset == "" }) {
		t.Errorf("pixels that vary got %v, and left %v", rules, uncovered)
	}
}

func TestAdvice(t *testing.T) {
	for want, files := range map[string][2]string{
		`a holds the same data on both sides; "normalize: [csv]"`:      {"a,b\n1,2\n", "\"a\",\"b\"\n1,2\n"},
		`a holds the same data on both sides; "normalize: [images]"`:   {grayPixel(0, 1), grayPixel(png.NoCompression, 1)},
		`a holds the same data on both sides; "normalize: [archives]"`: {xzOf("a", xz.CRC32), xzOf("a", xz.CRC64)},
		`a differs as bytes; "normalize: [sqlite]"`:                    {holding("1"), holding("2")},
		`the preset images cannot read the candidate's a: the image`:   {grayPixel(0, 1), grayPixel(0, 1)[:40]},
		"": {"a = 1", "a = 1.0"},
	} {
		raw := [2]*Observation{wrote("a", files[0]), wrote("a", files[1])}
		out := apply(t, noSecrets, nil, raw[0], raw[1])
		got := strings.Join(noSecrets.Advise(t.Context(), nil, raw, [2]*Observation{out.Oracle, out.Candidate}, Options{}), "\n")
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFilterGetsTheMaskedNameOfItsFile(t *testing.T) {
	var names []string
	filter := func(ctx context.Context, _ string, in Blob) (Blob, error) {
		name, _ := FilteredFile(ctx)
		names = append(names, name)
		return in, nil
	}
	m := must(NewMasker([]Secret{{"KEY", "swordfish"}}))
	for _, content := range []string{"text", "\x00\x01"} {
		names = nil
		must(m.Apply(t.Context(), []Rule{{Filter: "cat"}}, also(wrote("a", content, "swordfish", content), content), wrote(), Options{Filter: filter}))
		if slices.Sort(names); !slices.Equal(slices.Compact(names), []string{"", "<secret:KEY>", "a"}) {
			t.Errorf("got %q", names)
		}
	}
}
