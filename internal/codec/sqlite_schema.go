package codec

import (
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
// keywords in upper case and without needless quotes around names.
func canonicalSQL(statement string) string {
	// Without quotes, these words mean something else than a name.
	values := []string{"NULL", "TRUE", "FALSE", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"}
	// Keywords that are common as names, and that stand where no name can.
	names := []string{"ACTION", "DATE", "KEY", "TEXT", "TIMESTAMP"}
	var out strings.Builder
	previous, forModule := "(", false
	for _, token := range sqlTokens().FindAllString(statement, -1) {
		if strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*") {
			continue
		}
		if strings.ContainsAny(token[:1], "\"`[") && len(token) > 2 && !forModule {
			name := token[1 : len(token)-1]
			if upper := strings.ToUpper(name); isPlainName(name) && (!slices.Contains(sqlWords(), upper) || slices.Contains(names, upper)) {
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
