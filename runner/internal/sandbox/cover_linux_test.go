package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// install writes scripts, and links for texts that start with "-> ". $DIR is the folder.
func install(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, text := range files {
		path, text := filepath.Join(dir, name), strings.ReplaceAll(text, "$DIR", dir)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o755))
		}
	}
	return dir
}

const standInText = "#!/bin/sh\necho stand-in ${0##*/} \"$@\"\n"

func TestConfinedCover(t *testing.T) {
	dir := install(t, map[string]string{
		"stand-in":      standInText,
		"opt/bin/tool":  "#!/bin/sh\necho real ${0##*/} $(cat \"$(dirname \"$(readlink -f \"$0\")\")/../data\")\n",
		"opt/data":      "data",
		"bin/tool":      "-> $DIR/opt/bin/tool",
		"bin/nickname":  "-> tool",
		"folder":        "-> $DIR/bin",
		"bin/multicall": "#!/bin/sh\necho real ${0##*/}\n",
		"bin/get":       "-> multicall",
		"bin/list":      "-> multicall",
	})
	b := confinedBox(t, newRoot(t))
	tool, get, list, nickname := dir+"/folder/tool", dir+"/bin/get", dir+"/bin/list", dir+"/bin/nickname"
	standIns := map[string]string{tool: dir + "/stand-in", get: dir + "/stand-in"}
	originals, err := b.Cover(standIns, nickname, list)
	must(t, err)
	want := func(reason string, spec Spec, want string) {
		t.Helper()
		if got := succeed(t, b, spec); got != want {
			t.Errorf("%s: got %q, want %q", reason, got, want)
		}
	}
	want("the installed path", script(b, tool+" a"), "stand-in tool a")
	want("its target, of the same name", script(b, dir+"/opt/bin/tool"), "stand-in tool")
	want("a link to it", script(b, nickname), "stand-in nickname")
	want("one name of a multi-call program", script(b, get), "stand-in get")
	want("another name", script(b, list), "real list")
	want("the original finds its data", script(b, originals[tool]), "real tool data")
	want("the original keeps its name", script(b, originals[get]), "real get")
	want("the side's own program", Spec{Path: originals[nickname]}, "real nickname data")
	want("scripts see no cover", unconfined(script(b, tool)), "real tool data")
	want("scripts can use an original", unconfined(script(b, originals[nickname])), "real nickname data")
	if originals[list] != list {
		t.Errorf("a program that is not covered moved to %s", originals[list])
	}
	for _, path := range []string{tool, originals[tool]} {
		if !fails(t, b, script(b, "echo >>"+path)) {
			t.Errorf("%s is writable", path)
		}
	}

	if _, err := b.Run(t.Context(), script(b, "kill -KILL $PPID; sleep 600")); err == nil {
		t.Error("a killed supervisor is no error")
	}
	want("a new supervisor", script(b, tool), "stand-in tool")
	_, err = b.Cover(map[string]string{list: dir + "/stand-in"})
	must(t, err)
	want("other covers", script(b, get+"; "+list), "real get\nstand-in list")
	must(t, b.Reset())
	want("after Reset", script(b, tool+"; "+list), "real tool data\nreal list")

	_, err = b.Cover(standIns)
	must(t, errors.Join(err, os.Remove(get), b.Reset()))
	want("after a covered file was removed", script(b, tool), "real tool data")

	b = newBox(t)
	originals, err = b.Cover(map[string]string{tool: dir + "/stand-in"})
	must(t, err)
	want("an unconfined box", script(b, tool+"; echo "+originals[tool]), "real tool data\n"+tool)
}

func TestConfinedCoverOfABinary(t *testing.T) {
	b := confinedBox(t, newRoot(t))
	cat, err := exec.LookPath("cat")
	must(t, err)
	originals, err := b.Cover(map[string]string{cat: install(t, map[string]string{"stand-in": standInText}) + "/stand-in"})
	must(t, err)
	if got := sh(t, b, cat+" a; echo b | "+originals[cat]+"; "+originals[cat]+" /proc/self/comm"); got != "stand-in cat a\nb\ncat" {
		t.Errorf("got %q", got)
	}
}

func TestConfinedCoverRefusals(t *testing.T) {
	dir := install(t, map[string]string{"stand-in": "#!$DIR/catcher\n", "catcher": "", "lang": "", "side": "#!$DIR/lang -x\n", "loop": "-> loop"})
	b := confinedBox(t, newRoot(t))
	shell, err := filepath.EvalSymlinks("/bin/sh")
	must(t, err)
	for installed, reason := range map[string]string{
		"/bin/sh": "needs that shell", shell: "needs that shell", self(t): "the program that catches them", dir + "/lang": "#! line of " + dir + "/side",
		dir + "/catcher": "the program that catches them", dir + "/loop": "too many levels", dir + "/absent": "no such file", dir: "not a file", "sh": "not absolute",
	} {
		_, err := b.Cover(map[string]string{installed: dir + "/stand-in"}, dir+"/side")
		if err == nil || !strings.Contains(err.Error(), reason) || !strings.Contains(err.Error(), filepath.Base(installed)+": ") {
			t.Errorf("%s: got %v", installed, err)
		}
	}
	sh(t, b, "true")
}
