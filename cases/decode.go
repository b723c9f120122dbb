package cases

import (
	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

type node = source.Node

// A decoder is what the readers of the key tables work with. It is built in
// layers: a nodeReader checks the shape of nodes, a textReader the placeholders
// in them, and a fileReader the files that they name. The decoder adds what the
// cases of a suite share.
//
// The first fault ends the work, so readers leave through fail instead of
// returning errors; every entry point defers catch. The methods of the layers
// take nil for an absent key, and give the zero value.
type decoder struct {
	fileReader
	// protos are the suite's own.
	protos []string
	// sideCaptures are the names that the sides' login and ask capture.
	sideCaptures []string

	stubs     memo[*stub.Config]
	routes    memo[stub.Route]
	rules     memo[normalize.Rule]
	ruleLists memo[[]normalize.Rule]
	expects   memo[*Expect]
	envs      memo[[]Variable]
	fileLists memo[[]File]
}

func newDecoder(suite *Suite) *decoder {
	defineKeys()
	return &decoder{fileReader: fileReader{textReader: textReader{suite: suite}, sources: map[string]bool{}}}
}

type bailout struct{ err error }

func fail(err error) { panic(bailout{err}) }

func must[T any](value T, err error) T {
	if err != nil {
		fail(err)
	}
	return value
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case bailout:
		*err = r.err
	default:
		panic(r)
	}
}

// A memo keeps what a shared node decoded to, so that 100,000 cases hold one
// copy of their defaults.
type memo[T any] map[*node]T

func (m *memo[T]) get(d *decoder, n *node, decode func(*node) T) T {
	value, known := (*m)[n]
	if known || n == nil {
		return value
	}
	before := d.scope.hits
	value = decode(n)
	// What uses a case's own names must be checked against each case.
	if n.Shared && d.scope.hits == before {
		if *m == nil {
			*m = memo[T]{}
		}
		(*m)[n] = value
	}
	return value
}
