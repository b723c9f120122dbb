package expect

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

// Failures have these channels besides those of an observation.
const (
	channelRefuses  = "refuses"
	channelDegrades = "degrades"
	channelWithin   = "within"
	channelJudge    = "judge"
)

// A source returns one content of an observation, or says why it is missing. It is called with
// the raw observation, and with the normalized one for a fingerprint.
type source func(o *observe.Observation) (content observe.Content, missing string)

func ofStep(i int, find func(*observe.Step) (observe.Content, string)) source {
	return func(o *observe.Observation) (observe.Content, string) {
		if i >= len(o.Steps) {
			return observe.Content{}, "the step was never reached"
		}
		return find(&o.Steps[i])
	}
}

// stream treats the empty stream of an endpoint step as missing. Otherwise every not_contains
// would hold on it.
func stream(step *observe.Step, content observe.Content) (observe.Content, string) {
	if step.Response != nil && content.Bytes.Len() == 0 && content.Data == nil {
		return content, `the step has no such stream: expect its "body" or "answer"`
	}
	return content, ""
}

func stdout(step *observe.Step) (observe.Content, string) { return stream(step, step.Stdout) }
func stderr(step *observe.Step) (observe.Content, string) { return stream(step, step.Stderr) }

func body(step *observe.Step) (observe.Content, string) {
	if step.Response == nil {
		return observe.Content{}, "the step has no response"
	}
	return step.Response.Body, ""
}

func (e *evaluation) streams(s *Spec, i int) {
	id := e.o.Steps[i].ID
	e.text(place{observe.ChannelStdout, id, ""}, s.Stdout, ofStep(i, stdout), message{})
	e.text(place{observe.ChannelStderr, id, ""}, s.Stderr, ofStep(i, stderr), message{})
	e.text(place{observe.ChannelResponse, id, "body"}, s.Body, ofStep(i, body), answerOf(s, &e.o.Steps[i]))
	e.text(place{observe.ChannelResponse, id, "answer"}, s.Answer, ofStep(i, body), answerOf(s, &e.o.Steps[i]))
}

func (e *evaluation) headers(list []Named, i int) {
	step := &e.o.Steps[i]
	for _, want := range list {
		name := strings.ToLower(e.expand(want.Name))
		find := ofStep(i, func(step *observe.Step) (observe.Content, string) {
			if step.Response == nil {
				return body(step)
			}
			var values []string
			for _, field := range step.Response.Header {
				if field.Name == name {
					values = append(values, field.Value)
				}
			}
			if values == nil {
				return observe.Content{}, "no such header"
			}
			return observe.Text(strings.Join(values, ", ")), ""
		})
		at := place{observe.ChannelResponse, step.ID, "header " + strings.ToLower(want.Name)}
		if step.Response == nil {
			e.failAll(at, want.count(), "a response", "the step has no response")
			continue
		}
		e.named(at, want, find)
	}
}

func (e *evaluation) state(list []Named) {
	for _, want := range list {
		name := e.expand(want.Name)
		e.named(place{observe.ChannelState, "", want.Name}, want, func(o *observe.Observation) (observe.Content, string) {
			for _, state := range o.State {
				if state.Name == name {
					return state.Content, ""
				}
			}
			return observe.Content{}, "no observe script of this name"
		})
	}
}

func (e *evaluation) files(list []Named) {
	for _, want := range list {
		name := e.expand(want.Name)
		if !strings.HasPrefix(name, "./~") {
			name = path.Clean(name)
		}
		at := place{observe.ChannelFiles, "", want.Name}
		if path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../") {
			// No observed file has such a name, so it would always be absent.
			e.failAll(at, want.count(), `a path relative to the working directory, or below "~/"`, name)
			continue
		}
		e.named(at, want, func(o *observe.Observation) (observe.Content, string) {
			for i := range o.Files {
				file := &o.Files[i]
				// A pattern taken as a name would be absent whatever was written.
				if file.Path != name && !(want.Absent && doublestar.MatchUnvalidated(name, file.Path)) {
					continue
				}
				if file.Type != observe.Regular && !want.Absent && want.Text.count() > 0 {
					return observe.Content{}, "a " + string(file.Type) + ", not a file"
				}
				return file.Content, ""
			}
			return observe.Content{}, "no such file"
		})
	}
}

func (e *evaluation) named(at place, want Named, find source) {
	if !want.Absent && want.Text.count() > 0 {
		e.text(at, &want.Text, find, message{})
		return
	}
	_, missing := find(e.o)
	e.check(at, want.Absent == (missing != ""), func() violation {
		if want.Absent {
			return violation{differ.Shape, "absent", "present", []string{"absent", e.stableText(find)}, nil}
		}
		return violation{category: differ.Shape, expected: "present", actual: missing}
	})
}

// failAll fails n expectations whose content is missing.
func (e *evaluation) failAll(at place, n int, expected, actual string) {
	e.Total += n - 1
	e.check(at, false, func() violation { return violation{category: differ.Shape, expected: expected, actual: actual} })
}
