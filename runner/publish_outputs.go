package runner

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// Output is all that a side gave on one channel of a step, as text.
type Output struct {
	Step    string `json:"step"`
	Channel string `json:"channel"`
	Text    string `json:"text"`
	Note    string `json:"note,omitempty"`
}

// A result holds shownOutputBytes of each side's outputs and request bodies. Past
// that, each further one still gets its first leastOutputBytes.
const (
	shownOutputBytes = 32 << 10
	leastOutputBytes = 256
)

// outputWriter cuts the masked contents of one side to the room that is left.
type outputWriter struct{ used int }

func (w *outputWriter) content(c observe.Content) (text, note string) {
	room := max(shownOutputBytes-w.used, leastOutputBytes)
	size := c.Bytes.Len()
	data, _ := c.Bytes.Slice(0, min(size, int64(room)+4)).Bytes()
	// Rules change the data, and not the bytes that it was decoded from.
	if text = string(data); c.Data != nil {
		text = c.Data.Indented()
		size = int64(len(text))
	}
	if w.used += min(len(text), room); len(text) > room {
		note = fmt.Sprintf("cut from %d bytes; --keep has all", size)
	}
	return textdiff.Readable([]byte(textdiff.Shorten(text, room))), note
}

func (w *outputWriter) steps(steps []observe.Step) (outputs []Output) {
	for _, step := range steps {
		add := func(channel, head string, c observe.Content) {
			if text, note := w.content(c); head+text != "" {
				outputs = append(outputs, Output{Step: step.ID, Channel: channel, Text: head + text, Note: note})
			}
		}
		if r := step.Response; r != nil {
			add(observe.ChannelResponse, heading(statusText(r), fieldLines("", r.Header)+fieldLines("trailer ", r.Trailer)), r.Body)
		}
		add(observe.ChannelStdout, "", step.Stdout)
		add(observe.ChannelStderr, "", step.Stderr)
	}
	return outputs
}

// calls lists the programs that were called, for each step. The last step gets those that belong to none.
func (w *outputWriter) calls(o *Observation) (outputs []Output) {
	lines := map[string]string{}
	for _, call := range o.Calls[:min(len(o.Calls), outlineSize)] {
		lines[cmp.Or(call.During, o.Steps[len(o.Steps)-1].ID)] += call.Line() + "\n"
	}
	for _, step := range o.Steps {
		if text, note := w.content(observe.Text(lines[step.ID])); text != "" {
			outputs = append(outputs, Output{Step: step.ID, Channel: observe.ChannelCalls, Text: text, Note: note})
		}
	}
	return outputs
}

func (w *outputWriter) call(r observe.Request) Call {
	body, note := w.content(r.Body)
	return Call{
		Request: readable(observe.RequestLine(r)), Status: r.Status, Seconds: r.At.Seconds(),
		Text: heading("", fieldLines("query ", r.Query)+fieldLines("", r.Header)) + body, Note: note,
	}
}

// heading is what comes before a body, with a blank line unless it is empty.
func heading(status, fields string) string {
	if text := strings.TrimSpace(status + "\n" + fields); text != "" {
		return readable(text) + "\n\n"
	}
	return ""
}
