package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/runner"
)

// JSON writes the report for programs, one case on each line. It encodes a case
// at a time, so that a large report is never in memory twice.
func JSON(w io.Writer, d *Document) error {
	frame, run := *d, *d.Report
	frame.Report, run.Cases = &run, []*runner.Result{}
	if run.Groups == nil {
		run.Groups = []runner.Group{}
	}
	text, err := encode(frame, "  ")
	if err != nil {
		return err
	}
	// No string holds a raw newline, so this can only be the top-level key.
	const opening = "\n  \"cases\": ["
	head, tail, _ := strings.Cut(text, opening)

	out := bufio.NewWriter(w)
	out.WriteString(head + opening)
	for i, r := range d.Cases {
		result := *r
		if result.Differences == nil {
			result.Differences = []runner.Difference{}
		}
		if text, err = encode(result, ""); err != nil {
			return fmt.Errorf("case %s: %w", r.ID, err)
		}
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString("\n    " + text)
	}
	if len(d.Cases) > 0 {
		out.WriteString("\n  ")
	}
	out.WriteString(tail + "\n")
	return out.Flush()
}

// encode returns JSON that is safe in a terminal or a CI log. The characters
// that it escapes can stand only inside strings, so the value is unchanged.
func encode(value any, indent string) (string, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	text := strings.TrimSuffix(buffer.String(), "\n")
	text = escape(strings.ReplaceAll(text, "\x7f", `\u007f`), func(r rune) bool { return r >= 0x80 && r <= 0xffff && invisible(r) })
	return breakCommands(text, `\u0023`), err
}

// formatVersion is the version of the JSON report that this package reads.
const formatVersion = 1

// Read loads a JSON report. A file that is not a whole and consistent report is
// an error: an empty report would pass.
func Read(path string) (*Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading a report: %w", err)
	}
	defer file.Close()
	d := &Document{Report: &runner.Report{}, path: path}
	err = d.decode(json.NewDecoder(bufio.NewReader(file)))
	if err != nil && d.Version == 0 {
		d.Version = versionOf(file)
	}
	if d.Version > formatVersion {
		return nil, fmt.Errorf("%s has report version %d, and this lockstep reads version %d; upgrade lockstep", path, d.Version, formatVersion)
	}
	if err == nil {
		err = d.validate()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is empty or cut short")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a usable report: %w; write it again with --json", path, err)
	}
	return d, nil
}

// versionOf finds the version of a report whose other keys make no sense, or 0.
func versionOf(file *os.File) int {
	var top struct{ Version int }
	if _, err := file.Seek(0, io.SeekStart); err != nil || json.NewDecoder(file).Decode(&top) != nil {
		return 0
	}
	return top.Version
}

// decode reads the cases one at a time, so that their text is never all in memory.
func (d *Document) decode(decoder *json.Decoder) error {
	if err := expectDelimiter(decoder, '{'); err != nil {
		return err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if key == "cases" {
			err = d.decodeCases(decoder)
		} else {
			err = d.decodeMember(decoder, fmt.Sprint(key))
		}
		if err != nil {
			return err
		}
	}
	if err := expectDelimiter(decoder, '}'); err != nil {
		return err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return errors.New("more follows its end")
	}
	return nil
}

func (d *Document) decodeMember(decoder *json.Decoder, key string) error {
	var value json.RawMessage
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	member, err := json.Marshal(map[string]json.RawMessage{key: value})
	if err != nil {
		return err
	}
	return json.Unmarshal(member, d)
}

func (d *Document) decodeCases(decoder *json.Decoder) error {
	if err := expectDelimiter(decoder, '['); err != nil {
		return err
	}
	d.Cases = []*runner.Result{}
	for decoder.More() {
		r := &runner.Result{}
		if err := decoder.Decode(r); err != nil {
			return err
		}
		d.Cases = append(d.Cases, r)
	}
	return expectDelimiter(decoder, ']')
}

func expectDelimiter(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if err == nil && token != want {
		return fmt.Errorf("expected %q at byte %d", rune(want), decoder.InputOffset())
	}
	return err
}

func (d *Document) validate() error {
	if d.Version != formatVersion || d.Run.Command == "" || d.Cases == nil || d.Summary == nil {
		return errors.New(`it lacks one of "version", "run", "summary" and "cases"`)
	}
	if shard := d.Run.Shard; shard != nil && (shard.Index < 1 || shard.Index > shard.Count) {
		return fmt.Errorf("there is no shard %d/%d", shard.Index, shard.Count)
	}
	found, seen := map[string]int{"total": len(d.Cases)}, map[string]bool{}
	for _, r := range d.Cases {
		if !slices.Contains(verdicts, r.Verdict) {
			return fmt.Errorf("case %q has the unknown verdict %q", r.ID, r.Verdict)
		}
		if seen[r.ID] {
			return fmt.Errorf("it has case %q twice", r.ID)
		}
		seen[r.ID] = true
		found[string(r.Verdict)]++
	}
	for _, key := range append([]runner.Verdict{"total"}, verdicts...) {
		if said, n := d.Summary[string(key)], found[string(key)]; said != n {
			return fmt.Errorf("its summary says %d for %q, but it holds %d", said, key, n)
		}
	}
	return nil
}
