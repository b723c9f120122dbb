package placeholder

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/codec"
)

// hostile would run a command, split or glob if a shell ever parsed it.
const hostile = "a  b'\"; echo pwned $(echo x) `echo y` * \\n ${{ n }}\nEND"

func vars(name string) (*codec.Value, bool) {
	value, ok := map[string]*codec.Value{
		"v":    codec.NewString(hostile),
		"word": codec.NewString("a/b"),
		"n":    {Kind: codec.Number, Text: "41"},
		"list": {Kind: codec.Array, Items: []*codec.Value{codec.NewString("x y"), {Kind: codec.Number, Text: "1.10"}}},
		"none": {Kind: codec.Array},
	}[name]
	return value, ok
}

func TestText(t *testing.T) {
	for _, row := range []struct{ reason, in, want string }{
		{"spaces are optional", "${{n}}-${{  n  }}", "41-41"},
		{"a value is not expanded again", "${{ v }}", hostile},
		{"the escape", "$${{ n }} $$${{ n }}", "${{ n }} $${{ n }}"},
		{"a list in text is JSON", "=${{ list }}", `=["x y",1.10]`},
	} {
		if got, err := Text(row.in, vars); err != nil || got != row.want {
			t.Errorf("%s: got %q, %v; want %q", row.reason, got, err, row.want)
		}
		if got, err := Text(Literal(row.in), nil); err != nil || got != row.in {
			t.Errorf("%s: Literal expands to %q, %v", row.reason, got, err)
		}
	}
	var missing *MissingError
	if _, err := Text("${{ nope }}", vars); !errors.As(err, &missing) || missing.Name != "nope" {
		t.Errorf("an unknown name gave %v", err)
	}
	for _, malformed := range []string{"${{ n", "${{}}", "${{ a ${{ n }}"} {
		if Check(malformed) == nil {
			t.Errorf("%q was accepted", malformed)
		}
	}
	if got, _ := Escaped("/a b/${{ word }}", vars, url.PathEscape); got != "/a b/a%2Fb" {
		t.Errorf("only the value is escaped: got %q", got)
	}
}

func TestArgsSpliceWholeLists(t *testing.T) {
	got, err := Args([]string{"${{ list }}", "${{ none }}", "-${{ n }}", ""}, vars)
	if diff := cmp.Diff([]string{"x y", "1.10", "-41", ""}, got); err != nil || diff != "" {
		t.Errorf("%v %s", err, diff)
	}
}

func TestJSONKeepsTypes(t *testing.T) {
	in := &codec.Value{Kind: codec.Object, Members: []codec.Member{
		{Key: "k${{ n }}", Value: codec.NewString("${{ n }}")},
		{Key: "text", Value: codec.NewString("${{ n }} ")},
	}}
	got, err := JSON(in, vars)
	if want := `{"k41":41,"text":"41 "}`; err != nil || got.Plain() != want {
		t.Errorf("got %s, %v; want %s", got.Plain(), err, want)
	}
}

func TestScriptKeepsValuesAsData(t *testing.T) {
	rows := []struct{ reason, script, want string }{
		{"bare", `printf '[%s]' ${{ v }}`, "[V]"},
		{"inside a word", `x=1; printf '[%s]' $x${{ v }}b`, "[1Vb]"},
		{"double quotes", `printf '[%s]' "a ${{ v }} b"`, "[a V b]"},
		{"single quotes", `printf '[%s]' '$a ${{ v }} $b'`, "[$a V $b]"},
		{"quotes start afresh in a substitution", `printf '[%s]' "$(printf '<%s>' ${{ v }})"`, "[<V>]"},
		{"backquotes", "printf '[%s]' \"`printf '<%s>' ${{ v }}`\"", "[<V>]"},
		{"a default", `printf '[%s]' ${unset:-${{ v }}} "${unset:-${{ v }}}"`, "[V][V]"},
		{"here-document", "x=1; cat <<END\n'${{ v }}' $x\nEND\n", "'V' 1\n"},
		{"quoted here-document", "cat <<'END'\n$x `a` \\${{ v }} \\\nEND\necho \"$((1+1))\"", "$x `a` \\V \\\n2\n"},
		{"indented here-document", "cat <<-\"END\"\n\t$x ${{ n }}\n\tEND\n", "$x 41\n"},
		{"an apostrophe in a comment opens nothing", "# it's ${{ nope }}\nprintf '[%s]' ${{ v }}", "[V]"},
		{"a backslash before it stays one", `printf '[%s]' "\${{ v }}" \${{ v }}`, `[\V][\V]`},
		{"arithmetic", `echo $(( ${{ n }} + 1 ))`, "42\n"},
		{"a case pattern is literal", `case abc in ${{ v }}) echo yes;; *) echo no;; esac`, "no\n"},
		{"lists become words", `printf '[%s]' ${{ list }} ${{ none }}`, "[x y][1.10]"},
		{"the escape", `echo '$${{ v }}'`, "${{ v }}\n"},
	}
	for _, shell := range []string{"sh", "bash"} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(shell + " is not installed")
			}
			for _, row := range rows {
				text, env, err := Script(row.script, vars)
				if err != nil {
					t.Errorf("%s: %v", row.reason, err)
					continue
				}
				cmd := exec.Command(shell, "-c", text)
				cmd.Env = append(env, "PATH="+os.Getenv("PATH"))
				got, err := cmd.CombinedOutput()
				if want := strings.ReplaceAll(row.want, "V", hostile); err != nil || string(got) != want {
					t.Errorf("%s: %s\ngot %q, %v\nwant %q", row.reason, text, got, err, want)
				}
			}
		})
	}
}

func TestScriptRefusals(t *testing.T) {
	for _, row := range []struct{ reason, script, want string }{
		{"arithmetic evaluates text", "echo $(( ${{ v }} ))", "not a whole number"},
		{"another language has no variables", "#!/usr/bin/env python3\nprint('${{ v }}')", "not a plain word"},
		{"the quoting is unknown", "echo '${{ v }}", "valid shell"},
		{"never replaced by nothing", "rm -r /${{ id }}", "has no value"},
	} {
		if _, _, err := Script(row.script, vars); err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: got %v, want %q", row.reason, err, row.want)
		}
	}
}

func TestPartialStopsAtAMissingName(t *testing.T) {
	text, env, missing, err := Partial("echo ${{ n }}\necho gone/${{ id }}", vars)
	if err != nil || !cmp.Equal(missing, []string{"id"}) {
		t.Fatalf("missing %v, %v", missing, err)
	}
	cmd := exec.Command("sh", "-ec", text)
	cmd.Env = env
	if got, err := cmd.Output(); err == nil || string(got) != "41\n" {
		t.Errorf("got %q, %v; want the first line only, and a failure", got, err)
	}
}
