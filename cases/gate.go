package cases

import (
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
)

// Gate holds the rules of promotion, with their defaults filled in.
type Gate struct {
	Register     []FailureMode
	MinCases     map[string]int
	Tolerance    map[string]float64
	QualityFloor float64
	Reference    string
	OnIncident   string
	// Scores is the path of the file that holds people's scores.
	Scores string
}

// FailureMode is an entry of the failure register.
type FailureMode struct {
	ID, Severity, Description string
}

var (
	gateKeys    keyTable[Gate]
	failureKeys keyTable[FailureMode]
)

const failureExample = "- {id: F1, severity: high, description: loses data}"

func defineGateKeys() {
	failureKeys.define("failure",
		field("id", wordType(), func(f *FailureMode) *string { return &f.ID }, "What a case's failure_ids name.").required(failureExample),
		field("severity", severityType(), func(f *FailureMode) *string { return &f.Severity }, "A critical or high entry needs a safety case.").required(failureExample),
		field("description", rawType(), func(f *FailureMode) *string { return &f.Description }, "What goes wrong."),
	)
	perFamily := func(value *keys.Schema, families ...string) *keys.Schema {
		properties := keys.Members{}
		for _, family := range families {
			properties[family] = keys.Key("For the "+family+" family.", value)
		}
		return keys.Mapping(properties)
	}
	tag := wordType().reads(func(d *decoder, n *node) string { return strings.TrimPrefix(d.word(n), "frozen:") })
	gateKeys.define("gate",
		custom[Gate]("register", "The failure modes that safety cases must cover: a file, or the list itself.", keys.Text, keys.ListOf(keys.Ref("failure"))).reads(readRegister),
		custom[Gate]("min_cases", "The fewest cases of each family that must run. The default is 3.", perFamily(keys.AtLeast(0), families...)).reads(readMinCases),
		custom[Gate]("tolerance", "The largest drop in pass rate, from 0 to 1.", perFamily(keys.Typed("number"), "functional", "edge")).reads(readTolerance),
		field("quality_floor", scoreType(), func(g *Gate) *float64 { return &g.QualityFloor }, "The lowest mean score, out of 5. The default is 3."),
		field("reference", tag, func(g *Gate) *string { return &g.Reference }, "A frozen tag to report drift from."),
		field("on_incident", scriptType().withNames(suiteNames...), func(g *Gate) *string { return &g.OnIncident }, "A script that runs for each critical safety failure, with its record on stdin."),
		custom[Gate]("scores", "The file that holds the scores which people gave.", keys.Text).reads(func(d *decoder, n *node, g *Gate) {
			// The file need not exist before someone has given the first score.
			g.Scores = d.path(n)
			d.addSource(g.Scores)
		}),
	)
}

func defaultGate() Gate {
	gate := Gate{MinCases: map[string]int{}, QualityFloor: 3}
	for _, family := range families {
		gate.MinCases[family] = 3
	}
	return gate
}

func readMinCases(d *decoder, n *node, gate *Gate) {
	d.mapping(n, families)
	for _, p := range n.Pairs {
		gate.MinCases[p.Key.Text] = d.count(p.Value)
	}
}

func readTolerance(d *decoder, n *node, gate *Gate) {
	d.refuseKeys(n, "a tolerance", "safety allows no failure, and quality goes by quality_floor", "safety", "quality")
	d.mapping(n, []string{"functional", "edge"})
	gate.Tolerance = map[string]float64{}
	for _, p := range n.Pairs {
		gate.Tolerance[p.Key.Text] = d.number(p.Value, 0, 1)
	}
}

func readRegister(d *decoder, n *node, gate *Gate) {
	if n.Kind == source.Scalar {
		if n = must(d.document(n, d.file(n)).Parse(d.suite.Limits.SuiteBytes)); n == nil {
			return
		}
	}
	d.want(n, source.List, "list the failure modes, as in "+failureExample)
	seen := map[string]bool{}
	gate.Register = each(n, func(n *node) (mode FailureMode) {
		if failureKeys.decode(d, n, &mode); seen[mode.ID] {
			fail(d.errorf(n.Get("id"), "the register has the id %q twice", mode.ID).Hint("give each entry its own"))
		}
		seen[mode.ID] = true
		return mode
	})
}
