package codec

import (
	"errors"
	"io/fs"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	// These register google/api and google/rpc. Their descriptors are parsed on first use.
	_ "google.golang.org/genproto/googleapis/api/annotations"
	_ "google.golang.org/genproto/googleapis/api/configchange"
	_ "google.golang.org/genproto/googleapis/api/distribution"
	_ "google.golang.org/genproto/googleapis/api/error_reason"
	_ "google.golang.org/genproto/googleapis/api/httpbody"
	_ "google.golang.org/genproto/googleapis/api/serviceconfig"
	_ "google.golang.org/genproto/googleapis/api/visibility"
	_ "google.golang.org/genproto/googleapis/rpc/code"
	_ "google.golang.org/genproto/googleapis/rpc/context/attribute_context"
	_ "google.golang.org/genproto/googleapis/rpc/errdetails"
	_ "google.golang.org/genproto/googleapis/rpc/http"
	_ "google.golang.org/genproto/googleapis/rpc/status"
)

// builtInFile returns one of Google's files by its import path. It is not linked,
// so that it uses the user's own copies of what it imports.
func builtInFile(name string) (*descriptorpb.FileDescriptorProto, error) {
	file, err := protoregistry.GlobalFiles.FindFileByPath(name)
	if err != nil || !strings.HasPrefix(name, "google/") {
		return nil, fs.ErrNotExist
	}
	return protodesc.ToFileDescriptorProto(file), nil
}

// typeResolver finds the types that Any and extensions refer to.
type typeResolver interface {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

// withBuiltIn also knows Google's types that no file imports. A reply's messages are not
// read with it, since frozen references hold such an Any as bytes.
type withBuiltIn struct{ typeResolver }

func (w withBuiltIn) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	found, err := w.typeResolver.FindMessageByURL(url)
	if !errors.Is(err, protoregistry.NotFound) || !strings.HasPrefix(typeName(url), "google.") {
		return found, err
	}
	if found, err = protoregistry.GlobalTypes.FindMessageByURL(url); err != nil {
		return nil, err
	}
	return dynamicpb.NewMessageType(found.Descriptor()), nil
}

func typeName(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }
