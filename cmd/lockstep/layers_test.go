package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the folders from the top down. A folder includes those inside it.
// It imports only from itself and from the rows below, not from its own row.
var layers = [][]string{
	{"cmd/lockstep", "cmd/locksteptest"},
	{"cmd/internal"},
	{"baseline", "selftest"},
	{"runner"},
	{"cases"},
	{"stub", "normalize"},
	{"internal"},
}

// outsideLayers are the other top-level folders. The examples are programs under
// test, so they import nothing of lockstep. make writes bin and dist.
var outsideLayers = []string{"docs", "examples", "bin", "dist"}

// layerOf returns the entry of layers that holds a package, and its row.
func layerOf(pkg string) (folder string, row int) {
	for row, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(pkg+"/", folder+"/") {
				return folder, row
			}
		}
	}
	return "", -1
}

func mayImport(pkg, imported string) bool {
	from, fromRow := layerOf(pkg)
	to, toRow := layerOf(imported)
	return from != "" && (from == to || fromRow < toRow)
}

// TestLayers parses the files itself, so that it sees those of every platform and
// so that "go test" knows to run it again when one changes.
func TestLayers(t *testing.T) {
	const module = "github.com/lockstep/lockstep/"
	repo := os.DirFS("../..")
	imports := 0
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		top, _, _ := strings.Cut(name, "/")
		folder, _ := layerOf(name)
		isSource := strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go")
		if folder == "" && name != "cmd" && !slices.Contains(outsideLayers, top) && (entry.IsDir() || isSource) {
			t.Errorf("%s is in no layer: move it into one of %v", name, layers)
			if entry.IsDir() {
				return fs.SkipDir
			}
		}
		if !isSource {
			return nil
		}
		text, err := fs.ReadFile(repo, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if imported, ok := strings.CutPrefix(full, module); ok {
				imports++
				if !mayImport(path.Dir(name), imported) {
					t.Errorf("%s imports %s, which is not in a layer below it", name, imported)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if imports == 0 {
		t.Fatalf("no file imports from %s: has the module another name?", module)
	}
}

func TestLayersRule(t *testing.T) {
	for _, row := range []struct {
		reason, pkg, imported string
		allowed               bool
	}{
		{"downward", "runner", "cases", true},
		{"within a folder", "internal/differ", "internal/observe", true},
		{"a nested internal has the layer of its parent", "runner/internal/sandbox", "cases", true},
		{"upward", "internal/expect", "normalize", false},
		{"upward from a nested folder", "cmd/internal/project", "cmd/locksteptest", false},
		{"within a row", "stub", "normalize", false},
		{"an example is independent", "examples/notes/port", "stub", false},
		{"the product needs no example", "cmd/lockstep", "examples/notes/port", false},
	} {
		if got := mayImport(row.pkg, row.imported); got != row.allowed {
			t.Errorf("%s: mayImport(%q, %q) = %t", row.reason, row.pkg, row.imported, got)
		}
	}
}
