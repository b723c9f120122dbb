// Api writes the public API of a source tree as one package, in a file that apidiff reads:
//
//	go run ./.ci/api TREE FILE
//
// apidiff knows a type of another package only by its path and name. It would
// take a move between internal packages for a break, and would miss a lost field
// of an internal type that a public alias names. In one package such a type is
// unexported, and apidiff then compares its fields and methods, not its name.
package main

import (
	"bytes"
	"go/token"
	"go/types"
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

const module = "github.com/lockstep/lockstep/"

// public lists the packages that the release has.
var public = []string{"baseline", "cases", "normalize", "runner", "selftest", "stub"}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: api TREE FILE")
	}
	var patterns []string
	for _, name := range public {
		patterns = append(patterns, module+name)
	}
	loaded, err := packages.Load(&packages.Config{Dir: os.Args[1], Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
	f := &flattener{pkg: types.NewPackage("api", "api")}
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				f.declare(object)
			}
		}
	}
	// The package's path on a line, then its export data, as "apidiff -w" writes.
	out := bytes.NewBufferString(f.pkg.Path() + "\n")
	if err := gcexportdata.Write(out, token.NewFileSet(), f.pkg); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[2], out.Bytes(), 0o666); err != nil {
		log.Fatal(err)
	}
}

// A flattener copies declarations of the module into pkg.
type flattener struct {
	pkg    *types.Package
	copies typeutil.Map
}

// flatName gives "Runner.Options" for a public name, which is so exported, and
// "internal/observe.Step" for any other.
func flatName(object types.Object) string {
	path := strings.TrimPrefix(object.Pkg().Path(), module)
	if object.Exported() && !strings.Contains(path, "internal/") {
		path = strings.ToUpper(path[:1]) + path[1:]
	}
	return path + "." + object.Name()
}

func (f *flattener) declare(object types.Object) {
	name, t := flatName(object), f.copy(object.Type())
	switch object := object.(type) {
	case *types.Const:
		f.pkg.Scope().Insert(types.NewConst(token.NoPos, f.pkg, name, t, object.Val()))
	case *types.Var:
		f.pkg.Scope().Insert(types.NewVar(token.NoPos, f.pkg, name, t))
	case *types.Func:
		f.pkg.Scope().Insert(types.NewFunc(token.NoPos, f.pkg, name, t.(*types.Signature)))
	case *types.TypeName:
		if object.IsAlias() {
			f.pkg.Scope().Insert(types.NewAlias(types.NewTypeName(token.NoPos, f.pkg, name, nil), t).Obj())
		}
	}
}

func (f *flattener) copy(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return t
	case *types.Named:
		return f.named(t)
	case *types.Pointer:
		return types.NewPointer(f.copy(t.Elem()))
	case *types.Slice:
		return types.NewSlice(f.copy(t.Elem()))
	case *types.Array:
		return types.NewArray(f.copy(t.Elem()), t.Len())
	case *types.Map:
		return types.NewMap(f.copy(t.Key()), f.copy(t.Elem()))
	case *types.Chan:
		return types.NewChan(t.Dir(), f.copy(t.Elem()))
	case *types.Signature:
		return f.signature(nil, t)
	case *types.Interface:
		var methods []*types.Func
		for m := range t.Methods() {
			methods = append(methods, types.NewFunc(token.NoPos, f.pkg, m.Name(), f.signature(nil, m.Signature())))
		}
		return types.NewInterfaceType(methods, nil).Complete()
	case *types.Struct:
		var fields []*types.Var
		for field := range t.Fields() {
			// Of a hidden field, a user can tell only whether it can be compared.
			var fieldType types.Type = types.Typ[types.Bool]
			if field.Exported() || field.Embedded() {
				fieldType = f.copy(field.Type())
			} else if !types.Comparable(field.Type()) {
				fieldType = types.NewSlice(fieldType)
			}
			fields = append(fields, types.NewField(token.NoPos, f.pkg, field.Name(), fieldType, field.Embedded()))
		}
		return types.NewStruct(fields, nil)
	}
	// A type parameter. The release has no generic name, so this one is new.
	return types.NewInterfaceType(nil, nil).Complete()
}

func (f *flattener) named(t *types.Named) types.Type {
	if pkg := t.Obj().Pkg(); pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
		var args []types.Type
		for arg := range t.TypeArgs().Types() {
			args = append(args, f.copy(arg))
		}
		if args == nil {
			return t
		}
		instance, err := types.Instantiate(nil, t.Origin(), args, false)
		if err != nil {
			log.Fatal(err)
		}
		return instance
	}
	if known, ok := f.copies.At(t).(*types.Named); ok {
		return known
	}
	name := flatName(t.Obj())
	for arg := range t.TypeArgs().Types() {
		name += "[" + arg.String() + "]"
	}
	copied := types.NewNamed(types.NewTypeName(token.NoPos, f.pkg, name, nil), nil, nil)
	f.copies.Set(t, copied)
	f.pkg.Scope().Insert(copied.Obj())
	copied.SetUnderlying(f.copy(t.Underlying()))
	for m := range t.Methods() {
		if !m.Exported() {
			continue
		}
		var receiver types.Type = copied
		if _, ok := m.Signature().Recv().Type().(*types.Pointer); ok {
			receiver = types.NewPointer(copied)
		}
		signature := f.signature(types.NewParam(token.NoPos, f.pkg, "", receiver), m.Signature())
		copied.AddMethod(types.NewFunc(token.NoPos, f.pkg, m.Name(), signature))
	}
	return copied
}

func (f *flattener) signature(receiver *types.Var, s *types.Signature) *types.Signature {
	tuple := func(t *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range t.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, f.pkg, "", f.copy(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(receiver, nil, nil, tuple(s.Params()), tuple(s.Results()), s.Variadic())
}
