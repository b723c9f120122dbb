package codec

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var sqlTokens = sync.OnceValue(func() *regexp.Regexp {
	const comments = `--.*|/\*(?s:.)*?(?:\*/|$)`
	const quoted = `[xX]?'(?:[^']|'')*'|"(?:[^"]|"")*"|\[[^\]]*\]|` + "`(?:[^`]|``)*`"
	const numbers = `(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*`
	return regexp.MustCompile(comments + `|` + quoted + `|` + numbers + `|[\w$[:^ascii:]]+|->>?|\|\||[<>!=]=|<[<>]|>>|\S`)
})

// sqlWords are the keywords of a schema, and the usual names of types.
var sqlWords = sync.OnceValue(func() []string {
	return strings.Fields(`ABORT ACTION AFTER ALL ALWAYS AND AS ASC AUTOINCREMENT BEFORE BEGIN BETWEEN BY CASCADE CASE CAST
		CHECK COLLATE CONFLICT CONSTRAINT CREATE CROSS CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP DEFAULT DEFERRABLE DEFERRED
		DELETE DESC DISTINCT DO EACH ELSE END ESCAPE EXCEPT EXISTS FAIL FALSE FOR FOREIGN FROM FULL GENERATED GLOB GROUP HAVING
		IGNORE IMMEDIATE IN INDEX INITIALLY INNER INSERT INSTEAD INTERSECT INTO IS ISNULL JOIN KEY LEFT LIKE LIMIT MATCH NATURAL NO
		NOT NOTHING NOTNULL NULL OF OFFSET ON OR ORDER OUTER OVER PARTITION PRIMARY RAISE RECURSIVE REFERENCES REPLACE RESTRICT
		RIGHT ROLLBACK ROW ROWID SELECT SET STORED STRICT TABLE THEN TRIGGER TRUE UNION UNIQUE UPDATE USING VALUES VIEW VIRTUAL
		WHEN WHERE WITH WITHOUT NEW OLD NOCASE BINARY RTRIM
		ANY BIGINT BLOB BOOL BOOLEAN CHAR DATE DATETIME DECIMAL DOUBLE FLOAT INT INTEGER NUMERIC REAL SMALLINT TEXT TIMESTAMP VARCHAR`)
})

// canonicalSQL writes a statement without comments, with one space between tokens, with
// keywords in upper case and without needless quotes around names. columns are those of the
// view, or of the table that the statement makes or indexes.
func canonicalSQL(kind, statement string, columns []string) string {
	// Without quotes, these words mean something else than a name.
	values := []string{"NULL", "TRUE", "FALSE", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"}
	// Keywords that are common as names, and that stand where no name can.
	names := []string{"ACTION", "DATE", "KEY", "TEXT", "TIMESTAMP"}
	var out strings.Builder
	previous, forModule := "(", false
	tokens := slices.DeleteFunc(sqlTokens().FindAllString(statement, -1), func(token string) bool {
		return strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
	})
	mayBeValue := valuePlaces(kind, tokens)
	for i, token := range tokens {
		if strings.ContainsAny(token[:1], "\"`[") && len(token) > 2 && !forModule {
			name := token[1 : len(token)-1]
			upper := strings.ToUpper(name)
			isKeyword := slices.Contains(sqlWords(), upper)
			// SQLite takes a word in double quotes as a string if no column has that name.
			mayBeString := token[0] == '"' && mayBeValue[i]
			if kind == "view" {
				// If it is a string, the view without the quotes does not compile, and so has other columns.
				mayBeString = mayBeString && (len(columns) == 0 || isKeyword)
			} else {
				mayBeString = mayBeString && !containsFold(columns, name)
			}
			if isPlainName(name) && !mayBeString && (!isKeyword || slices.Contains(names, upper)) {
				token = name
			} else if isPlainName(name) && token[0] != '"' {
				token = "`" + name + "`" // Only in double quotes can it also be a string.
			}
		}
		// A word after DEFAULT is a string, and a module reads its arguments in its own way.
		if upper := strings.ToUpper(token); isPlainName(token) && slices.Contains(sqlWords(), upper) && !forModule && (previous != "DEFAULT" || slices.Contains(values, upper)) {
			token = upper
		}
		if previous != "(" && previous != "." && token != ")" && token != "," && token != "." && token != ";" {
			out.WriteByte(' ')
		}
		out.WriteString(token)
		forModule = forModule || token == "USING" && strings.HasPrefix(out.String(), "CREATE VIRTUAL ")
		previous = token
	}
	return out.String()
}

// valuePlaces says for each token of a statement whether a value could stand in its place.
// In doubt it could.
func valuePlaces(kind string, tokens []string) []bool {
	is := func(i int, words ...string) bool { return i >= 0 && i < len(tokens) && containsFold(words, tokens[i]) }
	places := make([]bool, len(tokens))
	// Expressions last while the parentheses are at least as deep as from.
	const nowhere = math.MaxInt
	depth, from, inColumnList := 0, nowhere, false
	for i, token := range tokens {
		switch {
		case token == "(":
			if depth++; kind == "index" || is(i-1, "CHECK", "AS", "DEFAULT") {
				from = min(from, depth)
			}
			inColumnList = is(i-2, "INTO")
		case token == ")":
			if depth, inColumnList = depth-1, false; depth < from {
				from = nowhere
			}
		case kind != "table" && is(i, "AS", "WHERE", "WHEN", "BEGIN"):
			from = 0
		}
		isName := inColumnList || is(i+1, ".") || is(i-1, ".", "AS", "INTO", "JOIN", "SET", "UPDATE") || is(i-1, "FROM") && !is(i-2, "DISTINCT")
		places[i] = depth >= from && !isName
	}
	return places
}
