// Package normalize masks secrets and places, applies a case's rules to both
// sides alike, and infers rules from an oracle's noise.
package normalize

// Rule is one entry of a normalize list. Exactly one of the fields from Preset
// to Filter is set; With belongs to Replace, and At to Tolerance.
type Rule struct {
	Preset         string
	Replace, With  string
	Mask           string
	Ignore         string
	Unordered      string
	Tolerance, At  string
	IgnoreFiles    []string
	IgnoreHeaders  []string
	CompareHeaders []string
	IgnoreChannel  []string
	Filter         string

	// In limits the rule to channels, or to files that match globs.
	In     []string
	Reason string
	// Source is the file and line on which the rule was written.
	Source string
}

// Hidden says that a rule or an always-on mask hid a difference, with a masked
// excerpt of what each side had.
type Hidden struct {
	Rule      string `json:"rule"`
	Source    string `json:"source,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Channel   string `json:"channel"`
	Step      string `json:"step,omitempty"`
	Path      string `json:"path,omitempty"`
	Oracle    string `json:"oracle"`
	Candidate string `json:"candidate"`
}
