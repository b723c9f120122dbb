package report

import (
	"html"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var ownAnnotation = regexp.MustCompile(`^::(error|warning|notice) (file=[^:,]*,line=\d+,)?title=[^:,]*::`)

// danger returns the first line of text that a terminal or a runner would obey.
func danger(text string) string {
	for line := range strings.SplitSeq(text, "\n") {
		control := func(r rune) bool { return r != '\t' && unicode.IsControl(r) || r == '\u202e' }
		if !utf8.ValidString(line) || strings.ContainsFunc(line, control) || strings.HasPrefix(strings.TrimSpace(line), "::") ||
			strings.Contains(line, "##[") || strings.Contains(line, "##vso[") {
			return line
		}
	}
	return ""
}

func TestHostileTextCommandsNothing(t *testing.T) {
	for name, write := range renderers {
		for line := range strings.SplitSeq(render(t, write, attacked()), "\n") {
			if name == "github" && line != "" {
				if !ownAnnotation.MatchString(line) {
					t.Errorf("github: not an annotation: %q", line)
				}
				line = line[2:]
			}
			if danger(line) != "" {
				t.Errorf("%s: %q", name, line)
			}
		}
	}
}

func TestSafeHoldsForAnyText(t *testing.T) {
	piece := rapid.OneOf(rapid.SampledFrom([]string{":", "#", "[", " ", "\n", "\r", "\t", "\x1b", "\xc2", "\x9b", "vso"}), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		text := Safe(strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), ""))
		if line := danger(text); line != "" {
			t.Fatalf("unsafe: %q", line)
		}
		if again := Safe(text); again != text {
			t.Fatalf("a second pass made %q of %q", again, text)
		}
	})
	if text := "a.yaml:1: naïve 日本\n  1 |\tstd::vector\n"; Safe(text) != text {
		t.Errorf("harmless text became %q", Safe(text))
	}
}

func TestPrintedCommandsStillNameTheirCase(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	for _, r := range attacked().Cases {
		if strings.Contains(r.ID, "\x00") || !utf8.ValidString(r.ID) {
			continue // No argument can hold the one, and no suite the other.
		}
		printed := pastable(r.Rerun)
		shell := exec.Command("bash", "-c", `lockstep() { printf %s "$3"; }; `+printed)
		shell.Dir = t.TempDir()
		if got, err := shell.Output(); err != nil || string(got) != r.ID || Safe(printed) != printed {
			t.Errorf("%s gave %q (%v), want %q", printed, got, err, r.ID)
		}
	}
}

func TestMarkdownKeepsHostileTextInCode(t *testing.T) {
	for _, text := range hostile {
		got, want := inline(text), escapeCI(visible(text))
		inner, isElement := strings.CutPrefix(got, "<code>")
		switch ticks := got[:len(got)-len(strings.TrimLeft(got, "`"))]; {
		case isElement:
			inner = strings.TrimSuffix(inner, "</code>")
			if strings.ContainsAny(inner, "|<`[\\") || html.UnescapeString(inner) != want {
				t.Errorf("%q became %s", text, got)
			}
		case ticks == "" && !strings.ContainsAny(got, "<>&[]|`*_#@\\"):
		case ticks == "" || strings.Contains(want, ticks) || strings.TrimSpace(got[len(ticks):len(got)-len(ticks)]) != want:
			t.Errorf("%q became %s", text, got)
		}
	}
	if got, want := fenced("a\n````\nb\n"), "`````text\na\n````\nb\n`````"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
