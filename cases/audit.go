package cases

import (
	"math"

	"github.com/lockstep/lockstep/internal/keys"
)

// Audit holds the settings of "lockstep audit". A limit of 0 is not set.
type Audit struct {
	// OpenAPI is the path of the description of the routes that should be reached.
	OpenAPI                  string
	MinCoverage, MaxSlowdown float64
	Waive                    []Waiver
}

// Waiver accepts the findings of an audit that have a subject.
type Waiver struct {
	// Subject may hold "*". Kind, unless empty, is the only kind that is waived.
	Subject, Kind, Reason string
	Position              Position
}

// Coverage says how to measure which of the oracle's lines ran. In both fields,
// ${{ coverage }} is a folder for the measurements.
type Coverage struct {
	Env []Variable
	// Report is a script that prints LCOV or a Go profile.
	Report string
}

// FindingKinds lists the kinds of an audit's findings, in order of risk.
func FindingKinds() []string {
	return []string{"differs", "uses_oracle", "unreached", "no_effect", "both_failed", "survivor", "flaky", "skipped", "slower", "uncovered"}
}

var (
	auditKeys    keyTable[Audit]
	waiverKeys   keyTable[Waiver]
	coverageKeys keyTable[Coverage]
)

const waiverExample = "{subject: --debug, reason: dropped on purpose}"

func defineAuditKeys() {
	words := rawType().reads((*decoder).word)
	waiverKeys.define("waiver",
		field("subject", words, func(w *Waiver) *string { return &w.Subject }, "The subject of the findings, in which * stands for any text.").required(waiverExample),
		field("kind", choiceType("kind of finding", "", FindingKinds()...), func(w *Waiver) *string { return &w.Kind }, "Waive only findings of this kind."),
		field("reason", words, func(w *Waiver) *string { return &w.Reason }, "Why the original can be deleted all the same.").required(waiverExample),
	)
	waiver := waiverKeys.asType().reads(func(d *decoder, n *node) Waiver {
		w := Waiver{Position: Position{File: n.File.Name, Line: int(n.Line), Column: int(n.Column)}}
		waiverKeys.decode(d, n, &w)
		return w
	})
	number := func(least, most float64) valueType[float64] {
		return scoreType().reads(func(d *decoder, n *node) float64 { return d.number(n, least, most) })
	}
	auditKeys.define("audit",
		field("openapi", scalar((*decoder).file, (*encoder).file), func(a *Audit) *string { return &a.OpenAPI }, "An OpenAPI description of the routes that the cases should reach."),
		field("min_coverage", number(0, 1), func(a *Audit) *float64 { return &a.MinCoverage }, "The least share of the oracle's lines that the cases must run, from 0 to 1."),
		field("max_slowdown", number(1, math.MaxInt32), func(a *Audit) *float64 { return &a.MaxSlowdown }, "The most time or memory that the candidate may take in any case, as a multiple of the oracle's."),
		field("waive", many(waiver), func(a *Audit) *[]Waiver { return &a.Waive }, "Findings that do not stand in the way, each with a reason."),
	)
	env := envType().reads(func(d *decoder, n *node) []Variable {
		defer d.allow("coverage")()
		return readEnv(d, n)
	})
	coverageKeys.define("coverage",
		field("env", env, func(c *Coverage) *[]Variable { return &c.Env }, "Variables that make the oracle write its measurements under ${{ coverage }}."),
		field("report", scriptType().writes((*encoder).inSuite).withNames("suite", "run", "coverage"), func(c *Coverage) *string { return &c.Report },
			"A script that prints the measurements as LCOV or a Go profile.").required("report: go tool covdata textfmt -i=${{ coverage }} -o /dev/stdout"),
	)
}

func auditKey() keyEntry[Suite] {
	return custom[Suite]("audit", "The settings of lockstep audit.", keys.Ref("audit")).at(middle).
		reads(func(d *decoder, n *node, s *Suite) { auditKeys.decode(d, n, &s.Audit) })
}

func coverageKey() keyEntry[Side] {
	coverage := coverageKeys.asPointer()
	return field("coverage", coverage, func(s *Side) **Coverage { return &s.Coverage }, "How lockstep audit measures which of the oracle's lines the cases run.").last().
		reads(func(d *decoder, n *node, s *Side) {
			if d.owner != "the oracle" {
				fail(d.errorf(n, `"coverage" does not apply to %s`, d.owner).Hint("give it to the oracle, whose lines say what the cases leave out"))
			}
			s.Coverage = coverage.read(d, n)
		})
}
