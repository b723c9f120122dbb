// Package differ says where two normalized observations differ. It gives each
// difference a fingerprint, and a cause in the words of package cause.
//
// Baselines store fingerprints, so what a fingerprint covers never changes.
package differ

import (
	"slices"

	"github.com/lockstep/lockstep/internal/cause"
)

// The categories of a difference or a broken expectation.
const (
	FalsePositive = "false_positive"
	FalseNegative = "false_negative"
	Shape         = "shape"
	Latency       = "latency"
	Value         = "value"
)

// Difference is one place at which the sides disagree.
//
// Its text is valid UTF-8, with any other byte written as \xNN, and may hold
// control characters. It is cut to a readable size, and Note says when it was.
type Difference struct {
	Channel string `json:"channel"`
	// Step is empty for files, traffic and state.
	Step string `json:"step,omitempty"`
	// Path is the whole place within the channel, such as "$.id", "out.txt",
	// "out.txt mode" or "#2 POST /v1/notes $.title". It is empty for an exit
	// and for a stream's text.
	Path string `json:"path"`
	// Name is the file or observe script, and Request the number of the request
	// from 1 (the oracle's, or the candidate's for an extra one).
	Name     string `json:"name,omitempty"`
	Request  int    `json:"request,omitempty"`
	Category string `json:"category"`
	// Oracle and Candidate are the two values, or with Line the two runs of lines.
	Oracle    string `json:"oracle"`
	Candidate string `json:"candidate"`
	// Absent names the side that has nothing at this place.
	Absent string `json:"absent,omitempty"`
	// Line and CandidateLine are where differing text starts, from 1. Before
	// and After are a few lines around it on which the sides agree.
	Line          int    `json:"line,omitempty"`
	CandidateLine int    `json:"candidate_line,omitempty"`
	Before        string `json:"before,omitempty"`
	After         string `json:"after,omitempty"`
	Note          string `json:"note,omitempty"`
	// Pictures is set for the first few frames of a case whose pixels differ.
	Pictures *Pictures `json:"pictures,omitempty"`
	// Fingerprint identifies the place and all of the differing content, cut or
	// not, and does not depend on line or request numbers.
	Fingerprint string `json:"fingerprint"`
	// Group is the id of the cause, and Cause its title in the words of this case.
	// AlsoIn has the further groups of a line with several causes.
	Group  string   `json:"group"`
	Cause  string   `json:"cause"`
	AlsoIn []string `json:"also_in,omitempty"`
	// Likeness is set if the group depends on the run's other differences.
	Likeness *cause.Likeness `json:"likeness,omitempty"`
	// Noisy is set when the oracle also differs from itself here.
	Noisy bool `json:"noisy,omitempty"`
	// Pin is set when the baseline accepts this difference.
	Pin *Pin `json:"pin,omitempty"`
	// Own is set while a case is judged, if a failure or a message gives the cause. It is
	// the cause that the difference has by itself. Folds go by it, and older releases listed it.
	Own *cause.Label `json:"-"`
	// Summary is set only while a case is judged, if its differences are listed
	// without bounds. It names the summary that a report has in place of this
	// difference, and is empty if there is none.
	Summary *Summary `json:"-"`
}

// Pictures holds small PNG files: both sides' frames, and one that marks the pixels that differ.
type Pictures struct {
	Oracle     []byte `json:"oracle"`
	Candidate  []byte `json:"candidate"`
	Difference []byte `json:"difference"`
}

// Summary identifies a difference that stands for others.
type Summary struct{ Group, Fingerprint string }

// Pin is the reason for which a difference or a broken expectation is accepted.
type Pin struct {
	// Kind is "todo", "intended" or "oracle-bug".
	Kind    string `json:"kind"`
	Reason  string `json:"reason"`
	Expires string `json:"expires,omitempty"`
}

// Fingerprint returns a short digest of parts that is the same everywhere.
func Fingerprint(parts ...string) string { return cause.Digest(parts...) }

// Group is a set of differences with one cause.
type Group = cause.Group

// Case is the differences of one case.
type Case struct {
	ID          string
	Differences []Difference
}

// Groups gathers the differences that are not pinned by their cause, and sets
// their Group and AlsoIn. It may be called again when there are more cases.
func Groups(cases []Case) []Group {
	labelled := make([]cause.Case, len(cases))
	for i, c := range cases {
		labelled[i].ID = c.ID
		for _, d := range c.Differences {
			if d.Pin == nil {
				labelled[i].Labels = append(labelled[i].Labels, cause.Label{Group: d.Group, Title: d.Cause, AlsoIn: d.AlsoIn, Likeness: d.Likeness, Text: [2]string{d.Oracle, d.Candidate}})
			}
		}
	}
	groups := cause.Groups(labelled)
	for i, c := range cases {
		labels := labelled[i].Labels
		for j := range c.Differences {
			if d := &c.Differences[j]; d.Pin == nil {
				d.setLabel(labels[0])
				labels = labels[1:]
			}
		}
	}
	return groups
}

func (d *Difference) setLabel(l cause.Label) {
	d.Group, d.Cause, d.AlsoIn, d.Likeness = l.Group, l.Title, l.AlsoIn, l.Likeness
}

// follow gives d the cause of the failure that it follows from.
func (d *Difference) follow(l cause.Label) {
	if l.Group != d.Group {
		d.Own = &cause.Label{Group: d.Group, Title: d.Cause, Likeness: d.Likeness}
	}
	d.setLabel(l)
}

// ByItself returns d with the cause that it would have if it followed from nothing.
func (d Difference) ByItself() Difference {
	if d.Own != nil {
		d.setLabel(*d.Own)
		d.Own = nil
	}
	return d
}

func (d *Difference) ownGroup() string {
	if d.Own != nil {
		return d.Own.Group
	}
	return d.Group
}

// In reports whether Groups has put d in the group with this id.
func (d Difference) In(id string) bool { return d.Group == id || slices.Contains(d.AlsoIn, id) }

// GroupIDs returns every id under which some run could list d.
func (d Difference) GroupIDs() []string {
	ids := []string{d.Group}
	if d.Likeness != nil {
		ids = append(cause.WholeIDs(d.Likeness), d.Likeness.Parts...)
	}
	if FoldFingerprint(d) != "" && d.Own == nil {
		ids = append(ids, d.Summary.Group)
	}
	return ids
}

// CoveredBy reports whether the groups with these ids account for all of d. It
// needs no other difference, so an id means the same in every selection of cases.
func (d Difference) CoveredBy(ids []string) bool {
	listed := func(id string) bool { return slices.Contains(ids, id) }
	if FoldFingerprint(d) != "" && d.Own == nil && d.Summary.Group != d.Group && listed(d.Summary.Group) {
		return true
	}
	if d.Likeness == nil {
		return listed(d.Group)
	}
	parts := d.Likeness.Parts
	return slices.ContainsFunc(cause.WholeIDs(d.Likeness), listed) ||
		len(parts) > 0 && !slices.ContainsFunc(parts, func(id string) bool { return !listed(id) })
}
