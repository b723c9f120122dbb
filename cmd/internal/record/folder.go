package record

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/atomicfile"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

const (
	inputsFolder = "inputs"
	// Text up to inlineBytes is written in its case if no other case has it. Text up
	// to tinyBytes always is, since it is no longer than a file's name.
	inlineBytes, tinyBytes = 1 << 10, 16
)

// A destination is the folder of one recorded suite.
type destination struct {
	folder string
	// subject is the program's name, or theService.
	subject string
}

func (p *destination) suitePath() string { return filepath.Join(p.folder, "lockstep.yaml") }

// header is the line by which a recording knows its own suite.
func (p *destination) header() string {
	return fmt.Sprintf("# Calls of %s, from \"lockstep record\". Recording again adds cases, and keeps your changes.\n", p.subject)
}

// storedIDs returns the ids of an earlier recording, or nil if there is none. It
// refuses a folder that holds another suite, or that cannot be written.
func (p *destination) storedIDs() (map[string]bool, error) {
	const advice = "choose another folder"
	existing := p.folder
	for _, err := os.Lstat(existing); err != nil && existing != filepath.Dir(existing); _, err = os.Lstat(existing) {
		existing = filepath.Dir(existing)
	}
	if info, err := os.Stat(existing); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("--out: %s is not a folder; %s", existing, advice)
	} else if err := unix.Access(existing, unix.W_OK); err != nil {
		return nil, fmt.Errorf("--out: %s cannot be written: %w", existing, err)
	}
	for _, name := range keys.SuiteFiles[1:] {
		if _, err := os.Lstat(filepath.Join(p.folder, name)); err == nil {
			return nil, fmt.Errorf("--out: %s holds the suite %s, which is not a recording; %s", p.folder, name, advice)
		}
	}
	text, err := os.ReadFile(p.suitePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	if !bytes.Contains(text, []byte(strings.TrimSpace(p.header()))) {
		return nil, fmt.Errorf("--out: %s is not a recording of %s, and is left as it is; %s", p.suitePath(), p.subject, advice)
	}
	suite, err := cases.Load(p.suitePath())
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, c := range suite.Cases {
		ids[c.ID] = true
	}
	return ids, nil
}

// save replays the new cases of a program, and adds them to its folder.
func (r *recorder) save(ctx context.Context, p *program) (summary Summary, err error) {
	v := newConverter(p)
	list, err := v.convert()
	if err != nil {
		return summary, err
	}
	stored, err := p.storedIDs()
	if err != nil {
		return summary, err
	}
	summary = Summary{Program: p.Name, Folder: p.folder, Calls: len(p.calls), Cases: len(list)}
	list = slices.DeleteFunc(list, func(c *cases.Case) bool { return stored[c.ID] })
	if summary.New = len(list); len(list) == 0 {
		return summary, nil
	}
	suite, err := r.newSuite(p, list)
	if err != nil {
		return summary, err
	}
	suite.Secrets, _ = v.redactor.Names()
	summary.Secrets = suite.Secrets
	if err := p.storeInputs(list, v.inputs); err != nil {
		return summary, err
	}
	var longest time.Duration
	for _, c := range p.calls {
		longest = max(longest, c.Ended.Sub(c.Started))
	}
	err = r.replayAndWrite(ctx, &p.destination, suite, v.redactor.Values(), longest, stored != nil, &summary)
	return summary, err
}

// replayAndWrite adds the cases of suite to the folder, with what a replay shows of them.
// longest is the time of the slowest step.
func (r *recorder) replayAndWrite(ctx context.Context, p *destination, suite *cases.Suite, secrets map[string]string, longest time.Duration, extend bool, summary *Summary) error {
	replayed, err := r.replay(ctx, p, suite, secrets, longest, summary)
	if err != nil {
		r.notify("the cases of %s were saved, but not replayed: %v", p.subject, err)
	}
	for _, c := range suite.Cases {
		if c.Skip != "" {
			summary.Skipped = append(summary.Skipped, [2]string{c.ID, c.Skip})
		}
	}
	if extend {
		err = cases.AppendAll(p.suitePath(), suite)
	} else {
		err = p.write(p.suitePath(), suite, suite.Cases)
	}
	if err == nil && len(replayed.rules) > 0 {
		err = replayed.suite.WriteNoise(replayed.rules)
	}
	return err
}

// newSuite returns a suite in the current folder, so that the path of an oracle
// within the project is written as a relative one.
func (r *recorder) newSuite(p *program, list []*cases.Case) (*cases.Suite, error) {
	suite, err := cases.OneOff(nil, nil, nil)
	if err != nil {
		return nil, err
	}
	suite.Cases, suite.Oracle.Command = list, []string{placeholder.Literal(p.given)}
	if strings.Contains(p.given, "/") {
		suite.Oracle.Command[0] = placeholder.Literal(p.Path)
	}
	// With "program", messages of both sides start with one name. But a program
	// that looks for its files beside $0 would not find them.
	if !slices.ContainsFunc(p.calls, func(c *call) bool { return c.UsesOwnFiles }) && (p.Interpreter == "" || !r.Shim) {
		suite.Program = p.Name
	}
	return suite, nil
}

func (p *destination) write(path string, suite *cases.Suite, list []*cases.Case) error {
	text, err := suite.Export(path, list, nil)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append([]byte(p.header()), text...))
}

// storeInputs writes short text into the cases, and other content into files.
func (p *program) storeInputs(list []*cases.Case, inputs map[string]string) error {
	dir, err := filepath.Abs(p.folder)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	uses := map[string][]*cases.Data{}
	for _, c := range list {
		uses[c.Steps[0].Stdin.File] = append(uses[c.Steps[0].Stdin.File], &c.Steps[0].Stdin)
		for i, file := range c.Files {
			uses[file.Data.File] = append(uses[file.Data.File], &c.Files[i].Data)
		}
	}
	delete(uses, "")
	unusual := func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }
	for name, places := range uses {
		content, path := inputs[filepath.Base(name)], filepath.Join(dir, name)
		data := cases.Data{File: placeholder.Literal(path)}
		_, missing := os.Stat(path)
		short := len(content) <= tinyBytes || len(content) <= inlineBytes && len(places) == 1 && missing != nil
		if short && isText(content) && !strings.ContainsFunc(content, unusual) {
			data = cases.Data{Text: placeholder.Literal(content)}
		} else if missing != nil {
			if err := writeInput(path, content); err != nil {
				return err
			}
		}
		for _, place := range places {
			*place = data
		}
	}
	return nil
}

func writeInput(path, content string) error {
	if err := os.Mkdir(filepath.Dir(path), 0o755); err == nil {
		// Git must not change the line ends of an input.
		if err := atomicfile.Write(filepath.Join(filepath.Dir(path), ".gitattributes"), []byte("* -text\n")); err != nil {
			return err
		}
	}
	return atomicfile.Write(path, []byte(content))
}
