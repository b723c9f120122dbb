// Package differ says where two normalized observations differ, and groups
// differences by cause.
package differ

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
	// Fingerprint identifies the place and all of the differing content, cut or
	// not, and does not depend on line or request numbers.
	Fingerprint string `json:"fingerprint"`
	// Group is the id of the cause, and Cause its title in the words of this case.
	// AlsoIn has the further groups of a line with several causes.
	Group  string   `json:"group"`
	Cause  string   `json:"cause"`
	AlsoIn []string `json:"also_in,omitempty"`
	// Likeness is set if the group depends on the run's other differences.
	Likeness *Likeness `json:"likeness,omitempty"`
	// Noisy is set when the oracle also differs from itself here.
	Noisy bool `json:"noisy,omitempty"`
	// Pin is set when the baseline accepts this difference.
	Pin *Pin `json:"pin,omitempty"`
}

// Pin is the reason for which a difference or a broken expectation is accepted.
type Pin struct {
	// Kind is "todo", "intended" or "oracle-bug".
	Kind    string `json:"kind"`
	Reason  string `json:"reason"`
	Expires string `json:"expires,omitempty"`
}

// Group is a set of differences with one cause.
type Group struct {
	ID    string   `json:"id"`
	Title string   `json:"title"`
	Cases []string `json:"cases"`
	// Clears counts the cases that have no other cause.
	Clears int `json:"clears"`
}
