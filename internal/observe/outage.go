package observe

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
)

// OutageInBody is the outage of a reply that reports its failure in the body, as
// a stream must once its status is sent.
const OutageInBody = "an error in the body"

// NoAnswer starts the Exit.Detail of an input step whose reply was an outage.
const NoAnswer = "no answer: "

var (
	outageCodes = []string{"unavailable", "resource_exhausted", "deadline_exceeded", "internal", "unknown", "data_loss"}
	// A shell gives these for a command that it could not run, or that a signal ended.
	// The other codes above 128 are also in ordinary use, as by git.
	crashCodes = []int{126, 127, 132, 134, 135, 136, 137, 139, 143}
	// Python, Go, Rust, Java and Node print these for an error that nothing caught.
	crashMarks = []string{"Traceback (most recent call last):", " [running]:\n", " panicked at ", "Exception in thread \"", "\nNode.js v"}
)

// Outage says how the side failed to deal with the step at all, such as "status 503"
// or "timeout". It is "" for a success, and for a refusal such as status 403 or exit 1.
func (s *Step) Outage() string {
	r := s.Response
	switch {
	case s.Exit.Ending != Exited:
		return s.Exit.String()
	case slices.Contains(crashCodes, s.Exit.Code) || s.Exit.Code != 0 && showsCrash(s.Stderr.Bytes):
		return "a crash with exit " + s.Exit.String()
	case r == nil:
		return ""
	case r.Status == 408 || r.Status == 429 || r.Status >= 500:
		return "status " + strconv.Itoa(r.Status)
	case slices.Contains(outageCodes, r.Code):
		return "status " + r.Code
	case r.Status == 0 && !s.Succeeded && codec.Equal(r.Body.Data.Get("error").Get("code"), jsonRPCInternalError),
		r.Body.IsStream() && slices.ContainsFunc(r.Body.Data.Items, isErrorEvent):
		return OutageInBody
	}
	return ""
}

var jsonRPCInternalError = codec.NewInt(-32603)

func showsCrash(stderr Blob) bool {
	text, _ := stderr.Slice(max(0, stderr.Len()-64<<10), stderr.Len()).Bytes() // What cannot be read shows nothing.
	return slices.ContainsFunc(crashMarks, func(mark string) bool { return bytes.Contains(text, []byte(mark)) })
}

// isErrorEvent does not take a record that only has a text named "error" among
// its members, such as a line of a log.
func isErrorEvent(event *codec.Value) bool {
	named := func(v *codec.Value) bool {
		return v != nil && (v.Text == "error" || v.Text == "response.failed")
	}
	return slices.ContainsFunc([]*codec.Value{event, event.Get("data")}, func(v *codec.Value) bool {
		failure := v.Get("error")
		return named(v.Get("event")) || named(v.Get("type")) ||
			failure != nil && (len(failure.Members) > 0 || failure.Kind == codec.String && len(v.Members) == 1)
	})
}

// IsStream reports whether the content is a body that was sent as a list of
// events or messages.
func (c Content) IsStream() bool {
	return c.Data != nil && c.Data.Kind == codec.Array && c.Format != "" && c.Format != codec.FormatJSON && c.Format != codec.FormatMultipart
}
