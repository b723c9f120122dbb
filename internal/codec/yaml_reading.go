package codec

import (
	"regexp"
	"sync"

	"go.yaml.in/yaml/v4"
)

// A reading says how some YAML reader takes a value, where its Kind does not.
// PyYAML, Ruby and Kubernetes follow YAML 1.1, and others YAML 1.2.
type reading uint8

const (
	asItsKind reading = iota
	booleanIn11
	numberIn11
	numberIn12
	numberInGo
	timestamp
	keyword
	tagged
)

var readingNames = [...]string{
	booleanIn11: "(boolean in YAML 1.1)", numberIn11: "(number in YAML 1.1)", numberIn12: "(number in YAML 1.2)",
	numberInGo: "(number in Go)", timestamp: "(timestamp)", keyword: "(keyword in YAML 1.1)", tagged: "(not a string key)",
}

// show puts v in an object whose key names the reading.
func (r reading) show(v *Value) {
	if r != asItsKind {
		inner := *v
		*v = *NewObject().Add(readingNames[r], &inner)
	}
}

func (r reading) suffix() string {
	if r == asItsKind {
		return ""
	}
	return " " + readingNames[r]
}

var plainScalars = sync.OnceValue(func() (p struct{ boolean11, number11, number12, timestamp *regexp.Regexp }) {
	whole := func(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }
	const special = `[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)`
	p.boolean11 = whole(`[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF`)
	p.number11 = whole(`[-+]?(?:0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(?::[0-5]?[0-9])*|[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*)|` +
		`(?:[-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+][0-9]+)?|` + special)
	p.number12 = whole(`0o[0-7]+|0x[0-9a-fA-F]+|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?|` + special)
	p.timestamp = whole(`\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?`)
	return p
})

// readingOf is for a scalar node, which became a value of this kind.
func readingOf(n *yaml.Node, kind Kind) reading {
	p := plainScalars()
	switch {
	case n.ShortTag() == "!!timestamp":
		return timestamp
	case n.Style != 0 || kind != String && kind != Number:
		// Quotes, a block or a tag leave no doubt.
		return asItsKind
	case p.boolean11.MatchString(n.Value):
		return booleanIn11
	case n.Value == "=":
		return keyword
	case p.timestamp.MatchString(n.Value):
		return timestamp
	}
	switch in11, in12 := p.number11.MatchString(n.Value), p.number12.MatchString(n.Value); {
	case in11 && in12 && kind == Number:
		return asItsKind
	case in12:
		return numberIn12
	case in11:
		return numberIn11
	case kind == Number:
		return numberInGo
	}
	return asItsKind
}
