package cases

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// importBytes bounds a recording, which is held in memory.
const importBytes = 1 << 30

// ImportOptions say what to take from a recording.
type ImportOptions struct {
	// Hosts keeps only the requests of a HAR file that went to these hosts. A
	// host may have a port, or be a glob such as *.example.com.
	Hosts []string
	// Program is the program that the command lines call. The default is the
	// one that most of them start with.
	Program string
}

// Import turns a HAR file, or a text file of command lines, into a suite that
// has no sides. Each credential becomes ${{ env.NAME }}. The notes tell the user
// what was left out, and what must be given to run the cases.
func Import(path string, options ImportOptions) (suite *Suite, notes []string, err error) {
	im, err := readRecording(path, options, func(im *importer, data []byte) error { return im.run(path, data) })
	if err != nil {
		return nil, nil, err
	}
	return im.suite, im.notes, nil
}

// readRecording gives read the content of a file, and an importer for it.
func readRecording(path string, options ImportOptions, read func(*importer, []byte) error) (*importer, error) {
	data, err := source.Read(path, importBytes)
	if errors.Is(err, source.ErrTooLarge) {
		return nil, &Error{File: path, Message: "the file is larger than 1 GiB", Remedy: "export fewer requests, or leave out the responses' content"}
	} else if err != nil {
		return nil, &Error{File: path, Message: "cannot read it: " + source.Cause(err).Error()}
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	im := &importer{options: options, redactor: secret.NewRedactor(), suite: &Suite{Dir: dir, Limits: observe.DefaultLimits(), Gate: defaultGate()}}
	err = read(im, data)
	// Any line of a recording may hold a credential.
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Source = ""
	}
	return im, err
}

type importer struct {
	options  ImportOptions
	file     *source.File
	redactor *secret.Redactor
	suite    *Suite
	notes    []string
	// entries are those of a HAR file.
	entries []harEntry
	// omitted lists, by reason, the places that gave no case or only part of one.
	omitted map[string][]string
	reasons []string
	ids     map[string]int
}

func (im *importer) run(path string, data []byte) (err error) {
	defer catch(&err)
	convert := im.open(path, data)
	// The first pass only shows the redactor every credential.
	for range 2 {
		im.redactor.EndLearning()
		im.suite.Cases, im.omitted, im.reasons, im.ids = nil, map[string][]string{}, nil, map[string]int{}
		convert()
	}
	for _, reason := range im.reasons {
		im.notes = append(im.notes, reason+": "+firstFew(im.omitted[reason], 5))
	}
	if len(im.suite.Cases) == 0 {
		return im.file.Errorf(0, 0, "there is nothing to import").Hint("%s", cmp.Or(strings.Join(im.notes, "; "), "give a HAR file, or a text file with a command on each line"))
	}
	var variables []string
	if variables, im.suite.Secrets = im.redactor.Names(); variables != nil {
		im.notes = append(im.notes, "credentials were not written; set these variables to run the cases: "+strings.Join(variables, ", "))
	}
	im.suite.Sources = append(im.suite.Sources, im.file.Path)
	return nil
}

func firstFew(items []string, most int) string {
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, ", ")
}

// open decides what kind of file this is, and reads it. It returns the function that
// makes the cases, which is called once for each pass.
func (im *importer) open(path string, data []byte) (convert func()) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return im.fromZippedHAR(path, data)
	}
	namedJSON := strings.EqualFold(filepath.Ext(path), ".har") || source.IsJSON(path)
	file, err := source.Decode(path, data)
	if err != nil && !namedJSON {
		return im.fromRawLines(path, data, err)
	}
	im.file = must(file, err)
	switch {
	case namedJSON, startsAsJSON(im.file.Text):
		return im.fromHAR(os.DirFS(im.file.Dir))
	default:
		return im.fromLines()
	}
}

// startsAsJSON tells an object from a group of shell commands.
func startsAsJSON(text string) bool {
	rest, found := strings.CutPrefix(strings.TrimSpace(text), "{")
	return found && strings.HasPrefix(strings.TrimSpace(rest), `"`)
}

func (im *importer) omit(reason, place string) {
	if im.omitted[reason] == nil {
		im.reasons = append(im.reasons, reason)
	}
	im.omitted[reason] = append(im.omitted[reason], place)
}

// add gives c an id made of words, which must hold no credential.
func (im *importer) add(c *Case, words ...string) {
	base := cmp.Or(slug([]string{placeholderPattern().ReplaceAllString(strings.Join(words, " "), " ")}), "bare")
	for c.ID = base; im.ids[c.ID] > 0; c.ID = fmt.Sprintf("%s-%d", base, im.ids[base]) {
		im.ids[base]++
	}
	im.ids[c.ID] = 1
	im.suite.Cases = append(im.suite.Cases, c)
}
