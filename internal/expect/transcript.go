package expect

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/observe"
)

// Transcript is an observation as a judge or an auditor reads it. Bytes that
// are not UTF-8 read as U+FFFD.
type Transcript struct {
	Steps   []stepTranscript    `json:"steps"`
	Files   []fileTranscript    `json:"files,omitempty"`
	Traffic []requestTranscript `json:"traffic,omitempty"`
	State   map[string]string   `json:"state,omitempty"`
}

// Input is what one step was given.
type Input struct {
	Step    string          `json:"step"`
	Args    []string        `json:"args,omitempty"`
	Shell   string          `json:"shell,omitempty"`
	Stdin   string          `json:"stdin,omitempty"`
	Request string          `json:"request,omitempty"`
	Body    string          `json:"body,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
}

type stepTranscript struct {
	ID       string              `json:"id"`
	Exit     string              `json:"exit"`
	Stdout   string              `json:"stdout"`
	Stderr   string              `json:"stderr"`
	Response *responseTranscript `json:"response,omitempty"`
}

type responseTranscript struct {
	Status  string              `json:"status,omitempty"`
	Message string              `json:"message,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	Body    string              `json:"body"`
}

type fileTranscript struct {
	Path    string           `json:"path"`
	Type    observe.FileType `json:"type"`
	Target  string           `json:"target,omitempty"`
	Content string           `json:"content,omitempty"`
}

type requestTranscript struct {
	Request string `json:"request"`
	Body    string `json:"body,omitempty"`
	Status  int    `json:"status"`
}

// Transcribe writes out a masked observation. Unless limit is 0, each content
// is cut to so many bytes, with a note that says so.
func Transcribe(masked *observe.Observation, limit int64) (Transcript, error) {
	var failure error
	text := func(c observe.Content) string {
		size := c.Bytes.Len()
		if limit > 0 && size > limit {
			c = observe.Content{Bytes: c.Bytes.Slice(0, limit)}
		}
		data, err := plain(c)
		if err != nil {
			failure = err
		}
		valid := strings.ToValidUTF8(string(data), string(utf8.RuneError))
		if size > c.Bytes.Len() {
			valid += fmt.Sprintf("… (cut from %d bytes)", size)
		}
		return valid
	}
	t := Transcript{Steps: []stepTranscript{}, State: map[string]string{}}
	for _, s := range masked.Steps {
		step := stepTranscript{ID: s.ID, Exit: s.Exit.String(), Stdout: text(s.Stdout), Stderr: text(s.Stderr)}
		if r := s.Response; r != nil {
			step.Response = &responseTranscript{statusOf(r), r.Message, map[string][]string{}, text(r.Body)}
			for _, field := range r.Header {
				step.Response.Headers[field.Name] = append(step.Response.Headers[field.Name], field.Value)
			}
		}
		t.Steps = append(t.Steps, step)
	}
	for _, file := range masked.Files {
		t.Files = append(t.Files, fileTranscript{file.Path, file.Type, file.Target, text(file.Content)})
	}
	for i := range masked.Traffic {
		r := &masked.Traffic[i]
		t.Traffic = append(t.Traffic, requestTranscript{requestLine(r), text(r.Body), r.Status})
	}
	for _, state := range masked.State {
		t.State[state.Name] = text(state.Content)
	}
	return t, failure
}
