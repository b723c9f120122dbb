package expect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

const awaitsPerson = "a score from a person"

// Unscored reports whether the failure is only that nobody has scored the
// output yet. Such a failure says nothing about the side, and cannot be accepted.
func (f Failure) Unscored() bool { return f.Channel == channelJudge && f.Expected == awaitsPerson }

// judge counts judge n of a step as one expectation.
func (e *evaluation) judge(ctx context.Context, j Judge, n int, step string) {
	rubric := j.Rubric
	j.Rubric = e.env.Mask(e.expand(rubric))
	if e.env.Judge == nil {
		e.fault(errors.New("a judge cannot be used here"))
	}
	if e.err != nil {
		return
	}
	score, reason, err := e.env.Judge(ctx, j, step)
	if err != nil {
		e.err = err
		return
	}
	at := place{channelJudge, step, ""}
	if n > 0 {
		at.path = "#" + strconv.Itoa(n+1)
	}
	if score == nil {
		e.unscored = true
		e.check(at, false, func() violation { return violation{category: differ.Shape, expected: awaitsPerson, actual: reason} })
		return
	}
	e.judged++
	e.points += *score
	e.check(at, j.Min == nil || *score >= *j.Min, func() violation {
		expected, actual := fmt.Sprintf("a score of at least %g", *j.Min), fmt.Sprintf("%g", *score)
		// A model's reason varies between runs, so the fingerprint leaves it out.
		identity := []string{expected, rubric, actual}
		if reason != "" {
			actual += ": " + reason
		}
		return violation{differ.Value, expected, actual, identity, nil}
	})
}

// Panel gets scores from commands and from people. It is safe for concurrent use.
type Panel struct {
	// Dir is the suite's folder, and ScoresPath the file of people's scores.
	Dir, ScoresPath string
	// Run runs a judge's script and returns its stdout.
	Run func(ctx context.Context, script string, stdin []byte) ([]byte, error)

	load    sync.Once
	scores  scores
	loadErr error
}

// Subject is what a judge is told of a case. Its text is masked.
type Subject struct {
	ID    string `json:"id"`
	Notes string `json:"notes,omitempty"`
	// Inputs holds what each step was given.
	Inputs []Input `json:"inputs"`
	// Side is for messages alone: a judge must not know which side it scores.
	Side string `json:"-"`
	// Step is the id of the step to judge, and empty for the whole case.
	Step string `json:"step,omitempty"`
	// Normalized, if set, returns the observation by which people's scores are keyed.
	Normalized func() (*observe.Observation, error) `json:"-"`
}

// Score returns a judge's score of a masked observation, and the reason for it.
// The score is nil when a person has yet to give one.
func (p *Panel) Score(ctx context.Context, j Judge, c Subject, masked *observe.Observation) (*float64, string, error) {
	if j.Human {
		return p.lookUp(j, c, masked)
	}
	transcript, err := Transcribe(masked, 0)
	if err != nil {
		return nil, "", err
	}
	var request bytes.Buffer
	encoder := json.NewEncoder(&request)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(struct {
		Version    int        `json:"version"`
		Case       Subject    `json:"case"`
		Rubric     string     `json:"rubric"`
		Transcript Transcript `json:"transcript"`
	}{1, c, j.Rubric, transcript})
	if err != nil {
		return nil, "", err
	}
	output, err := p.Run(ctx, j.Command, request.Bytes())
	if err != nil {
		return nil, "", fmt.Errorf("the judge %q failed: %w", j.Command, err)
	}
	var verdict struct {
		Score  *float64 `json:"score"`
		Reason string   `json:"reason"`
	}
	if json.Unmarshal(output, &verdict) != nil || verdict.Score == nil || !onScale(*verdict.Score) {
		// Cutting the output could halve a secret before the caller masks it.
		printed := "nothing"
		if output = bytes.TrimSpace(output); len(output) > 300 {
			printed = fmt.Sprintf("%d bytes of something else", len(output))
		} else if len(output) > 0 {
			printed = string(output)
		}
		return nil, "", fmt.Errorf(`the judge %q must print {"score": 0-%d, "reason": "..."}, and printed %s`, j.Command, MaxScore, printed)
	}
	return verdict.Score, verdict.Reason, nil
}

// Transcript is an observation as a judge or an auditor reads it. Bytes that
// are not UTF-8 read as U+FFFD.
type Transcript struct {
	Steps   []stepTranscript    `json:"steps"`
	Files   []fileTranscript    `json:"files,omitempty"`
	Traffic []requestTranscript `json:"traffic,omitempty"`
	State   map[string]string   `json:"state,omitempty"`
	Calls   []callTranscript    `json:"calls,omitempty"`
}

// Input is what one step was given.
type Input struct {
	Step    string          `json:"step"`
	Args    []string        `json:"args,omitempty"`
	Shell   string          `json:"shell,omitempty"`
	Stdin   string          `json:"stdin,omitempty"`
	Dialog  string          `json:"dialog,omitempty"`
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

type callTranscript struct {
	Call  string `json:"call"`
	Stdin string `json:"stdin,omitempty"`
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
				// A judge must not learn from the handshake which server it is scoring.
				if strings.HasPrefix(field.Name, observe.MCPPrefix) {
					continue
				}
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
		t.Traffic = append(t.Traffic, requestTranscript{lineWithQuery(r), text(r.Body), r.Status})
	}
	for _, call := range masked.Calls {
		t.Calls = append(t.Calls, callTranscript{call.Line(), text(call.Stdin)})
	}
	for _, state := range masked.State {
		t.State[state.Name] = text(state.Content)
	}
	return t, failure
}
