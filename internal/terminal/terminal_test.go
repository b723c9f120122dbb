package terminal

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line may override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// drawn returns a terminal after some output, in which \n stands for a new line and ^ for ESC.
func drawn(t *testing.T, output string, secrets ...Secret) *Terminal {
	term := New(secrets)
	t.Cleanup(term.Close)
	term.Draw([]byte(expand(output)))
	return term
}

func expand(output string) string {
	return strings.NewReplacer("\n", "\r\n", "^", "\x1b").Replace(output)
}

func TestScreen(t *testing.T) {
	full := strings.Repeat("x", Columns)
	for _, row := range []struct{ reason, output, want string }{
		{"styles are in words", "^[1;31;44ma^[m ^[7mb^[27m^[38;5;200mc^[38;2;1;2;3md", "⟦bold red on blue⟧a⟦/⟧ ⟦reverse⟧b⟦colour 200⟧c⟦#010203⟧d⟦/⟧"},
		{"a colour has one name", "^[38;5;1ma^[31mb^[38;5;9mc^[91md", "⟦red⟧ab⟦bright red⟧cd⟦/⟧"},
		{"bold does not show on a blank", "^[1ma^[m ^[1mb  ^[m", "⟦bold⟧a b⟦/⟧"},
		{"reverse does", "^[7ma^[m ^[7mb  ^[m", "⟦reverse⟧a⟦/⟧ ⟦reverse⟧b  ⟦/⟧"},
		{"a link counts", "^]8;id=1;http://a/b;c^\\x^]8;;^\\", "⟦link http://a/b%3Bc⟧x⟦/⟧"},
		{"text cannot pass for a style", "⟦bold⟧a", "⟦⟦bold⟧a"},
		{"a wrapped line is one line", full + "y\nz", full + "y\nz"},
		{"a full line is not joined with the next", full + "\ny", full + "\ny"},
		{"a blank at the wrap stays", full[1:] + " y", full[1:] + " y"},
		{"a row that was filled with blanks is a line", "a" + strings.Repeat(" ", Columns-1) + "b", "a\nb"},
		{"a wide character wraps whole", full[1:] + "漢字", full[1:] + "漢字"},
		{"a wide character ends a row", full[2:] + "漢字", full[2:] + "漢字"},
		{"a full screen has rows", "^[?1049h" + full + "y", full + "\ny"},
		{"erasing at the margin keeps the last character", full + "^[Ky", full + "y"},
		{"without wrapping the last column is overwritten", "^[?7l" + full + "y", full[1:] + "y"},
		{"a mark joins its letter across a style", "e^[m\u0301x", "e\u0301x"},
		{"the cursor is restored by CSI u", "^[sab^[uc", "cb"},
		{"insert mode", "ac\b^[4hb", "abc"},
		{"next line", "a^Eb", "a\nb"},
		{"line drawing after a shift", "^)0\x0eq\x0fq", "─q"},
		{"a repeat of any character", "─^[2b", "───"},
		{"a count of 0 is 1", "ab^[0Dc", "ac"},
		{"erasing above keeps the rest of the row", "a\nbcd^[2D^[1J", "\n  d"},
		{"clearing the scrollback keeps the screen", "a^[3J", "a"},
		{"a region beyond the screen", "^[1;99r^[24Ha\n^[H^[2Jb", "b"},
		{"the old alternate screen", "a^[?47hb^[?47l", "a"},
		{"a title may hold any character", "^]0;✓ done\aa", "a"},
		{"a bad byte takes nothing with it", "\xe9ab\x9bc", "\uFFFDab\uFFFDc"},
	} {
		got, _, _ := strings.Cut(drawn(t, row.output).Screen(), "\n⟦cursor")
		if got != row.want {
			t.Errorf("%s:\n got %q\nwant %q", row.reason, got, row.want)
		}
	}
}

func TestCursor(t *testing.T) {
	for output, want := range map[string]string{
		"":                       "⟦cursor in row 1, column 1⟧",
		"ab\b":                   "⟦cursor in row 1, column 2⟧",
		"\nab":                   "⟦cursor in row 2, at the end of its text⟧",
		"ab  ":                   "⟦cursor in row 1, 2 past the end of its text⟧",
		"^7^[?25l^8":             "⟦cursor hidden⟧",
		"^[?1049h^[?25l^[?1049l": "⟦cursor hidden⟧",
	} {
		if got := drawn(t, output).Screen(); !strings.HasSuffix(got, want+"\n") {
			t.Errorf("after %q: got %q, want %s", output, got, want)
		}
	}
}

// session gives the outputs in turn. Between two of them stands the name of an input and its echo.
func session(t *testing.T, parts ...string) *Terminal {
	term := drawn(t, parts[0])
	for i := 1; i < len(parts); i += 2 {
		name, echo, _ := strings.Cut(parts[i], "=")
		term.Input(name, echo)
		term.Draw([]byte(expand(parts[i+1])))
	}
	return term
}

func TestTranscript(t *testing.T) {
	many := strings.Repeat("line\n", 11_000)
	for _, row := range []struct {
		reason string
		parts  []string
		want   string
	}{
		{"a prompt reads as the session did", []string{"Name: ", "typing=ada", "ada", "Enter=\n", "\nHi\n"}, "Name: ada\nHi\n"},
		{"a password", []string{"Key: ", "typing=abc", "", "Enter=\n", "\nok"}, "Key:\nok"},
		{"a prompt that comes after its answer", []string{"", "Enter=\n", "Key: \nok"}, "⟦after Enter: from row 1⟧\nKey:\nok"},
		{"nothing is lost to scrolling", []string{many}, many},
		{"nor to clearing the scrollback", []string{strings.Repeat("a\n", 25) + "^[3J"}, strings.Repeat("a\n", 25)},
		{
			"a menu shows each state", []string{"Pick\n>a\n b\n", "Down=", "^[2A a\n>b\n"},
			"Pick\n>a\n b\n⟦cursor in row 4, column 1⟧\n⟦after Down: from row 2⟧\n a\n>b\n",
		},
		{
			"a full screen, and what was printed before it", []string{"hi\n^[?1049hmenu", "q=q", "^[?1049lbye\n"},
			"hi\n⟦cursor in row 2, column 1⟧\n⟦full screen⟧\nmenu\n⟦cursor in row 1, at the end of its text⟧\n⟦after q: from row 2⟧\nbye\n",
		},
		{"what is not on the screen", []string{"^]2;a;b\a", "Tab=\t", "\a^]52;c;aGk=\a^[5 q"}, "⟦title a;b⟧\n⟦after Tab: bell⟧\n⟦after Tab: copied to the clipboard: hi⟧\n⟦after Tab: cursor shape bar⟧\n"},
		{"bytes that look alike", []string{"\xe9\n"}, "\uFFFD\n⟦the byte 0xe9, which is not text⟧\n"},
		{"what the shell inherits", []string{"a\n^[?1000h^[31m"}, "a\n⟦left the terminal with mouse reports on, the style red⟧\n"},
		{"a cursor that stays hidden", []string{"a\n^[?25l"}, "a\n⟦cursor hidden⟧\n"},
	} {
		if diff := cmp.Diff(row.want, session(t, row.parts...).Transcript(nil)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", row.reason, diff)
		}
	}
}

func TestOtherEscapesGiveTheSameTranscript(t *testing.T) {
	want := session(t, "Pick\n^[7ma^[m\nb\n", "Down=", "^[2Aa\n^[7mb^[m\n").Transcript(nil)
	for _, parts := range [][]string{
		{"^[H^[2JPick\n^[0;7ma^[27m\nb\n", "Down=", "^[H^[2J^[3JPick\na\n^[7mb^[0m\n"},
		{"^[3;1Hb^[2;1H^[7ma^[m^[HPick^[4H", "Down=", "^7^[2Ha^[K^[3H^[7mb^[m^8"},
	} {
		if diff := cmp.Diff(want, session(t, parts...).Transcript(nil)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", parts, diff)
		}
	}
}

func TestErasedText(t *testing.T) {
	term := drawn(t, "kept\nbrief\r^[Kslow")
	for range lastingGlances {
		term.Glance()
	}
	term.Draw([]byte("\r\x1b[Kdone"))
	term.Transcript(nil)
	want := Drawing{Escapes: []string{"ESC[K", "^J", "^M"}, Erased: []string{"brief", "slow"}, Lasting: []string{"slow"}}
	if diff := cmp.Diff(want, term.Drawing()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestQueriesAreAnsweredInOrder(t *testing.T) {
	got := string(drawn(t, "ab^[6n^[5n^]11;?\a^[18t^[c").Replies())
	if want := "\x1b[1;3R\x1b[0n\x1b]11;rgb:0000/0000/0000\a\x1b[8;24;80t\x1b[?62;1;6;22c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSecretsStayWholeOrAreReplaced(t *testing.T) {
	const value = "s3cr3t-0123456789-abcdefghij"
	pad := strings.Repeat("x", Columns-3)
	for _, row := range []struct{ reason, output, want string }{
		{"wrapped", pad + value, pad + value},
		{"with a style inside", "s3cr^[1m3t-01^[m23456789-abcdefghij!", value + "⟦bold⟧⟦/⟧!"},
		{"wrapped on a full screen", "^[?1049h" + pad + value, pad + "⟦characters 1 to 3 of the secret KEY⟧\n⟦characters 4 to 28 of the secret KEY⟧"},
		{"wrapped in a box", "│ s3cr3t-012 │\n│ 3456789-abcdefgh │\n│ ij │", "│ ⟦characters 1 to 10 of the secret KEY⟧ │\n│ ⟦characters 11 to 26 of the secret KEY⟧ │\n│ ⟦characters 27 to 28 of the secret KEY⟧ │"},
		{"cut off", "key s3cr3t-0123>", "key ⟦characters 1 to 11 of the secret KEY⟧>"},
		{"cut off in a pane", "s3cr3t-01… │ other", "⟦characters 1 to 9 of the secret KEY⟧… │ other"},
		{"scrolled sideways", "<789-abcdefghij ok", "<⟦characters 15 to 28 of the secret KEY⟧ ok"},
		{"a short likeness is ordinary text", "is s3\nij", "is s3\nij"},
	} {
		got, _, _ := strings.Cut(drawn(t, row.output, Secret{"KEY", value}).Screen(), "\n⟦cursor")
		if got != row.want {
			t.Errorf("%s:\n got %q\nwant %q", row.reason, got, row.want)
		}
	}
}

func TestKeys(t *testing.T) {
	for name, want := range map[string][2]string{
		"Down": {"\x1b[B", "\x1bOB"}, "home": {"\x1b[H", "\x1bOH"}, "F1": {"\x1bOP"}, "PgDn": {"\x1b[6~"},
		"Ctrl-C": {"\x03"}, "ctrl+Space": {"\x00"}, "Alt-f": {"\x1bf"}, "Alt--": {"\x1b-"}, "Ctrl-Alt-h": {"\x1b\b"},
		"Ctrl-Left": {"\x1b[1;5D"}, "Shift-Delete": {"\x1b[3;2~"}, "Shift-Tab": {"\x1b[Z"}, "Shift-g": {"G"}, "é": {"é"}, "-": {"-"},
	} {
		if want[1] == "" {
			want[1] = want[0]
		}
		key, err := ParseKey(name)
		if got := [2]string{key.Bytes(false), key.Bytes(true)}; err != nil || got != want {
			t.Errorf("%s sends %q (%v), want %q", name, got, err, want)
		}
	}
	for name, want := range map[string]string{"Dwon": `did you mean "Down"?`, "Cmd-C": "modifiers", "Ctrl-Enter": "no code", "Ctrl-1": "no code", "": "one character"} {
		if _, err := ParseKey(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
}

func TestUnreadMatchesOnce(t *testing.T) {
	var u Unread
	u.Add([]byte("\x1b[1mNa\x1b["))
	u.Add([]byte("0mme: \r\nName: "))
	prompt := regexp.MustCompile("Name: ").FindIndex
	if got := [...]bool{u.Match(prompt), u.Match(prompt), u.Match(prompt)}; got != [...]bool{true, true, false} {
		t.Errorf("got %v", got)
	}
}

func TestFindStyles(t *testing.T) {
	text := "⟦bold red⟧a⟦/⟧ ⟦⟦red⟧ ⟦#0a0b0c on blue⟧⟦bell⟧⟦cursor hidden⟧"
	var got []string
	for _, at := range FindStyles(text) {
		got = append(got, text[at[0]:at[1]])
	}
	if diff := cmp.Diff([]string{"⟦bold red⟧", "⟦/⟧", "⟦#0a0b0c on blue⟧"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnyOutputDrawsTheSameHoweverItIsCut(t *testing.T) {
	number := rapid.SampledFrom([]string{"", "0", "1", "2", "3", "4", "6", "7", "24", "69", "80", "1049", "99999", "99999999999999999999"})
	csi := rapid.Custom(func(r *rapid.T) string {
		return "\x1b[" + rapid.SampledFrom([]string{"", "", "?", ">"}).Draw(r, "prefix") + strings.Join(rapid.SliceOfN(number, 0, 3).Draw(r, "numbers"), ";") +
			rapid.StringMatching("[ !$]?[@A-Z`a-u]").Draw(r, "final")
	})
	piece := rapid.OneOf(csi, rapid.StringMatching(`\x1b[ -~]`), rapid.StringMatching(`[\x00-\x1f]`), rapid.SampledFrom([]string{"ab", "漢", "\u0301", "\xe9", "\r\n", strings.Repeat("x", 79)}))
	rapid.Check(t, func(r *rapid.T) {
		turns := rapid.SliceOfN(rapid.SliceOfN(piece, 0, 30), 1, 4).Draw(r, "turns")
		transcript := func(cut bool) string {
			term := New([]Secret{{"KEY", "xxxxxxxxab"}})
			defer term.Close()
			for _, turn := range turns {
				output := []byte(strings.Join(turn, ""))
				for ; cut && len(output) > 0; output = output[1:] {
					term.Draw(output[:1])
					term.Visible()
				}
				term.Draw(output)
				term.Input("key", "")
			}
			if term.Err() != nil {
				r.Fatal(term.Err())
			}
			return term.Screen() + term.Transcript(nil)
		}
		if diff := cmp.Diff(transcript(false), transcript(true)); diff != "" {
			r.Fatal(diff)
		}
	})
}
