package codec

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lockstep/lockstep/internal/remedy"
)

// Schema holds the services and messages of some protobuf files. A nil Schema
// knows none.
type Schema struct {
	methods map[string]*Method
	types   *protoregistry.Types
	files   []string
}

// Method is one RPC of a Schema.
type Method struct {
	// Name is as in "notes.v1.Notes/Get".
	Name                       string
	Input, Output              *MessageType
	ClientStream, ServerStream bool
}

// schemas maps the names, sizes and times of files to a func() (*Schema, error).
var schemas sync.Map

// LoadSchema reads .proto files and descriptor sets, once for each list of
// them. Imports are looked for in the folders among paths, beside each file, in
// the folders above, and last among the built-in files. With no paths it returns nil.
func LoadSchema(paths []string) (*Schema, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var key []byte
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("reading protos: %w", err)
		}
		key = fmt.Appendf(key, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
	}
	load, _ := schemas.LoadOrStore(string(key), sync.OnceValues(func() (*Schema, error) { return loadSchema(paths) }))
	return load.(func() (*Schema, error))()
}

func loadSchema(paths []string) (*Schema, error) {
	var folders, listed []string
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			folders = append(folders, path)
		} else {
			listed = append(listed, path)
		}
	}
	if listed == nil {
		return nil, remedy.Add(errors.New("a folder is only searched for imports, and no file is listed"), "name the files too, as in %s/**/*.proto", filepath.Base(folders[0]))
	}
	s := &Schema{methods: map[string]*Method{}, types: new(protoregistry.Types)}
	seen := map[protoreflect.FileDescriptor]bool{}
	for _, path := range listed {
		files, read, err := loadFile(path, folders, listed)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			s.addFile(file, seen)
		}
		for _, path := range read {
			if !slices.Contains(s.files, path) {
				s.files = append(s.files, path)
			}
		}
	}
	return s, nil
}

// loadFile also returns the paths that it read, in an order that does not depend on where they lie.
func loadFile(path string, folders, listed []string) (files []protoreflect.FileDescriptor, read []string, err error) {
	if filepath.Ext(path) != ".proto" {
		files, err = readDescriptorSet(path)
		return files, []string{path}, err
	}
	c := newCompilation(path, folders, listed)
	file, err := c.compile()
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.read)) {
		read = append(read, c.read[name])
	}
	return []protoreflect.FileDescriptor{file}, read, nil
}

// Files returns the paths of the listed files and of all that they import, other than built-in ones.
func (s *Schema) Files() []string { return s.files }

func readDescriptorSet(path string) ([]protoreflect.FileDescriptor, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading protos: %w", err)
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil || len(set.File) == 0 {
		return nil, fmt.Errorf("%s: neither named .proto nor a binary descriptor set", path)
	}
	present := map[string]bool{}
	for _, file := range set.File {
		present[file.GetName()] = true
	}
	// Sets often leave out Google's files.
	for i := 0; i < len(set.File); i++ {
		for _, name := range set.File[i].Dependency {
			if known, err := builtInFile(name); err == nil && !present[name] {
				present[name] = true
				set.File = append(set.File, known)
			}
		}
	}
	registry, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("%s: %w", path, err), "a descriptor set needs its imports (protoc --include_imports)")
	}
	return slices.Collect(registry.RangeFiles), nil
}

func (s *Schema) addFile(file protoreflect.FileDescriptor, seen map[protoreflect.FileDescriptor]bool) {
	if seen[file] {
		return
	}
	seen[file] = true
	for i := range file.Imports().Len() {
		s.addFile(file.Imports().Get(i).FileDescriptor, seen)
	}
	s.addTypes(file.Messages(), file.Extensions())
	for i := range file.Services().Len() {
		service := file.Services().Get(i)
		for j := range service.Methods().Len() {
			m := service.Methods().Get(j)
			name := string(service.FullName()) + "/" + string(m.Name())
			s.methods[name] = &Method{
				Name:         name,
				Input:        &MessageType{descriptor: m.Input(), types: s.types},
				Output:       &MessageType{descriptor: m.Output(), types: s.types},
				ClientStream: m.IsStreamingClient(),
				ServerStream: m.IsStreamingServer(),
			}
		}
	}
}

// addTypes registers what Any and extensions refer to. The only error is a name
// that came before through another file's imports, and the first one stays.
func (s *Schema) addTypes(messages protoreflect.MessageDescriptors, extensions protoreflect.ExtensionDescriptors) {
	for i := range extensions.Len() {
		_ = s.types.RegisterExtension(dynamicpb.NewExtensionType(extensions.Get(i)))
	}
	for i := range messages.Len() {
		m := messages.Get(i)
		_ = s.types.RegisterMessage(dynamicpb.NewMessageType(m))
		s.addTypes(m.Messages(), m.Extensions())
	}
}

// Method finds a method by its name, or by a URL path that ends in it.
func (s *Schema) Method(name string) (*Method, error) {
	if m := s.lookup(name); m != nil {
		return m, nil
	}
	if s == nil || len(s.methods) == 0 {
		return nil, fmt.Errorf("no protos describe %s", name)
	}
	names := slices.Sorted(maps.Keys(s.methods))
	last := strings.ToLower(name[strings.LastIndexAny(name, "/.")+1:])
	if i := slices.IndexFunc(names, func(n string) bool { return strings.HasSuffix(strings.ToLower(n), "/"+last) }); i >= 0 {
		return nil, remedy.Add(fmt.Errorf("the protos have no method %s", name), "did you mean %s?", names[i])
	}
	if len(names) > 10 {
		names = append(names[:10], "...")
	}
	return nil, remedy.Add(fmt.Errorf("the protos have no method %s", name), "they have %s", strings.Join(names, ", "))
}

func (s *Schema) lookup(path string) *Method {
	slash := strings.LastIndexByte(path, '/')
	if s == nil || slash < 0 {
		return nil
	}
	return s.methods[path[strings.LastIndexByte(path[:slash], '/')+1:]]
}

// HasService reports whether the schema knows the service of a method, if not
// the method itself.
func (s *Schema) HasService(method string) bool {
	if s == nil {
		return false
	}
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	for name := range s.methods {
		if strings.HasPrefix(name, service+"/") {
			return true
		}
	}
	return false
}
