package expect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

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
		e.check(at, false, func() breach { return breach{category: differ.Shape, expected: awaitsPerson, actual: reason} })
		return
	}
	e.judged++
	e.points += *score
	e.check(at, j.Min == nil || *score >= *j.Min, func() breach {
		expected, actual := fmt.Sprintf("a score of at least %g", *j.Min), fmt.Sprintf("%g", *score)
		// A model words its reason anew each time, so that is no part of the identity.
		identity := []string{expected, rubric, actual}
		if reason != "" {
			actual += ": " + reason
		}
		return breach{differ.Value, expected, actual, identity, nil}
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
