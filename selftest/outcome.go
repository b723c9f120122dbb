// Package selftest proves that a suite is quiet on its oracle and would catch
// a bug: it runs mutants of the oracle through the same runner, masks and
// differ as a candidate.
package selftest

import "github.com/lockstep/lockstep/runner"

// Status says what became of a mutant.
type Status string

// The statuses.
const (
	// Caught is a difference on the mutated channel.
	Caught Status = "caught"
	// Survived is a change that the suite did not see.
	Survived Status = "survived"
	// BlindSpot is a survivor that the suite declares: the rule that hid it has
	// a reason, or is a whitespace preset that hid whitespace.
	BlindSpot Status = "blind_spot"
	// Inconclusive is a mutant that timed out, could not start, or made no change.
	Inconclusive Status = "inconclusive"
)

// Mutant is one changed oracle, and what the suite made of it.
type Mutant struct {
	// Name is the kind of change, such as "stdout-digit", or a user's command.
	Name string `json:"name"`
	// Channel and Case say where the change was made. For a user's command they
	// are those of its first difference, and empty if there was none.
	Channel string `json:"channel"`
	Case    string `json:"case"`
	Caught  bool   `json:"caught"`
	// HiddenBy is the rule that hid the change, and Source where it is written.
	HiddenBy string `json:"hidden_by"`
	Source   string `json:"source,omitempty"`
	Status   Status `json:"status"`
	// Custom marks a command that the user gave.
	Custom bool `json:"custom,omitempty"`
	// Change says what was changed, such as `line 2: "17" became "18"`.
	Change string `json:"change,omitempty"`
	// Reason is that of a blind spot's rule, or why a mutant was inconclusive.
	Reason string `json:"reason,omitempty"`
}

// Score counts the conclusive mutants of one channel.
type Score struct {
	// Channel is "custom" for the user's own mutants.
	Channel    string `json:"channel"`
	Total      int    `json:"total"`
	Caught     int    `json:"caught"`
	Survived   int    `json:"survived"`
	BlindSpots int    `json:"blind_spots"`
}

// Outcome is the result of a selftest.
type Outcome struct {
	// Report compares the oracle with itself. Whatever else fails the selftest
	// is among its notices, so its exit code is that of the whole.
	Report  *runner.Report
	Mutants []Mutant
	Scores  []Score
	// Vacuous lists the cases that a program which does nothing would pass.
	Vacuous []string
}
