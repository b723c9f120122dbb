package cases

import (
	"slices"
	"strconv"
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

	KindWebSocket Kind = "websocket"
)

// kindEntry states what the steps of one kind hold. How they run is in runner.
type kindEntry struct {
	kind Kind
	// key gives the entry of stepKeys that checks, describes and writes the action.
	key func() keyEntry[Step]
	// is reports whether the step has this kind's field set.
	is                  func(*Step) bool
	payloads            func(*Step) []Payload
	startsProgram, http bool
	// gives lists those of stepOutputs that can be expected of the step. remedy is
	// the next step for a suite that expects another.
	gives  []string
	remedy string
	// For an action that is a mapping, target is the key that says what it calls,
	// and longForm turns its short form into the mapping.
	target   string
	longForm func(*node) *node
}

// stepOutputs are the keys of an expectation that only some kinds of step give.
var stepOutputs = []string{"status", "body", "headers", "stdout", "stderr", "answer"}

// kinds starts with the kind of a step that names no action.
var kinds = [...]kindEntry{
	{
		kind: KindArgs, key: argsKey, is: func(s *Step) bool { return s.Args != nil }, payloads: argsPayloads,
		startsProgram: true, gives: []string{"stdout", "stderr"}, remedy: "use exit, stdout or stderr",
	},
	{
		kind: KindShell, key: shellKey, is: func(s *Step) bool { return s.Shell != "" }, payloads: stdinPayloads,
		startsProgram: true, gives: []string{"stdout", "stderr"}, remedy: "use exit, stdout or stderr",
	},
	{
		kind: KindRequest, key: requestKey, is: func(s *Step) bool { return s.Request != nil }, payloads: requestPayloads,
		http: true, gives: []string{"status", "body", "headers"}, remedy: "use status, headers or body", target: "path", longForm: requestLongForm,
	},
	{
		kind: KindRPC, key: rpcKey, is: func(s *Step) bool { return s.RPC != nil }, payloads: rpcPayloads,
		http: true, gives: []string{"status", "body", "headers"}, remedy: "use status, headers or body", target: "method", longForm: methodLongForm,
	},
	{
		kind: KindSend, key: sendKey, is: func(s *Step) bool { return s.Send != nil }, payloads: sendPayloads,
		gives: []string{"status", "body", "headers", "stdout", "stderr"}, remedy: "use body", target: "method", longForm: methodLongForm,
	},
	{
		kind: KindInput, key: inputKey, is: func(s *Step) bool { return s.Input != nil }, payloads: inputPayloads,
		gives: []string{"status", "body", "headers", "stdout", "stderr", "answer"},
	},
	{
		kind: KindWebSocket, key: webSocketKey, is: func(s *Step) bool { return s.WebSocket != nil }, payloads: webSocketPayloads,
		http: true, gives: []string{"status", "body", "headers"}, remedy: "use status, headers or body", target: "path", longForm: pathLongForm,
	},
}

// Kinds lists every kind of step.
func Kinds() []Kind {
	all := make([]Kind, len(kinds))
	for i := range kinds {
		all[i] = kinds[i].kind
	}
	return all
}

// kindOf returns the entry of the kind that has this key, or nil.
func kindOf(key string) *kindEntry {
	for i := range kinds {
		if string(kinds[i].kind) == key {
			return &kinds[i]
		}
	}
	return nil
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

// subject names the step in an error.
func (s *Step) subject() string {
	if s.StartsProgram() {
		return "a command"
	}
	return "a step with " + string(s.Kind())
}

// checkExpectApplies refuses to expect of a step what its kind never gives.
func checkExpectApplies(d *decoder, n *node, step *Step) {
	if n == nil {
		return
	}
	refuse := func(key, remedy string) {
		fail(d.errorf(n.Find(key).Key, "%s has no %q to expect", step.subject(), key).Hint("%s", remedy))
	}
	kind := step.entry()
	for _, key := range stepOutputs {
		if n.Get(key) != nil && !slices.Contains(kind.gives, key) {
			refuse(key, kind.remedy)
		}
	}
	if kind.http && slices.ContainsFunc(items(n.Get("exit")), func(n *node) bool { _, err := strconv.Atoi(n.Text); return err == nil }) {
		refuse("exit", "use status")
	}
}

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
