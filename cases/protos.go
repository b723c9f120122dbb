package cases

import (
	"cmp"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/remedy"
)

// protoFiles reads a list of paths or patterns of protobuf schemas, and of folders to import from.
func (r *fileReader) protoFiles(n *node) []string {
	var paths []string
	for _, item := range items(n) {
		paths = append(paths, r.glob(item, doublestar.WithFilesOnly())...)
	}
	if paths == nil {
		return nil
	}
	schema, err := codec.LoadSchema(paths)
	if err != nil {
		cause, next := remedy.Split(err)
		fail(n.Errorf("%s", cause).Hint("%s", cmp.Or(next, "correct that file, or name a descriptor set from protoc or buf")))
	}
	for _, path := range schema.Files() {
		r.addSource(path)
	}
	return paths
}

// protos writes that list. In a digest, a folder counts as the files that are imported from
// it: it may be large, or hold the frozen reference itself.
func (e *encoder) protos(paths []string) *Value {
	if e.forDigest && slices.ContainsFunc(paths, func(path string) bool { return !isRegular(path) }) {
		paths = must(codec.LoadSchema(paths)).Files()
	}
	return e.files(paths)
}
