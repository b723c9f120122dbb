package codec

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	walSuffix     = "-wal"
	journalSuffix = "-journal"
	sharedSuffix  = "-shm"
	journalMagic  = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
)

func looksLikeSQLite(_ string, head []byte) bool {
	return bytes.HasPrefix(head, []byte("SQLite format 3\x00"))
}

// decodeSQLite maps a database onto {settings, schema, tables}. SQLite itself reads a
// copy, so a WAL file is replayed and a hot journal rolled back as for any other reader.
func decodeSQLite(data []byte, o DecodeOptions) (v *Value, err error) {
	const headerSize = 100
	if !looksLikeSQLite("", data) || len(data) < headerSize {
		return nil, errors.New("not a SQLite database")
	}
	if err := checkCompanions(o.companions); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lockstep-sqlite-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path, err := filepath.Abs(filepath.Join(dir, "db"))
	if err != nil {
		return nil, err
	}
	for suffix, content := range map[string][]byte{"": data, walSuffix: o.companions[walSuffix], journalSuffix: o.companions[journalSuffix]} {
		if len(content) > 0 {
			if err := os.WriteFile(path+suffix, content, 0o600); err != nil {
				return nil, err
			}
		}
	}
	const pragmas = "_pragma=synchronous(0)&_pragma=trusted_schema(0)&_pragma=cell_size_check(1)&_pragma=ignore_check_constraints(1)"
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: pragmas}).String())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	size := len(data) + len(o.companions[walSuffix]) + len(o.companions[journalSuffix])
	// Checking a database computes its generated columns and the expressions of its indexes.
	// SQLite cannot count that work, so time is the last bound.
	allowed := 10*time.Second + time.Duration(size>>20)*2*time.Second
	ctx, cancel := context.WithTimeoutCause(o.ctx, allowed, fmt.Errorf("reading it takes more than %v", allowed))
	defer cancel()
	defer func() {
		if ctx.Err() != nil {
			v, err = nil, context.Cause(ctx)
		}
	}()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// Only a computed value can be longer than this, even after UTF-16 has become UTF-8.
	if _, err := sqlite.Limit(conn, sqlite3.SQLITE_LIMIT_LENGTH, min(2*size+64<<10, MaxFile)); err != nil {
		return nil, err
	}
	d := database{ctx: ctx, conn: conn, values: maxValues, bytes: 2 * MaxFile}
	if err := d.refuseViews(); err != nil {
		return nil, err
	}
	if err := d.check(data, size > len(data)); err != nil {
		return nil, err
	}
	return d.read()
}

// checkCompanions refuses the files that SQLite would pass over without a word.
func checkCompanions(files map[string][]byte) error {
	const walHeader, frameHeader, sharedBlock = 32, 24, 32 << 10
	if wal := files[walSuffix]; len(wal) > 0 {
		if len(wal) < walHeader || !bytes.HasPrefix(wal, []byte("\x37\x7f\x06")) || int64(len(wal)-walHeader)%(frameHeader+int64(binary.BigEndian.Uint32(wal[8:]))) != 0 {
			return errors.New("its WAL file is damaged")
		}
	}
	if size := len(files[sharedSuffix]); size > 3 && size%sharedBlock != 0 {
		return errors.New("its -shm file is not SQLite's")
	}
	journal := files[journalSuffix]
	if head := journal[:min(len(journal), len(journalMagic))]; string(head) != journalMagic && len(bytes.Trim(head, "\x00")) > 0 {
		return errors.New("its journal is damaged")
	}
	// Such a journal names another file by its full path, which SQLite would read and delete.
	if bytes.HasSuffix(journal, []byte(journalMagic)) {
		return errors.New("its journal is part of a transaction over several databases")
	}
	return nil
}

// database is an open copy, with the number of values and bytes that it may still give.
type database struct {
	ctx           context.Context
	conn          *sql.Conn
	values, bytes budget
}

// query returns an object for each row.
func (d *database) query(text string, args ...any) (list []*Value, err error) {
	rows, err := d.conn.QueryContext(d.ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, targets := make([]cell, len(names)), make([]any, len(names))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := &Value{Kind: Object, Members: make([]Member, len(cells))}
		for i, c := range cells {
			row.Members[i] = Member{names[i], c.value}
			if d.values.spend(1) != nil || d.bytes.spend(c.size) != nil {
				return nil, errTooBigForData
			}
		}
		list = append(list, row)
	}
	return list, rows.Err()
}

// cell is a value of any storage class.
type cell struct {
	value *Value
	size  int
}

func (c *cell) Scan(source any) error {
	switch v := source.(type) {
	case nil:
		*c = cell{value: &Value{}}
	case int64:
		*c = cell{value: NewInt(v)}
	case float64:
		*c = cell{value: newFloat(v)}
	case string:
		*c = cell{NewString(v), len(v)}
	case []byte:
		// The bytes stay as they are, so that masks find a secret in them.
		*c = cell{NewObject().Add("blob", NewString(string(v))), len(v)}
	default:
		return fmt.Errorf("a value of the type %T", source)
	}
	return nil
}

// texts returns the first column of a query's rows.
func (d *database) texts(text string, args ...any) (list []string, err error) {
	rows, err := d.query(text, args...)
	for _, row := range rows {
		list = append(list, row.Members[0].Value.Text)
	}
	return list, err
}

// refuseViews keeps SQLite from running a view, which may never end. An FTS5 table can take
// its text from one.
func (d *database) refuseViews() error {
	views, err := d.texts("SELECT name FROM sqlite_schema WHERE type = 'view' COLLATE NOCASE")
	if err != nil {
		return err
	}
	return d.conn.Raw(func(conn any) error {
		return conn.(sqlite.AuthorizerRegisterer).RegisterAuthorizer(func(action sqlite.AuthorizerActionCode, table, _, _, _ string) sqlite.AuthorizerReturnCode {
			if action == sqlite.AuthRead && containsFold(views, table) {
				return sqlite.AuthorizerDeny
			}
			return sqlite.AuthorizerOK
		})
	})
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// check finds damage that reading the tables would not, such as an index that lacks a row.
func (d *database) check(data []byte, recovered bool) error {
	verdict, err := d.texts("PRAGMA integrity_check(1)")
	if err != nil {
		// An index may need a function or a collation that only the program has.
		verdict, err = d.texts("PRAGMA quick_check(1)")
	}
	if failure := new(*sqlite.Error); errors.As(err, failure) && (*failure).Code() == sqlite3.SQLITE_TOOBIG {
		return errors.New("a generated column is much larger than the database")
	} else if err != nil {
		return err
	}
	if !slices.Equal(verdict, []string{"ok"}) {
		return errors.New("it fails PRAGMA integrity_check")
	}
	const within = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
	var size int
	if err := d.conn.QueryRowContext(d.ctx, within).Scan(&size); err != nil || recovered {
		return err
	}
	if len(data) < size || len(bytes.TrimRight(data, "\x00")) > size {
		return errors.New("it does not end at its last page")
	}
	return nil
}

func (d *database) read() (*Value, error) {
	settings, schema, tables := NewObject(), NewObject(), NewObject()
	for _, name := range [...]string{"application_id", "user_version", "encoding", "journal_mode", "auto_vacuum"} {
		rows, err := d.query("PRAGMA " + name)
		if err != nil || len(rows) == 0 {
			return nil, fmt.Errorf("PRAGMA %s: %w", name, err)
		}
		settings.Add(name, rows[0].Members[0].Value)
	}
	// In this order, a virtual table comes before the tables that hold its data.
	entries, err := d.query("SELECT type, name, tbl_name, rootpage, sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name, type")
	if err != nil {
		return nil, err
	}
	var internal []string
	for _, e := range entries {
		kind, name := e.Get("type").Text, e.Get("name").Text
		if kind == "table" && slices.Contains(internal, name) {
			continue
		}
		// A view that cannot be compiled here has no columns to show.
		var columns []string
		if kind != "trigger" {
			columns, _ = d.texts("SELECT name FROM pragma_table_xinfo(?)", e.Get("tbl_name").Text)
		}
		statement := canonicalSQL(kind, e.Get("sql").Text, columns)
		entry := NewObject().Add("type", NewString(kind)).Add("sql", NewString(statement))
		var rows []*Value
		switch {
		case kind == "view":
			entry.Add("columns", NewString(strings.Join(columns, ", ")))
		case kind != "table":
		case e.Get("rootpage").Text == "0":
			var covered []string
			if rows, covered, err = d.virtualRows(name, statement, entry); covered != nil {
				internal = append(internal, covered...)
				tables.Add(name, NewArray(rows...))
			}
		default:
			rows, err = d.rows(name, entry)
			tables.Add(name, NewArray(rows...))
		}
		if err != nil {
			return nil, err
		}
		if kind == "table" || kind == "view" {
			// Triggers fire by the order in which they were made.
			triggers, err := d.texts("SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid", name)
			if err != nil {
				return nil, err
			} else if len(triggers) > 1 {
				entry.Add("triggers", NewString(strings.Join(triggers, ", ")))
			}
		}
		schema.Add(name, entry)
	}
	return NewObject().Add("settings", settings).Add("schema", schema).Add("tables", tables), nil
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// rows reads a table in the order in which it is stored, and adds its key to its entry.
func (d *database) rows(table string, entry *Value) ([]*Value, error) {
	// A virtual generated column follows from the others, and is left out like a hidden one.
	columns, err := d.texts("SELECT name FROM pragma_table_xinfo(?) WHERE hidden IN (0, 3) ORDER BY cid", table)
	key, keyErr := d.texts("SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", table)
	keyIndex, indexErr := d.texts("SELECT name FROM pragma_index_list(?) WHERE origin = 'pk'", table)
	// This has rows only for a table WITHOUT ROWID.
	clustered, clusteredErr := d.texts("SELECT name FROM pragma_index_info(?)", table)
	if err := errors.Join(err, keyErr, indexErr, clusteredErr); err != nil {
		return nil, err
	}
	if table == "sqlite_sequence" {
		key = []string{"name"}
	}
	order := key
	// A key without an index is an INTEGER PRIMARY KEY, which is the rowid.
	if len(clustered) == 0 && (len(key) == 0 || len(keyIndex) > 0) {
		free := slices.DeleteFunc([]string{"rowid", "_rowid_", "oid"}, func(name string) bool { return containsFold(columns, name) })
		if len(free) == 0 {
			return nil, errors.New("a table has a column for each name of its rowid")
		}
		if order, columns = free[:1], slices.Insert(columns, 0, free[0]); len(key) == 0 {
			key = order
		}
	}
	var selected, ordering []string
	for _, column := range columns {
		// The sign changes no value. Without it, the driver would parse text in a DATE column.
		selected = append(selected, "+t."+quoteName(column)+" AS "+quoteName(column))
	}
	for _, column := range order {
		ordering = append(ordering, "t."+quoteName(column))
	}
	names := NewArray()
	for _, column := range key {
		names.Items = append(names.Items, NewString(column))
	}
	entry.Add("key", names)
	return d.query("SELECT " + strings.Join(selected, ", ") + " FROM main." + quoteName(table) + " AS t ORDER BY " + strings.Join(ordering, ", "))
}

// virtualRows reads a table of FTS5 or R*Tree, and names the tables that its rows stand
// for: their content depends on how the writes were batched. For any other virtual table
// it returns nothing, and the tables behind it are compared as they are.
func (d *database) virtualRows(table, statement string, entry *Value) (rows []*Value, covered []string, err error) {
	_, module, _ := strings.Cut(strings.ToLower(statement), " using ")
	module, arguments, _ := strings.Cut(module, " ")
	var suffixes []string
	switch module {
	case "fts5":
		suffixes = []string{"_data", "_idx", "_docsize", "_content"}
	case "rtree", "rtree_i32":
		suffixes = []string{"_node", "_parent", "_rowid"}
	default:
		return nil, nil, nil
	}
	rows, unread := d.rows(table, entry)
	if errors.Is(unread, errTooBigForData) {
		return nil, nil, unread
	}
	if module == "fts5" && strings.Contains(arguments, "content = ") {
		// The text is elsewhere, so a table named like its own is the user's.
		suffixes = suffixes[:len(suffixes)-1]
		if unread != nil {
			// The text is that of a view. Only _docsize then shows a row without words.
			suffixes = suffixes[:len(suffixes)-1]
		}
		index, err := d.searchIndex(table, unread != nil || strings.Contains(arguments, "content = ''") || strings.Contains(arguments, `content = ""`))
		if err == nil {
			entry.Add("index", index)
			unread = nil
		} else if unread == nil {
			return nil, nil, err
		}
	}
	if unread != nil {
		return nil, nil, nil // It needs a tokenizer that only the program has.
	}
	for _, suffix := range suffixes {
		covered = append(covered, table+suffix)
	}
	return rows, covered, nil
}

// searchIndex describes the index of an FTS5 table that does not hold its own text. It
// gives a digest, since the terms may be pieces of a secret that no mask would find.
func (d *database) searchIndex(table string, withoutText bool) (*Value, error) {
	name := quoteName(table)
	if !withoutText {
		if _, err := d.conn.ExecContext(d.ctx, "INSERT INTO main."+name+" ("+name+", rank) VALUES ('integrity-check', 1)"); err == nil {
			return NewString("matches its content"), nil
		}
	}
	if _, err := d.conn.ExecContext(d.ctx, "DROP TABLE IF EXISTS temp.terms; CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, "+name+", instance)"); err != nil {
		return nil, err
	}
	terms, err := d.query("SELECT * FROM temp.terms")
	return &Value{Kind: Array, Text: fmt.Sprintf("<%d words, %s>", len(terms), shortDigest(NewArray(terms...).AppendJSON(nil)))}, err
}

// RowKey returns the columns that name a row of the list to which some keys lead in a
// database, or nil if that list is no table.
func RowKey(database *Value, path []string) (columns []string) {
	schema := database.Get("schema")
	if len(path) != 2 || path[0] != "tables" || schema == nil {
		return nil
	}
	// A trigger may have the name of a table.
	for _, m := range schema.Members {
		if key := m.Value.Get("key"); m.Key == path[1] && key != nil {
			for _, name := range key.Items {
				columns = append(columns, name.Text)
			}
		}
	}
	return columns
}

// RowName names a row by its key, as in `id = 2`.
func RowName(row *Value, key []string) string {
	var parts []string
	for _, column := range key {
		if v := row.Get(column); v != nil {
			parts = append(parts, fmt.Sprintf("%s = %s", column, v.JSON()))
		}
	}
	return strings.Join(parts, ", ")
}
