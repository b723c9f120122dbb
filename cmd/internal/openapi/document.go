package openapi

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pb33f/go-yaml"
	"github.com/pb33f/libopenapi/datamodel"
	"github.com/pb33f/libopenapi/datamodel/low"
	"github.com/pb33f/libopenapi/index"
	"github.com/pb33f/libopenapi/utils"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
)

// A document is a description as libopenapi has parsed and indexed it. Its typed
// models are not used: each version has its own, and they round numbers.
type document struct {
	// name is the path as the user gave it.
	name, path string
	rolodex    *index.Rolodex
	root       node
	unresolved []error
}

func open(name string) (*document, error) {
	text, err := cases.ReadText(name)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	refuse := func(cause error) error {
		return &cases.Error{File: name, Message: "cannot read it as OpenAPI: " + cause.Error(), Remedy: `give whole YAML or JSON that has "openapi: 3.x" or "swagger: 2.0"`}
	}
	info, err := datamodel.ExtractSpecInfo([]byte(text))
	if err != nil {
		return nil, refuse(err)
	} else if info.SpecType == utils.AsyncApi {
		return nil, refuse(errors.New("it is AsyncAPI"))
	}
	return newDocument(name, path, info)
}

// newDocument indexes a parsed file. With no path, it can refer to no other file.
func newDocument(name, path string, info *datamodel.SpecInfo) (*document, error) {
	// The rolodex is given no remote file system, so it cannot fetch.
	config := index.CreateClosedAPIIndexConfig()
	config.SpecInfo, config.ExtractRefsSequentially, config.ExcludeExtensionRefs = info, true, true
	config.SkipMetadataCollection, config.AvoidCircularReferenceCheck = true, true
	config.Logger = slog.New(slog.DiscardHandler)
	if path != "" {
		config.BasePath, config.SpecFilePath, config.AllowFileLookup = filepath.Dir(path), filepath.Base(path), true
	}
	doc := &document{name: name, path: path, rolodex: index.NewRolodex(config)}
	doc.rolodex.SetRootNode(info.RootNode)
	if path != "" {
		local, err := index.NewLocalFSWithConfig(&index.LocalFSConfig{BaseDirectory: config.BasePath, IndexConfig: config, Logger: config.Logger})
		if err != nil {
			return nil, err
		}
		doc.rolodex.AddLocalFS(config.BasePath, local)
	}
	// A broken reference is reported when something needs it.
	if err := doc.rolodex.IndexTheRolodex(context.Background()); doc.rolodex.GetRootIndex() == nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	doc.rolodex.CheckForCircularReferences()
	for _, err := range doc.rolodex.GetCaughtErrors() {
		if fault, ok := errors.AsType[*index.ResolvingError](err); ok && errors.Is(fault.ErrorRef, index.ErrReferenceChainCycle) {
			return nil, &cases.Error{File: name, Message: err.Error(), Remedy: "let one of these references lead to a definition"}
		}
	}
	doc.root = node{doc: doc, index: doc.rolodex.GetRootIndex(), scope: context.Background()}.at(info.RootNode.Content[0])
	return doc, nil
}

func (d *document) files() []string {
	files := []string{d.path}
	for _, other := range d.rolodex.GetIndexes() {
		files = append(files, other.GetSpecAbsolutePath())
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// A node is a place in a document, with its reference followed. The zero node
// is a place that is absent, and has no members, items or text.
type node struct {
	yaml *yaml.Node
	// written is the mapping that held the reference, if there was one. In 3.1 the
	// keys beside "$ref" count too.
	written *yaml.Node

	doc *document
	// index and scope say from where the references in yaml start.
	index *index.SpecIndex
	scope context.Context
}

func (n node) exists() bool { return n.yaml != nil }

// at returns the node for y, which is in the same file as n.
func (n node) at(y *yaml.Node) node {
	n.yaml, n.written = utils.ResolveMergeNodes(utils.NodeAlias(y)), nil
	isReference, _, target := utils.IsNodeRefValue(n.yaml)
	if !isReference || n.yaml.Kind != yaml.MappingNode {
		return n
	}
	found, foundIn, err, scope := low.LocateRefNodeWithContext(n.scope, n.yaml, n.index)
	if err == nil && found != nil {
		return node{yaml: utils.ResolveMergeNodes(found), written: n.yaml, doc: n.doc, index: foundIn, scope: scope}
	}
	fault := n.errorf(fmt.Sprintf("the reference %q leads nowhere", target), "correct it")
	if strings.Contains(target, "//") {
		fault = n.errorf(fmt.Sprintf("the reference %q is to another host, and is not fetched", target), "save that file beside this one, and refer to it by its path")
	}
	if !slices.ContainsFunc(n.doc.unresolved, func(other error) bool { return other.Error() == fault.Error() }) {
		n.doc.unresolved = append(n.doc.unresolved, fault)
	}
	return node{}
}

func (n node) errorf(message, remedy string) error {
	name := n.doc.name
	if path := n.index.GetSpecAbsolutePath(); n.index != n.doc.rolodex.GetRootIndex() {
		if relative, err := filepath.Rel(filepath.Dir(n.doc.path), path); err == nil {
			name = filepath.Join(filepath.Dir(name), relative)
		}
	}
	return &cases.Error{File: name, Line: n.yaml.Line, Column: n.yaml.Column, Message: message, Remedy: remedy}
}

// pairs yields the entries of a mapping, and follows no reference.
func pairs(y *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; y != nil && y.Kind == yaml.MappingNode && i+1 < len(y.Content); i += 2 {
			if !yield(y.Content[i].Value, y.Content[i+1]) {
				return
			}
		}
	}
}

func (n node) get(key string) node {
	for name, value := range pairs(n.yaml) {
		if name == key {
			return n.at(value)
		}
	}
	return node{}
}

// members yields the entries of a mapping, but for extensions.
func (n node) members() iter.Seq2[string, node] {
	return n.entries(func(name string) bool { return !strings.HasPrefix(name, "x-") })
}

// entries yields those entries of a mapping whose name is wanted.
func (n node) entries(wanted func(name string) bool) iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for name, value := range pairs(n.yaml) {
			if wanted(name) && !yield(name, n.at(value)) {
				return
			}
		}
	}
}

func (n node) items() (all []node) {
	if n.exists() && n.yaml.Kind == yaml.SequenceNode {
		for _, item := range n.yaml.Content {
			all = append(all, n.at(item))
		}
	}
	return all
}

// text returns a scalar as it was written, and "" for anything else.
func (n node) text() string {
	if !n.exists() {
		return ""
	}
	return n.yaml.Value
}

func (n node) isTrue() bool { return strings.EqualFold(n.text(), "true") }

// data returns the value under key as data, in which "$ref" is an ordinary name.
// It is nil if the key is absent.
func (n node) data(key string) *codec.Value {
	for _, mapping := range []*yaml.Node{n.written, n.yaml} {
		for name, value := range pairs(mapping) {
			if name == key {
				budget := mostValues
				return dataOf(value, &budget)
			}
		}
	}
	return nil
}

// mostValues bounds an example, which aliases could make endless.
const mostValues = 100_000

func dataOf(y *yaml.Node, budget *int) *codec.Value {
	y = utils.ResolveMergeNodes(utils.NodeAlias(y))
	switch *budget--; {
	case *budget < 0, y.ShortTag() == "!!null":
		return &codec.Value{Kind: codec.Null}
	case y.Kind == yaml.SequenceNode:
		list := codec.NewArray()
		for _, item := range y.Content {
			list.Items = append(list.Items, dataOf(item, budget))
		}
		return list
	case y.Kind == yaml.MappingNode:
		object := codec.NewObject()
		for name, value := range pairs(y) {
			object.Add(name, dataOf(value, budget))
		}
		return object
	case y.ShortTag() == "!!bool":
		return codec.NewBool(strings.EqualFold(y.Value, "true"))
	case y.ShortTag() != "!!str" && codec.IsNumber(y.Value):
		return &codec.Value{Kind: codec.Number, Text: y.Value}
	}
	return codec.NewString(y.Value)
}
