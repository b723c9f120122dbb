package normalize

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// tarOf gives each regular file its owner's name as content.
func tarOf(headers ...tar.Header) *Observation {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		h.Size = int64(len(h.Uname))
		must(0, w.WriteHeader(&h))
		must(w.Write([]byte(h.Uname)))
	}
	must(0, w.Close())
	return wrote("out", out.String())
}

func zipOf(h zip.FileHeader, mode fs.FileMode, comment string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	h.SetMode(mode)
	must(must(w.CreateHeader(&h)).Write([]byte("x")))
	must(0, w.SetComment(comment))
	must(0, w.Close())
	return out.String()
}

func TestArchivesKeepWhatAReaderSees(t *testing.T) {
	file := func(name, content string) tar.Header { return tar.Header{Name: name, Uname: content} }
	link := func(name, target string) tar.Header {
		return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
	}
	pax := func(key, value string) *Observation {
		return tarOf(tar.Header{Name: "f", PAXRecords: map[string]string{key: value}})
	}
	device := func(kind byte, minor int64) *Observation {
		return tarOf(tar.Header{Typeflag: kind, Name: "d", Devminor: minor})
	}
	symlink := tar.Header{Typeflag: tar.TypeSymlink, Name: "d", Linkname: "elsewhere"}
	plain := zipOf(zip.FileHeader{Name: "name"}, 0o755, "")
	rules := presets("archives")
	against := func(reason, other string) verdictCase {
		return verdictCase{reason, rules, printed(plain), printed(other), false}
	}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"links in another order", rules, tarOf(file("a", "x"), link("b", "a"), link("c", "b")), tarOf(file("./c", "x"), link("./a", "./c"), link("./b", "./c")), true},
		{"a link and a copy", rules, tarOf(file("a", "x"), link("b", "a")), tarOf(file("a", "x"), file("b", "x")), false},
		{"a link before its target", rules, tarOf(file("a", "x"), link("b", "a")), tarOf(link("b", "a"), file("a", "x")), false},
		{"a link to a replaced file", rules, tarOf(file("a", "x"), link("b", "a"), file("a", "y")), tarOf(file("a", "x"), file("a", "y"), link("b", "a")), false},
		{"a file that is unpacked through a link", rules, tarOf(file("d/f", "x"), symlink), tarOf(symlink, file("d/f", "x")), false},
		{"the type of an EPUB, compressed", rules, printed(zipOf(zip.FileHeader{Name: "mimetype"}, 0, "")), printed(zipOf(zip.FileHeader{Name: "mimetype", Method: zip.Deflate}, 0, "")), false},
		{"a name with two dots", rules, tarOf(file("b", "x")), tarOf(file("a/../b", "x")), false},
		{"an extended attribute", rules, pax("SCHILY.xattr.user.a", "1"), pax("SCHILY.xattr.user.a", "2"), false},
		{"an access control list", rules, pax("SCHILY.acl.access", "user:1:r--"), tarOf(file("f", "")), false},
		{"an inode number is packing", rules, pax("SCHILY.ino", "1"), pax("SCHILY.ino", "2"), true},
		{"attributes are ignored with their member", append(presets("archives"), Rule{IgnoreFiles: []string{"out!/f"}}), pax("SCHILY.xattr.a", "1"), tarOf(file("f", "")), true},
		{"another device", rules, device(tar.TypeChar, 3), device(tar.TypeChar, 5), false},
		{"another kind of device", rules, device(tar.TypeChar, 3), device(tar.TypeBlock, 3), false},
		{"another method", rules, printed(plain), printed(zipOf(zip.FileHeader{Name: "name", Method: zip.Deflate}, 0o755, "")), true},
		against("text after a zip", plain+"error\n"),
		against("two zips in one file", plain+plain),
		against("another name in the entry's header", strings.Replace(plain, "name", "nome", 1)),
		against("another method in the entry's header", plain[:8]+"\x08"+plain[9:]),
		against("setuid", zipOf(zip.FileHeader{Name: "name"}, 0o755|fs.ModeSetuid, "")),
		against("a comment", zipOf(zip.FileHeader{Name: "name"}, 0o755, "v2")),
		{"a name that is not marked as UTF-8", rules, printed(zipOf(zip.FileHeader{Name: "é"}, 0, "")), printed(zipOf(zip.FileHeader{Name: "é", NonUTF8: true}, 0, "")), false},
	})
}

func TestArchivesOfRealToolsAreNotDamaged(t *testing.T) {
	const python = `python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, "w", 8) as z:
    for n in "ab":
        with z.open(n, "w", force_zip64=True) as f: f.write(b"x")'`
	for _, script := range []string{
		"tar cf - a b d", "tar czf out a b d && cat out", "zip -qr - a b d | cat", "zip -qry out.zip a b d && cat out.zip",
		"python3 -m zipfile -c out a b d && cat out", python, "git init -q && git add a b && git archive --format=zip $(git write-tree)",
	} {
		t.Run(script[:12], func(t *testing.T) {
			if _, err := exec.LookPath(strings.Fields(script)[0]); err != nil {
				t.Skip(err)
			}
			command := exec.Command("sh", "-c", "mkdir d && ln a b && "+script)
			command.Dir = t.TempDir()
			must(0, os.WriteFile(filepath.Join(command.Dir, "a"), []byte("text"), 0o644))
			o := wrote("out", string(must(command.Output())))
			if out := apply(t, noSecrets, presets("archives"), o, o); len(out.Oracle.Files) < 3 {
				t.Errorf("it was not opened: %v", out.Oracle.Files)
			}
		})
	}
}
