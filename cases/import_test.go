package cases

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Every credential in the recordings starts with CRED.
func TestImport(t *testing.T) {
	t.Chdir("testdata/import")
	for name, options := range map[string]ImportOptions{"session.har": {Hosts: []string{"API.*:443"}}, "commands.txt": {}} {
		s, notes, err := Import(name, options)
		if err != nil {
			t.Fatal(err)
		}
		got := "# " + strings.Join(notes, "\n# ") + "\n" + string(must(s.Export("out.yaml", s.Cases, nil)))
		if strings.Contains(got, "CRED") {
			t.Errorf("%s: a credential was written:\n%s", name, got)
		}
		if *update {
			write(t, name+".yaml", got)
		}
		check(t, name, got, string(must(os.ReadFile(name+".yaml"))))
		check(t, name+" loads", ids(mustLoad(t, name+".yaml").Cases), ids(s.Cases))
	}
}

func TestImportRefusals(t *testing.T) {
	extract(t, "")
	const entry = `{"log": {"entries": [{"request": {"method": "GET", "url": "http://a.test/"}}]}}`
	for _, row := range []struct {
		name, text, host, want string
	}{
		{"a.har", `{"log": {"entries": [{"request": {"url": "CRED`, "", "a.har:1:46: the HAR file is not valid JSON"},
		{"a.har", `{"cases": []}`, "", "not a HAR file"},
		{"a.har", `{"log": {"entries": [{"request": {"headers": 1}}]}}`, "", "request.headers has a type"},
		{"a.har", `{"log": {"entries": []}}`, "", "nothing to import"},
		{"a", entry, "b.test", `did you mean "a.test"?`},
		{"a.txt", "# nothing\n", "", "nothing to import"},
		{"a.md", "    ls 'CRED\n", "", "not valid shell: line 1"},
		{"a.log", `127.0.0.1 - - [01/Jan/2024:10:00:00 +0000] "GET /?key=CRED HTTP/1.1" 200`, "", "not a file of commands"},
		{"a.log", "Jan 1 10:00:00 host cron: CRED\n", "", "no installed program"},
		{"a.txt", "name,size\nsort,1\n", "", "not a file of commands"},
		{"a.txt", "Buy milk\nCall CRED\nthen rest\n", "", "no installed program"},
		{"a.yml", "script: |\n  ls\n  ls -l\n", "", "its name ends in .yml"},
		{"a", "#!/usr/bin/python3\nimport os\n", "", "names no shell"},
		{"a", "\x7fELF\x02\x01\x00\x00\x00\xff\nls\n", "", "not UTF-8"},
		{"a.txt", "ls\n", "a.test", "--host is for a HAR file"},
	} {
		write(t, row.name, row.text)
		_, _, err := Import(row.name, ImportOptions{Hosts: strings.Fields(row.host)})
		if err == nil || !strings.Contains(err.Error(), row.want) || strings.Contains(err.Error(), "CRED") {
			t.Errorf("%q: got %v, want %q", row.text, err, row.want)
		}
	}
}

func TestImportRecoversTheBytesOfABody(t *testing.T) {
	extract(t, "")
	packed := must(rpcwire.Compress("gzip", []byte("password=CRED12345")))
	var spelled []rune
	for _, b := range packed {
		spelled = append(spelled, rune(b))
	}
	for _, row := range []struct {
		reason, text, encoding string
		length                 int
		want, note             string
	}{
		{"a character for each byte", "\x00ÿ\u0080", "", 3, "\x00\xff\x80", ""},
		{"the same characters, sent as UTF-8", "\x00ÿ\u0080", "", 5, "\x00ÿ\u0080", ""},
		{"bytes that the writer lost", "\x00\ufffd", "", 2, "\x00\ufffd", "binary bytes"},
		{"a replacement character that was sent", "\x00\ufffd", "", 4, "\x00\ufffd", ""},
		{"left compressed, around a credential", string(spelled), "gzip", len(packed), "password=${{ env.PASSWORD }}", "PASSWORD"},
		{"compressed, and its bytes lost", "\x1f\ufffd\x08", "gzip", 3, "\x1f\ufffd\x08", "binary bytes"},
		{"binary, and decompressed by the writer", "\x00\u0080ÿ", "gzip", 23, "\x00\x80\xff", ""},
		{"decompressed by the writer", "é", "gzip", 1, "é", ""},
	} {
		write(t, "a.har", fmt.Sprintf(`{"log": {"entries": [{"request": {"method": "PUT", "url": "http://a.test/",
			"headers": [{"name": "Content-Length", "value": "%d"}, {"name": "Content-Encoding", "value": %q}],
			"postData": {"text": %s}}}]}}`, row.length, row.encoding, must(json.Marshal(row.text))))
		s, notes, err := Import("a.har", ImportOptions{})
		if err != nil {
			t.Fatalf("%s: %v", row.reason, err)
		}
		body := s.Cases[0].Steps[0].Request.Body
		check(t, row.reason, body.Text+string(body.Bytes), row.want)
		if said := strings.Join(notes, "\n"); !strings.Contains(said, row.note) || row.note == "" && said != "" {
			t.Errorf("%s: the notes are %q, want %q", row.reason, said, row.note)
		}
	}
}

func TestImportFindsCredentialsInLatin1(t *testing.T) {
	extract(t, "")
	for mediaType, text := range map[string]string{
		"application/json":                  `{"user":"José","credentials":{"value":"CRED12345"}}`,
		"application/x-www-form-urlencoded": "user=José&user%5Bpassword%5D=CRED12345",
	} {
		write(t, "a.har", fmt.Sprintf(`{"log": {"entries": [{"request": {"method": "PUT", "url": "http://a.test/",
			"headers": [{"name": "Content-Length", "value": "%d"}], "postData": {"mimeType": %q, "text": %q}}}]}}`, len(text)-1, mediaType, text))
		s, _, err := Import("a.har", ImportOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got := string(must(s.Export("out.yaml", s.Cases, nil))); !strings.Contains(got, "José") || !strings.Contains(got, "${{ env.") || strings.Contains(got, "CRED12345") {
			t.Errorf("%s:\n%s", mediaType, got)
		}
	}
}

func TestImportReadsHistoriesAndTranscripts(t *testing.T) {
	extract(t, "")
	for _, text := range []string{"  501  jq -n 1\n", ": 1700000000:0;jq -n 1\n", "$ jq -n 1\njq: it's output\n", "\ufeffjq -n 1\r\n\r\n", "jq -n \\ \n 1 \n"} {
		write(t, "lines", text)
		s, notes, err := Import("lines", ImportOptions{})
		if err != nil || len(s.Cases) != 1 {
			t.Fatalf("%q: %v", text, err)
		}
		check(t, "a note on the lines taken for output", len(notes) == 1, text[0] == '$')
		check(t, text, s.Cases[0].Steps[0].Args, []string{"-n", "1"})
	}
}

// FuzzImportHAR checks that whatever is imported can be loaded.
func FuzzImportHAR(f *testing.F) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/import/session.har")))) {
		f.Add(`{"log": {"entries": [` + strings.TrimRight(line, ",\n") + "]}}")
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		in, out := filepath.Join(dir, "in.har"), filepath.Join(dir, "out.yaml")
		write(t, in, text)
		s, _, err := Import(in, ImportOptions{})
		if err != nil {
			return
		}
		check(t, "ids", ids(export(t, s, out, s.Cases).Cases), ids(s.Cases))
	})
}
