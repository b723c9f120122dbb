package terminal

import (
	"maps"
	"slices"
	"strings"
)

// Drawing says how a program drew, beyond what its transcript holds.
type Drawing struct {
	// Escapes are the sequences that it used, sorted.
	Escapes []string
	// Erased is the text that was gone again before the next input, and Lasting those
	// of them that stayed long enough to be read.
	Erased, Lasting []string
	// Cut is set when Erased lacks some.
	Cut bool
}

const (
	mostEscapes, mostErased = 200, 200
	// nearBytes and mostSearched bound the search for runs in a long text.
	nearBytes, mostSearched = 4 << 10, 256 << 20
	// lastingGlances is how often a text must be seen to count as lasting.
	lastingGlances = 4
)

// drawing follows the runs of text, each of which is printed without a move of the cursor.
type drawing struct {
	Drawing
	escapes map[string]bool
	run     []byte
	// runs are those since the transcript last took the screen.
	runs    []string
	glances map[string]int
}

func (d *drawing) noteEscape(name string) {
	if d.escapes == nil {
		d.escapes = map[string]bool{}
	}
	if len(d.escapes) < mostEscapes && len(name) < 80 {
		d.escapes[name] = true
	}
}

func (d *drawing) endRun() {
	if run := strings.TrimSpace(string(d.run)); run != "" {
		d.runs = append(d.runs, run)
	}
	d.run = d.run[:0]
}

// settle finds the runs that are not in the text that was recorded.
func (d *drawing) settle(recorded func() string) {
	if d.endRun(); len(d.runs) == 0 {
		return
	}
	text, from, searched := recorded(), 0, 0
	for _, run := range d.runs {
		// Most runs come in the order of the text, which keeps the search short.
		if at := strings.Index(text[from:min(from+len(run)+nearBytes, len(text))], run); at >= 0 {
			from += at
			continue
		}
		lasting := d.glances[run] >= lastingGlances
		if slices.Contains(d.Erased, run) && (!lasting || slices.Contains(d.Lasting, run)) {
			continue
		}
		if !lasting && (len(d.Erased) >= mostErased || searched > mostSearched) {
			d.Cut = true
		} else if searched += len(text); strings.Contains(text, run) {
			from = strings.Index(text, run)
		} else if d.Erased = append(d.Erased, run); lasting {
			d.Lasting = append(d.Lasting, run)
		}
	}
	d.runs, d.glances = nil, nil
}

// Glance notes what is on the screen while the program rests.
func (t *Terminal) Glance() {
	d, text := &t.drawing, plainText(t.view().rows)
	if d.glances == nil {
		d.glances = map[string]int{}
	}
	latest := append(slices.Clone(d.runs[max(0, len(d.runs)-mostErased):]), strings.TrimSpace(string(d.run)))
	for _, run := range slices.Compact(slices.Sorted(slices.Values(latest))) {
		if strings.Contains(text, run) {
			d.glances[run]++
		}
	}
}

// Drawing is for after Transcript.
func (t *Terminal) Drawing() Drawing {
	d := t.drawing.Drawing
	rows := make([]row, len(d.Erased))
	for i, run := range d.Erased {
		rows[i].text = run
	}
	// A secret may be spread over several runs.
	safe := Drawing{Escapes: slices.Sorted(maps.Keys(t.drawing.escapes)), Erased: written(rows, t.secrets), Cut: d.Cut}
	for _, run := range d.Lasting {
		safe.Lasting = append(safe.Lasting, safe.Erased[slices.Index(d.Erased, run)])
	}
	return safe
}
