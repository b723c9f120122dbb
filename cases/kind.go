package cases

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// Kind is a kind of step. Its text is the key that gives the step its action.
type Kind string

// The kinds of step.
const (
	KindArgs    Kind = "args"
	KindShell   Kind = "shell"
	KindRequest Kind = "request"
	KindRPC     Kind = "rpc"
	KindSend    Kind = "send"
	KindInput   Kind = "input"
)

// kindEntry states what the steps of one kind hold. How they run is in runner.
type kindEntry struct {
	kind Kind
	// is reports whether the step has this kind's field set.
	is            func(*Step) bool
	startsProgram bool
	http          bool
	payloads      func(*Step) []Payload
}

// kinds starts with the kind of a step that names no action.
var kinds = [...]kindEntry{
	{kind: KindArgs, is: func(s *Step) bool { return s.Args != nil }, startsProgram: true, payloads: argsPayloads},
	{kind: KindShell, is: func(s *Step) bool { return s.Shell != "" }, startsProgram: true, payloads: stdinPayloads},
	{kind: KindRequest, is: func(s *Step) bool { return s.Request != nil }, http: true, payloads: requestPayloads},
	{kind: KindRPC, is: func(s *Step) bool { return s.RPC != nil }, http: true, payloads: rpcPayloads},
	{kind: KindSend, is: func(s *Step) bool { return s.Send != nil }, payloads: sendPayloads},
	{kind: KindInput, is: func(s *Step) bool { return s.Input != nil }, payloads: inputPayloads},
}

// Kinds lists every kind of step.
func Kinds() []Kind {
	all := make([]Kind, len(kinds))
	for i := range kinds {
		all[i] = kinds[i].kind
	}
	return all
}

func (s *Step) entry() *kindEntry {
	for i := 1; i < len(kinds); i++ {
		if kinds[i].is(s) {
			return &kinds[i]
		}
	}
	return &kinds[0]
}

// Kind returns the kind of the step.
func (s *Step) Kind() Kind { return s.entry().kind }

// StartsProgram reports whether the step starts a program. Only such a step has
// stdin, a terminal, a signal and variables of its own.
func (s *Step) StartsProgram() bool { return s.entry().startsProgram }

// IsHTTP reports whether the step is one HTTP exchange on every side, and so
// gives a status, headers and a body.
func (s *Step) IsHTTP() bool { return s.entry().http }

// Payload is a part of a step's input that can change without changing what the
// step calls: its arguments, its stdin, a query, a body or a message. At most
// one of Data, Fields and JSON is set; with none of them the payload is Args.
type Payload struct {
	// Name is such as "stdin", "query" or "part avatar".
	Name   string
	Args   []string
	Data   *Data
	Fields []Field
	JSON   *Value

	put func(*Step, Payload)
}

// Payloads returns the payloads of the step, always in the same order.
func (s *Step) Payloads() []Payload { return s.entry().payloads(s) }

// Put writes the payload's value to a copy of the step that it came from. It
// changes nothing that the copy shares with other steps.
func (p Payload) Put(step *Step) { p.put(step, p) }

// detach points a field to a copy of its value, and returns the copy.
func detach[T any](field **T) *T {
	*field = new(**field)
	return *field
}

func argsPayloads(s *Step) []Payload {
	args := Payload{Name: "args", Args: s.Args, put: func(s *Step, p Payload) { s.Args = p.Args }}
	return append([]Payload{args}, stdinPayloads(s)...)
}

func stdinPayloads(s *Step) []Payload {
	return []Payload{{Name: "stdin", Data: new(s.Stdin), put: func(s *Step, p Payload) { s.Stdin = *p.Data }}}
}

func inputPayloads(s *Step) []Payload {
	return []Payload{{Name: "input", JSON: s.Input, put: func(s *Step, p Payload) { s.Input = p.JSON }}}
}

func sendPayloads(s *Step) []Payload {
	if s.Send.Params == nil {
		return nil
	}
	return []Payload{{Name: "params", JSON: s.Send.Params, put: func(s *Step, p Payload) { detach(&s.Send).Params = p.JSON }}}
}

func rpcPayloads(s *Step) (all []Payload) {
	for i, message := range s.RPC.Messages {
		all = append(all, Payload{Name: "message", JSON: message, put: func(s *Step, p Payload) {
			r := detach(&s.RPC)
			r.Messages = slices.Clone(r.Messages)
			r.Messages[i] = p.JSON
		}})
	}
	return all
}

func requestPayloads(s *Step) (all []Payload) {
	r := s.Request
	if path, inline := splitQuery(r.Path); len(inline)+len(r.Query) > 0 {
		all = append(all, Payload{Name: "query", Fields: slices.Concat(inline, r.Query), put: func(s *Step, p Payload) {
			r := detach(&s.Request)
			r.Path, r.Query = path, p.Fields
		}})
	}
	if len(r.Form) > 0 {
		all = append(all, Payload{Name: "form", Fields: r.Form, put: func(s *Step, p Payload) { detach(&s.Request).Form = p.Fields }})
	}
	if r.JSON != nil {
		all = append(all, Payload{Name: "json", JSON: r.JSON, put: func(s *Step, p Payload) { detach(&s.Request).JSON = p.JSON }})
	}
	if r.Body != nil {
		all = append(all, Payload{Name: "body", Data: r.Body, put: func(s *Step, p Payload) { detach(&s.Request).Body = p.Data }})
	}
	for i, part := range r.Multipart {
		all = append(all, Payload{Name: "part " + part.Name, Data: &part.Data, put: func(s *Step, p Payload) {
			r := detach(&s.Request)
			r.Multipart = slices.Clone(r.Multipart)
			r.Multipart[i].Data = *p.Data
		}})
	}
	return all
}

// splitQuery takes the query out of a path, unless it cannot be written as fields.
func splitQuery(target string) (string, []Field) {
	path, query, _ := strings.Cut(target, "?")
	var fields []Field
	for pair := range strings.SplitSeq(query, "&") {
		name, value, paired := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || !utf8.ValidString(name+value) {
			return target, nil
		}
		fields = append(fields, Field{Name: name, Value: value})
	}
	return path, fields
}
