package cases

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

// imported returns the notes and the text of the suite that a file gives.
func imported(t *testing.T, path string, options ImportOptions) (notes, text string) {
	t.Helper()
	s, list, err := Import(path, options)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(list, "\n"), string(must(s.Export("out.yaml", s.Cases, nil)))
}

func mustHold(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestImportReadsPlaywrightBodies(t *testing.T) {
	extract(t, "")
	const entry = `{"request": {"method": "POST", "url": "http://a.test/%s", "postData": {"mimeType": %q, "text": "", "_file": %q}},
		"response": {"status": 200, "content": {"mimeType": "application/json", "_file": "reply.json"}}}`
	files := map[string]string{
		"a.json": `{"title": "milk"}`, "b.dat": "\xff\x00", "reply.json": `{"token": "CRED12345"}`,
		"har.har": `{"log": {"entries": [` + strings.Join([]string{
			fmt.Sprintf(entry, "json", "application/json", "a.json"),
			fmt.Sprintf(entry, "binary/CRED12345", "application/octet-stream", "b.dat"),
			fmt.Sprintf(entry, "gone", "text/plain", "gone.txt"),
			fmt.Sprintf(entry, "outside", "text/plain", "../private.txt"),
		}, ",") + `]}}`,
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(0, os.Mkdir("har", 0o755))
	for name, content := range files {
		write(t, "har/"+name, content)
		must(must(archive.Create(name)).Write([]byte(content)))
	}
	must(0, archive.Close())
	write(t, "har.zip", packed.String())
	write(t, "private.txt", "CRED of this machine")
	for _, path := range []string{"har/har.har", "har.zip"} {
		notes, text := imported(t, path, ImportOptions{})
		mustHold(t, text, "title: milk", "base64: /wA=", "/binary/${{ env.TOKEN }}")
		mustHold(t, notes, "which the recording lacks: entry 3, entry 4")
		check(t, path+" has a credential", strings.Contains(text, "CRED"), false)
	}
}

func TestImportPassesOverOddEntries(t *testing.T) {
	extract(t, "")
	write(t, "a.har", `{"log": {"entries": [
		{"request": {"method": "GET", "url": "http://a.test/bad", "headers": {}}},
		{"request": {"method": "GET", "url": "http://a.test/hsts"},
			"response": {"status": 307, "headers": [{"name": "Non-Authoritative-Reason", "value": "HSTS"}]}},
		{"request": {"method": "POST", "url": "http://a.test/upload", "postData": {"mimeType": "multipart/form-data; boundary=x",
			"text": "--x\r\nContent-Disposition: form-data; name=\"f\"; filename=\"src/a.txt\"\r\n\r\nhello\r\n--x--\r\n"}}}]}}`)
	notes, text := imported(t, "a.har", ImportOptions{})
	mustHold(t, notes, "request.headers has a type that HAR does not allow: entry 1", "by itself: entry 2")
	mustHold(t, text, "filename: src/a.txt")
	check(t, "cases", strings.Count(text, "id: "), 1)
}
