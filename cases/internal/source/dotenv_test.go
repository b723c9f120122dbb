package source

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestDotenv(t *testing.T) {
	const refused = "refused at line 2"
	for line, want := range map[string]string{
		`V=plain text `:            "plain text",
		`export V = x`:             "x",
		`V: x`:                     "x",
		`V=`:                       "",
		`V= # fill this in`:        "",
		`V=x # one # two`:          "x",
		`V=#fff`:                   "#fff",
		`V=a#b=c`:                  "a#b=c",
		`V=it's`:                   "it's",
		`V=C:\temp\new`:            `C:\temp\new`,
		`V="say \"hi\""`:           `say "hi"`,
		`V="a # b" # c`:            "a # b",
		`V="a\nb\\n\\"`:            "a\nb\\n\\",
		`V="\d+"`:                  `\d+`,
		"V=\"two\nlines\"\nW=1":    "two\nlines",
		`V='$2b$10$N9qo\n"'`:       `$2b$10$N9qo\n"`,
		`V='C:\'`:                  `C:\`,
		`V=${A}/$A`:                "1/1",
		`V="\$A costs 5$"`:         "$A costs 5$",
		`V=pa$$word`:               "pa$$word",
		`V=$2b$10$N9qo`:            refused,
		`V=$HOME/x`:                refused,
		`V=${A:-x}`:                refused,
		`V="C:\temp"`:              refused,
		`V="open`:                  refused,
		`V="a"b`:                   refused,
		`V='it\'s'`:                refused,
		"V\nW=1":                   refused,
		`two words=secret-in-here`: refused,
	} {
		file, err := Decode(".env", []byte("\ufeffA=1\r\n"+strings.ReplaceAll(line, "\n", "\r\n")))
		if err != nil {
			t.Fatal(err)
		}
		variables, err := file.Dotenv()
		got, set := variables["V"]
		if fault, ok := errors.AsType[*Error](err); ok && fault.Source == "" {
			got, set = fmt.Sprint("refused at line ", fault.Line), true
		}
		if !set || got != want {
			t.Errorf("%s: got %q (%v), want %q", line, got, err, want)
		}
	}
}
