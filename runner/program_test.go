package runner

import "testing"

func TestSaysMissing(t *testing.T) {
	for _, row := range []struct {
		reason, script, complaint string
		want                      bool
	}{
		{"python makes the path absolute", "old/a.py", "python3: can't open file '/my work/old/a.py': [Errno 2] No such file or directory\n", true},
		{"node", "a.js", "node:internal/modules/cjs/loader:1215\n  throw err;\n\nError: Cannot find module '/my work/a.js'\n", true},
		{"ruby", "a.rb", "ruby: No such file or directory -- a.rb (LoadError)\n", true},
		{"a space in the name", "a b.rb", "ruby: No such file or directory -- a b.rb (LoadError)\n", true},
		{"a space in the folder", "my dir/a.sh", "sh: 0: cannot open my dir/a.sh: No such file\n", true},
		{"an apostrophe", "bob's/a.py", "python3: can't open file \"/my work/bob's/a.py\": [Errno 2] No such file or directory\n", true},
		{"a folder to run", "gone/", "python3: can't open file '/my work/gone/': [Errno 2] No such file or directory\n", true},
		{"python keeps the dot", "./a.py", "python3: can't open file '/my work/./a.py': [Errno 2] No such file or directory\n", true},
		{"perl", "a.pl", "Can't open perl script \"a.pl\": No such file or directory\n", true},
		{"php", "a.php", "Could not open input file: a.php\n", true},
		{"lua", "a.lua", "lua5.4: cannot open a.lua: No such file or directory\n", true},
		{"tcl", "a.tcl", "couldn't read file \"a.tcl\": no such file or directory\n", true},
		{"java", "a.jar", "Error: Unable to access jarfile a.jar\n", true},
		{"dash", "./a.sh", "sh: 0: cannot open ./a.sh: No such file\n", true},
		{"bash", "a.sh", "bash: a.sh: No such file or directory\n", true},
		{"gawk has its own quotes", "a.awk", "awk: fatal: cannot open source file `a.awk' for reading: No such file or directory\n", true},
		{"mawk", "a.awk", "mawk: cannot open a.awk (No such file or directory)\n", true},
		{"gojq", "a.jq", "gojq: open a.jq: no such file or directory\n", true},
		{"the script ran, and misses its input", "a.py", "a.py: cannot open in.txt: No such file or directory\n", false},
		{"another file's name ends alike", "a.py", "cannot open data.py: No such file or directory\n", false},
		{"another file's name begins alike", "a.py", "cannot open a.py.conf: No such file or directory\n", false},
		{"a module is named in its own usage", "pkg.cli", "usage: python -m pkg.cli FILE\npkg.cli: cannot open FILE\n", false},
	} {
		if got := saysMissing(row.complaint, row.script, "/my work"); got != row.want {
			t.Errorf("%s: saysMissing(%q, %q) = %t", row.reason, row.complaint, row.script, got)
		}
	}
}
