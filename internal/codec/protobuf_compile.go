package codec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lockstep/lockstep/internal/remedy"
)

// A compilation is that of one .proto file with its imports. Compiled together, a file that
// is both listed and imported under another name would clash with itself.
type compilation struct {
	// path is the file, and name what an import would call it.
	path, name string
	// folders are searched in order.
	folders []string

	mu sync.Mutex
	// read has the path of each file that was found, by its name.
	read map[string]string
}

// newCompilation searches the import paths, then the folders of the listed files and those above them.
// All paths are absolute.
func newCompilation(path string, importPaths, listed []string) *compilation {
	c := &compilation{path: path, name: filepath.Base(path), folders: slices.Clone(importPaths), read: map[string]string{}}
	for _, folder := range slices.Backward(importPaths) {
		if name, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(name) {
			c.name = name
		}
	}
	for _, file := range append([]string{path}, listed...) {
		for dir, last := filepath.Dir(file), ""; dir != last; dir, last = filepath.Dir(dir), dir {
			if !slices.Contains(c.folders, dir) {
				c.folders = append(c.folders, dir)
			}
		}
	}
	return c
}

func (c *compilation) locate(name string) string {
	if name == c.name {
		return c.path
	}
	for _, folder := range c.folders {
		if info, err := os.Stat(filepath.Join(folder, name)); err == nil && !info.IsDir() {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

type missingImport string

func (m missingImport) Error() string { return fmt.Sprintf("the import %q was not found", string(m)) }

// FindFileByPath implements protocompile.Resolver.
func (c *compilation) FindFileByPath(name string) (protocompile.SearchResult, error) {
	path := c.locate(name)
	if path == "" {
		file, err := builtInFile(name)
		// WithStandardImports has a fuller form of the well-known types.
		if errors.Is(err, fs.ErrNotExist) || strings.HasPrefix(name, "google/protobuf/") {
			return protocompile.SearchResult{}, missingImport(name)
		}
		return protocompile.SearchResult{Proto: file}, err
	}
	source, err := os.Open(path)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read[name] = path
	return protocompile.SearchResult{Source: source}, nil
}

func (c *compilation) compile() (protoreflect.FileDescriptor, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(c)}
	files, err := compiler.Compile(context.Background(), c.name)
	if err == nil {
		return files[0], nil
	}
	positioned, ok := errors.AsType[reporter.ErrorWithPos](err)
	if !ok {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	at, cause := positioned.GetPosition(), positioned.Unwrap()
	if missing, ok := errors.AsType[missingImport](cause); ok {
		cause = remedy.Add(fmt.Errorf("%w in %s", missing, strings.Join(c.folders, ", ")), "list the folder that has it under protos")
	} else if strings.Contains(cause.Error(), "edition") {
		cause = remedy.Add(cause, "list a descriptor set instead (buf build -o api.binpb)")
	}
	return nil, fmt.Errorf("%s:%d:%d: %w", cmp.Or(c.locate(at.Filename), at.Filename), at.Line, at.Col, cause)
}
