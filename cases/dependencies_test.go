package cases

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDependencies(t *testing.T) {
	t.Setenv("REGION", "eu")
	t.Setenv("TOKEN", "abcdefgh")
	t.Setenv("TOOLS", os.TempDir()+"/..")
	for _, row := range []struct{ reason, keys, want string }{
		{"a variable and a folder", `args: ["${{ env.REGION }}", "--in=${{ suite }}/data"]`, "file data, variable REGION"},
		{"a variable in a path", `env: {A: "${{ suite }}/data/${{ env.REGION }}"}`, "file data/eu, variable REGION"},
		{"a secret may change, and a machine's paths", "pass_env: [REGION, PATH, TOOLS], stdin: '${{ env.TOKEN }}'", "variable REGION"},
		{"a name with a space", `shell: 'cat "${{ suite }}/my notes" | wc -l'`, "file my notes"},
		{"a glob, and a name that the script chooses", `setup: 'cp "${{ suite }}"/data/e* ${{ suite }}/lib/$name .'`, "file data/e*, file lib/*"},
		{"a script that changes folder", "shell: 'cd ${{ suite }} && cat data/eu'", "file data/eu"},
		{"a missing file may appear", "args: ['${{ suite }}/later']", "file later"},
		{"what a handler imports and opens", "stub: {routes: [{match: /, handler: python3 lib/serve.py}]}", "file data/eu, file lib/helper.py, file lib/serve.py"},
		{"the whole suite is not an input", "args: ['${{ suite }}']", ""},
		{"the candidate is meant to change", "env: {PYTHONPATH: '${{ suite }}/port'}", ""},
		{"rules apply after a reference is read", "normalize: [{filter: python3 lib/serve.py}]", ""},
	} {
		var digests [2]map[string]string
		for i := range digests {
			t.Chdir(t.TempDir())
			for name, text := range map[string]string{
				"data/eu": "1", "my notes": "2", "lib/helper.py": "", "port/main.py": "", "unrelated": "",
				"lib/serve.py":  "import helper\n# unrelated\nopen('data/eu')",
				"lockstep.yaml": "oracle: cat\ncandidate: python3 port/main.py\nsecrets: [TOKEN]\ncases: [{id: a, " + row.keys + "}]",
			} {
				if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
					t.Fatal(err)
				}
				write(t, name, text)
			}
			s := mustLoad(t, ".")
			names := s.Dependencies(s.Cases[0])
			check(t, row.reason, strings.Join(names, ", "), row.want)
			digests[i] = s.DependencyDigests(names, time.Time{})
		}
		check(t, row.reason+", in another folder", digests[0], digests[1])
	}
}
