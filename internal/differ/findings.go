package differ

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// The sides, as Difference.Absent names them.
const (
	oracleSide    = "oracle"
	candidateSide = "candidate"
)

// A section is a stream, a response, the files, the traffic or the state. It lists
// at most listedOfCause differences of one cause, and listedInAll in all. The rest
// become one fold for each cause, and after foldsByCause folds a single last one.
const (
	listedOfCause = 100
	listedInAll   = 200
	foldsByCause  = 20
)

const noteCut = "cut to the part that differs"

// pathBytes leaves room for a JSONPath of the greatest depth.
const pathBytes = 16 << 10

// site is a place that holds content.
type site struct {
	channel, step, name string
	request             int
	// path is the place as it is shown, anchor as it is fingerprinted, and
	// subject as causes name it, without the data of one case.
	path, anchor, subject string
}

// within returns the site of a part of s.
func (s site) within(part string) site {
	s.path, s.anchor, s.subject = observe.JoinWords(s.path, part), s.anchor+"\x00"+part, observe.JoinWords(s.subject, part)
	return s
}

// finding is a difference that has yet to be given its site.
type finding struct {
	Difference
	// identity is what the fingerprint covers besides the site.
	identity []string
	cause    cause.Cause
	// message is a closer cause, for a line of stderr that starts with a location.
	message *cause.Cause
	// lacking names the side that has less here.
	lacking string
	// uncut gives both texts of a finding that has only a part of them.
	uncut func() (oracle, candidate []byte)
}

// valueFinding describes two values, of which either may be nil for absent.
func valueFinding(oracle, candidate *string) finding {
	f := finding{Difference: Difference{Category: Shape}}
	var cut bool
	switch {
	case oracle == nil:
		f.Absent, f.lacking, f.identity = oracleSide, oracleSide, []string{"extra", *candidate}
		f.Candidate, cut = textdiff.Excerpt([]byte(*candidate))
	case candidate == nil:
		f.Absent, f.lacking, f.identity = candidateSide, candidateSide, []string{"missing", *oracle}
		f.Oracle, cut = textdiff.Excerpt([]byte(*oracle))
	default:
		f.Category, f.identity = Value, []string{"changed", *oracle, *candidate}
		f.Oracle, f.Candidate, cut = textdiff.FocusText(*oracle, *candidate)
	}
	if cut {
		f.Note, f.uncut = noteCut, func() (a, b []byte) { return []byte(*cmp.Or(oracle, new(""))), []byte(*cmp.Or(candidate, new(""))) }
	}
	return f
}

// presence returns "extra" or "missing", as seen from the candidate, or "".
func (f *finding) presence() string {
	switch f.lacking {
	case oracleSide:
		return "extra"
	case candidateSide:
		return "missing"
	}
	return ""
}

func (f *finding) remark(note string) {
	if f.Note != "" {
		note += "; " + f.Note
	}
	f.Note = note
}

// findings collects the differences of a case, section by section.
type findings struct {
	list []Difference
	// repeats counts fingerprints, so that the same difference twice is two.
	repeats map[string]int
	// failure is that of the current step, and first the earliest of the case. Either may be nil.
	failure, first *failure

	// oneCause gives the rest of a section the cause of its first text difference.
	oneCause bool
	leading  *finding

	// unfolded lists every difference, also those that belong in a fold, and whole cuts none.
	unfolded, whole bool

	// pictures counts the frames of images that differ.
	pictures int

	listed  int
	ofCause map[string]int
	folds   []*fold
}

// fold stands for differences that are not listed, and shows the first.
type fold struct {
	Difference
	count int
	// id is set when the section ends.
	id Summary
}

func (fs *findings) add(s site, f finding) {
	d := f.Difference
	d.Channel, d.Step, d.Name, d.Request = s.channel, s.step, textdiff.Readable([]byte(s.name)), s.request
	d.Path = textdiff.Readable([]byte(textdiff.Shorten(observe.JoinWords(s.path, d.Path), pathBytes)))

	if fs.whole && f.uncut != nil {
		oracle, candidate := f.uncut()
		note, _, _ := strings.Cut(d.Note, noteCut)
		d.Oracle, d.Candidate, d.Note = textdiff.Readable(oracle), textdiff.Readable(candidate), strings.TrimSuffix(note, "; ")
	}

	why := f.cause.In(s.channel)
	if fs.failure.ends(s, f) {
		why = *fs.failure.ending
	} else if fs.oneCause && f.Line > 0 {
		fs.leading = cmp.Or(fs.leading, &f)
		why, f.message = fs.leading.cause.In(s.channel), fs.leading.message
	}
	d.setLabel(why.Label())
	own := d.Group
	if fs.failure.explains(s, f) {
		d.follow(fs.failure.cause().Label())
	} else if fs.first != fs.failure && fs.first.outlasts(f) {
		d.follow(fs.first.cause().Label())
	} else if f.message != nil {
		d.follow(f.message.Label())
	}

	if fs.repeats == nil {
		fs.repeats, fs.ofCause = map[string]int{}, map[string]int{}
	}
	d.Fingerprint = Fingerprint(append([]string{s.channel, s.step, s.anchor}, f.identity...)...)
	if fs.listed >= listedInAll || fs.ofCause[own] >= listedOfCause {
		into := fs.fold(d)
		if !fs.unfolded {
			return
		}
		d.Summary = &into.id
	} else {
		fs.listed++
		fs.ofCause[own]++
	}
	if fs.unfolded && d.Summary == nil {
		d.Summary = new(Summary)
	}
	if fs.repeats[d.Fingerprint]++; fs.repeats[d.Fingerprint] > 1 {
		d.Fingerprint = Fingerprint(d.Fingerprint, strconv.Itoa(fs.repeats[d.Fingerprint]))
	}
	fs.list = append(fs.list, d)
}

func (fs *findings) fold(d Difference) *fold {
	for i, f := range fs.folds {
		if f.ownGroup() == d.ownGroup() || i == foldsByCause {
			f.count++
			f.Fingerprint, f.Noisy = Fingerprint(f.Fingerprint, d.Fingerprint), f.Noisy && d.Noisy
			return f
		}
	}
	if len(fs.folds) == foldsByCause {
		d.setManyKinds()
	}
	fs.folds = append(fs.folds, &fold{Difference: d, count: 1})
	return fs.folds[len(fs.folds)-1]
}

// endSection lists the folds, and starts counting afresh.
func (fs *findings) endSection() {
	for _, f := range fs.folds {
		if f.id = (Summary{f.ownGroup(), f.Fingerprint}); !fs.unfolded {
			fs.list = append(fs.list, f.summary())
		}
	}
	fs.listed, fs.folds, fs.oneCause, fs.leading = 0, nil, false, nil
	clear(fs.ofCause)
}
