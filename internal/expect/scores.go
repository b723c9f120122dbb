package expect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

// scores holds people's scores by case id and fingerprint.
type scores map[[2]string]givenScore

type givenScore struct {
	score  float64
	reason string
}

func (p *Panel) lookUp(j Judge, c Subject, masked *observe.Observation) (*float64, string, error) {
	if p.ScoresPath == "" {
		return nil, "", errors.New(`a human judge needs a file for its scores: add "gate: {scores: scores.yaml}" to the suite`)
	}
	name := p.ScoresPath
	if relative, err := filepath.Rel(p.Dir, name); err == nil {
		name = relative
	}
	p.load.Do(func() { p.scores, p.loadErr = readScores(p.ScoresPath, name) })
	if p.loadErr != nil {
		return nil, "", p.loadErr
	}
	stable := masked
	if c.Normalized != nil {
		var err error
		if stable, err = c.Normalized(); err != nil {
			return nil, "", err
		}
	}
	fingerprint, err := outputFingerprint(stable, j.Rubric, c.Step)
	if err != nil {
		return nil, "", err
	}
	if given, ok := p.scores[[2]string{c.ID, fingerprint}]; ok {
		return &given.score, given.reason, nil
	}
	var shown strings.Builder
	for i := range masked.Steps {
		step := &masked.Steps[i]
		content := step.Stdout
		if step.Response != nil {
			content = step.Response.Body
		}
		text, err := plain(content)
		if err != nil {
			return nil, "", err
		}
		shown.WriteString("\n" + strings.TrimSuffix(string(text), "\n"))
	}
	return nil, fmt.Sprintf("none yet: add %q: {%q: SCORE} to %s, for this output:%s", c.ID, fingerprint, name, &shown), nil
}

// outputFingerprint identifies what a person read and was asked. Headers are
// left out, as they carry dates and request ids.
func outputFingerprint(o *observe.Observation, rubric, step string) (string, error) {
	e := newEvaluation(o, Env{})
	parts := []string{"score", rubric, step}
	for i := range o.Steps {
		s := &o.Steps[i]
		parts = append(parts, ending(s), e.canonical(s.Stdout), e.canonical(s.Stderr))
		if s.Response != nil {
			parts = append(parts, s.Response.Message, e.canonical(s.Response.Body))
		}
	}
	for _, file := range o.Files {
		parts = append(parts, file.Path, file.Target, e.canonical(file.Content))
	}
	for _, state := range o.State {
		parts = append(parts, state.Name, e.canonical(state.Content))
	}
	for _, call := range o.Calls {
		parts = append(parts, call.Line(), e.canonical(call.Stdin))
	}
	parts = append(parts, e.stableRequests(e.everyRequest()))
	return differ.Fingerprint(parts...), e.err
}

// readScores reads nodes, because a fingerprint such as 123e45 would decode as
// a number.
func readScores(path, name string) (scores, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	wrong := func(n *yaml.Node, problem string) error {
		return fmt.Errorf("%s:%d:%d: %s", name, n.Line, n.Column, problem)
	}
	const form = "write CASE: {FINGERPRINT: SCORE}"
	root, all := document.Content[0], scores{}
	if root.Kind != yaml.MappingNode {
		return nil, wrong(root, form)
	}
	for i := 0; i < len(root.Content); i += 2 {
		id, outputs := root.Content[i], root.Content[i+1]
		if outputs.Kind != yaml.MappingNode {
			return nil, wrong(outputs, form)
		}
		for k := 0; k < len(outputs.Content); k += 2 {
			key := [2]string{id.Value, outputs.Content[k].Value}
			given, ok := parseScore(outputs.Content[k+1])
			if !ok {
				return nil, wrong(outputs.Content[k+1], fmt.Sprintf("a score is a number from 0 to %d, or {score:, reason:}", MaxScore))
			}
			if earlier, twice := all[key]; twice && earlier.score != given.score {
				return nil, wrong(outputs.Content[k], "this output has another score above; keep one")
			}
			all[key] = given
		}
	}
	return all, nil
}

func parseScore(n *yaml.Node) (given givenScore, ok bool) {
	text := n.Value
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		switch value := n.Content[i+1].Value; n.Content[i].Value {
		case "score":
			text = value
		case "reason":
			given.reason = value
		default:
			return given, false
		}
	}
	var err error
	given.score, err = strconv.ParseFloat(text, 64)
	return given, err == nil && onScale(given.score)
}
