package codec

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// databaseFiles returns the files of a database as they are while its writer has it open.
func databaseFiles(script string) map[string][]byte {
	dir, err := os.MkdirTemp("", "codec-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "db")
	db, _ := sql.Open("sqlite", path)
	defer db.Close()
	if _, err := db.Exec("pragma synchronous = 0;" + script); err != nil {
		panic(err)
	}
	files := map[string][]byte{}
	for _, suffix := range []string{"", walSuffix, sharedSuffix, journalSuffix} {
		if data, err := os.ReadFile(path + suffix); err == nil {
			files[suffix] = data
		}
	}
	return files
}

func TestSQLite(t *testing.T) {
	const table, many = "create table t(a);", "with recursive n(i) as (values(1) union all select i+1 from n where i < 200) "
	row := func(value string) string { return table + "insert into t values(" + value + ");" }
	const wal, words = "pragma journal_mode = wal;", "create virtual table s using fts5(a"
	const triggerA, triggerB = "create trigger a after insert on t begin select 1; end;", "create trigger b after insert on t begin select 2; end;"
	const counted = "create table t(id integer primary key autoincrement);"
	inserting := func(values string) string {
		return table + "create trigger x after insert on t begin insert into " + values + "; end"
	}
	const endless = "create view v as with recursive r(x) as (select 1 union all select x+1 from r) select x as rowid, x as a from r where x < 0;" + words + ", content=v);"
	checkPairs(t, []textPair{
		{"strings in double quotes", `create table t(k check(k in ("text")))`, `create table t(k check(k in ("TEXT")))`, false},
		{"such a string beside a column of another table", `create table u(date); create table t(k check(k = "date"))`, `create table u(date); create table t(k check(k = "DATE"))`, false},
		{"a column in double quotes", `create table t("a" check("a" > 0), "b" references "u"("c")); create index "i" on "t"("a") where "b"`, "create table t(a check(a > 0), b references u(c)); create index i on t(a) where b", true},
		{"a string in an index", table + `create index i on t(a) where a = "key"`, table + `create index i on t(a) where a = "KEY"`, false},
		{"a string in a trigger", inserting(`t values("added")`), inserting("t values(added)"), false},
		{"a string after FROM", inserting(`t select 1 is distinct from "x"`), inserting("t select 1 is distinct from x"), false},
		{"names in a trigger", inserting(`"t"("a") values(new."a")`), inserting("t(a) values(new.a)"), true},
		{"a string in a view", `create view v as select "x" as c`, "create view v as select x as c", false},
		{"its case", `create view v as select "text" as c`, `create view v as select "TEXT" as c`, false},
		{"names in a view", table + `create view "v" as select "a" from "t"`, table + "create view v as select a from t", true},
		{"an index of a view that never ends", endless + "insert into s(rowid, a) values(1, 'x'); insert into s(rowid, a) values(2, 'y')", endless + "insert into s(rowid, a) values(1, 'x'), (2, 'y')", true},
		{"a word in that index", endless + "insert into s(rowid, a) values(1, 'x')", endless + "insert into s(rowid, a) values(1, 'y')", false},
		{"a row without words in it", endless + "insert into s(rowid, a) values(1, '')", endless, false},
		{"pages and deleted rows", "pragma page_size = 512;" + row("1") + "insert into t values(2); delete from t where a = 2", row("1"), true},
		{"the spelling of the schema", "create table \"t\"(\n[a] text /* why */ not null, `key` int)", "CREATE TABLE t (a TEXT NOT NULL, key INT)", true},
		{"the order of the schema", table + "create table u(a)", "create table u(a);" + table, true},
		{"the case of a name", "create table t(a)", "create table t(A)", false},
		{"a word as a default", "create table t(a default action)", "create table t(a default ACTION)", false},
		{"null in quotes", `create table t(a default "null")`, "create table t(a default null)", false},
		{"spaces in a string", "create table t(a default 'x  y')", "create table t(a default 'x y')", false},
		{"a constraint", "create table t(a not null)", table, false},
		{"an integer is no real", row("1"), row("1.0"), false},
		{"nor is it text", row("1"), row("'1'"), false},
		{"a blob is no text", row("x'61'"), row("'a'"), false},
		{"an empty blob is not null", row("x''"), row("null"), false},
		{"text after a NUL", row("cast(x'610062' as text)"), row("cast(x'610063' as text)"), false},
		{"the last bit of a real", row("0.1 + 0.2"), row("0.3"), false},
		{"a date stays text", "create table t(a date); insert into t values('2020-01-02T00:00:00Z')", "create table t(a date); insert into t values('2020-01-02')", false},
		{"a rowid", table + "insert into t(rowid, a) values(2, 1)", row("1"), false},
		{"a rowid behind a column", "create table t(rowid); insert into t(oid, rowid) values(2, 1)", "create table t(rowid); insert into t values(1)", false},
		{"a rowid beside a key", "create table t(a text primary key); insert into t values('a'), ('b')", "create table t(a text primary key); insert into t values('b'), ('a')", false},
		{"no rowid", "create table t(a primary key) without rowid; insert into t values(1), (2)", "create table t(a primary key) without rowid; insert into t values(2), (1)", true},
		{"a row without a rowid", "create table t(a primary key) without rowid; insert into t values(1)", "create table t(a primary key) without rowid; insert into t values(2)", false},
		{"the next id", counted + "insert into t values(5); delete from t", counted + "insert into t values(6); delete from t", false},
		{"user_version", "pragma user_version = 1;" + table, table, false},
		{"application_id", "pragma application_id = 1;" + table, table, false},
		{"the encoding", "pragma encoding = 'UTF-16';" + table, table, false},
		{"an index", table + "create index i on t(a)", table + "create index i on t(a desc)", false},
		{"a view", table + "create view v as select 1", table + "create view v as select 2", false},
		{"a view that does not compile", "create view v as select f(a) from gone", "CREATE VIEW v AS SELECT f(a) FROM gone", true},
		{"a trigger", table + triggerA, table, false},
		{"the order of triggers", table + triggerA + triggerB, table + triggerB + triggerA, false},
		{"rows in a WAL file", wal + row("1"), wal + row("1") + "pragma wal_checkpoint(truncate)", true},
		{"a WAL file counts", wal + row("1"), wal + row("2"), false},
		{"the journal mode", wal + row("1"), row("1"), false},
		{"a hot journal", row("1") + "pragma cache_size = 1; begin; update t set a = 2;" + many + "insert into t select zeroblob(4000) from n", row("1"), true},
		{"a journal that is kept", "pragma journal_mode = persist;" + row("1"), row("1"), true},
		{"batches in a text index", words + "); insert into s values('x'); insert into s values('y')", words + "); insert into s values('x'), ('y')", true},
		{"a row of a text index", words + "); insert into s values('x')", words + "); insert into s values('y')", false},
		{"an index without its text", words + ", content=''); insert into s(rowid, a) values(1, 'x')", words + ", content=''); insert into s(rowid, a) values(1, 'y')", false},
		{"an index that was not filled", row("'x'") + words + ", content=t)", row("'x'") + words + ", content=t); insert into s(s) values('rebuild')", false},
		{"an R*Tree", "create virtual table r using rtree(id, a, b); insert into r values(1, 2, 3)", "create virtual table r using rtree(id, a, b); insert into r values(1, 2, 4)", false},
	}, func(script string) (*Value, string) {
		files := databaseFiles(script)
		v, err := FormatNamed(FormatSQLite).ReadBinary(t.Context(), files[""], files)
		if err != nil {
			t.Errorf("%s: %v", script, err)
		}
		return v, FormatSQLite
	})
}

func TestADamagedDatabaseIsNoData(t *testing.T) {
	good := databaseFiles("create table t(a); create index i on t(a); insert into t values('needle')")
	file := string(good[""])
	with := func(suffix, content string) map[string][]byte {
		files := maps.Clone(good)
		files[suffix] = []byte(content)
		return files
	}
	for reason, files := range map[string]map[string][]byte{
		"only its first words":       with("", file[:16]),
		"cut short":                  with("", file[:len(file)-10]),
		"a page is missing":          with("", file[:len(file)-4096]),
		"bytes after the end":        with("", file+"x"),
		"the index has another row":  with("", strings.Replace(file, "needle", "noodle", 1)),
		"a WAL file of text":         with(walSuffix, "notes"),
		"a journal of text":          with(journalSuffix, "notes"),
		"a -shm file of text":        with(sharedSuffix, "notes"),
		"a journal that names files": with(journalSuffix, journalMagic+"/some/file"+journalMagic),
	} {
		if v, err := FormatNamed(FormatSQLite).ReadBinary(t.Context(), files[""], files); err == nil {
			t.Errorf("%s: got %s", reason, v.JSON())
		}
	}
}

func TestASmallDatabaseCannotGiveEndlessData(t *testing.T) {
	files := databaseFiles(`create table t(a); with recursive n(i) as (values(1) union all select i+1 from n where i < 5000) insert into t select i from n;
		alter table t add b default '` + strings.Repeat("x", 100_000) + "'")
	if _, err := FormatNamed(FormatSQLite).ReadBinary(t.Context(), files[""], nil); !errors.Is(err, errTooBigForData) {
		t.Errorf("got %v", err)
	}
}

func TestACostlyGeneratedColumnLeavesADatabaseAsBytes(t *testing.T) {
	generating := func(expression string) []byte {
		return databaseFiles(`create table t(a); with recursive n(i) as (values(1) union all select i+1 from n where i < 3000) insert into t select i from n;
			pragma writable_schema = 1; update sqlite_schema set sql = 'create table t(a, b as (` + expression + `) not null)'`)[""]
	}
	read := FormatNamed(FormatSQLite).ReadBinary
	if _, err := read(t.Context(), generating("length(hex(zeroblob(20000000 + a)))"), nil); err == nil || !strings.Contains(err.Error(), "generated column") {
		t.Errorf("a large value: got %v", err)
	}
	// This takes minutes unless it is interrupted.
	slow, late := generating(strings.Repeat("length(hex(zeroblob(30000 + a))) + ", 200)+"1"), errors.New("too late")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 100*time.Millisecond, late)
	defer cancel()
	if _, err := read(ctx, slow, nil); !errors.Is(err, late) {
		t.Errorf("slow values: got %v", err)
	}
}
