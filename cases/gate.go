package cases

import (
	"math"
	"slices"
	"strconv"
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
	// Margins holds the families that are decided by an interval, and Confidence its one-sided level.
	Margins    map[string]float64
	Confidence float64
	// Budgets bound the challenger's figures, as multiples of the champion's.
	Budgets map[string]float64
	// Surfaces, unless empty, has the only surfaces that the gate covers.
	Surfaces     []string
	RequireTrace bool
}

// ownBudgets are the figures that lockstep measures by itself.
var ownBudgets = []string{"median", "p95", "cpu", "memory"}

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
		custom[Gate]("margins", "How much worse the challenger may be: in pass rate, or for quality in points of 5.", perFamily(keys.Typed("number"), "functional", "edge", "quality")).reads(readMargins),
		custom[Gate]("confidence", "The one-sided confidence with which a margin must hold. The default is 0.95.", keys.Typed("number")).
			reads(func(d *decoder, n *node, g *Gate) { g.Confidence = d.number(n, 0.5, 0.9999) }),
		custom[Gate]("budgets", "The most that the challenger may take, as a multiple of the champion: median, p95, cpu, memory or a metric.", keys.MapOf(keys.Typed("number"))).reads(readBudgets),
		field("surfaces", many(wordType()), func(g *Gate) *[]string { return &g.Surfaces }, "The only surfaces that the gate covers."),
		field("require_trace", switchType(), func(g *Gate) *bool { return &g.RequireTrace }, "Every safety case must name a failure id."),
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
	gate := Gate{MinCases: map[string]int{}, QualityFloor: 3, Confidence: 0.95}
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

func readMargins(d *decoder, n *node, gate *Gate) {
	d.refuseKeys(n, "a margin", "safety allows no failure", "safety")
	d.mapping(n, []string{"functional", "edge", "quality"})
	gate.Margins = map[string]float64{}
	for _, p := range n.Pairs {
		most, example := 1.0, "0.05 for five points of pass rate"
		if p.Key.Text == "quality" {
			most, example = 5, "0.2 for a fifth of a point"
		}
		margin, err := strconv.ParseFloat(d.raw(p.Value), 64)
		if err != nil || !(margin > 0 && margin < most) {
			fail(d.errorf(p.Value, "%q cannot be the %s margin", p.Value.Text, p.Key.Text).Hint("write a number above 0 and below %v, such as %s", most, example))
		}
		gate.Margins[p.Key.Text] = margin
	}
}

func readBudgets(d *decoder, n *node, gate *Gate) {
	gate.Budgets = map[string]float64{}
	for _, p := range d.pairs(n) {
		ratio, err := strconv.ParseFloat(d.raw(p.Value), 64)
		if err != nil || !(ratio > 0) || math.IsInf(ratio, 0) {
			fail(d.errorf(p.Value, "%q cannot be a budget", p.Value.Text).Hint("write a multiple of the champion's figure, such as 1.2"))
		}
		gate.Budgets[p.Key.Text] = ratio
	}
}

// checkGate checks what the gate names of the sides and the cases, once those are read.
func checkGate(d *decoder, n *node) {
	metrics := slices.Clone(ownBudgets)
	for _, side := range d.suite.Sides() {
		if side.Ask != nil {
			for _, metric := range side.Ask.Metrics {
				metrics = append(metrics, metric.Name)
			}
		}
	}
	for _, p := range d.pairs(n.Get("budgets")) {
		if !slices.Contains(metrics, p.Key.Text) {
			fail(p.Key.Errorf("there is no metric %q to budget", p.Key.Text).Hint("%s, or name it under each side's ask.metrics", strings.TrimSuffix(suggest(p.Key.Text, slices.Compact(metrics)), "?")))
		}
	}
	for _, surface := range items(n.Get("surfaces")) {
		if _, err := d.suite.Select(Selection{Surfaces: []string{surface.Text}}); err != nil {
			fail(surface.Errorf("no case has the surface %q", surface.Text).Hint(`"lockstep list" shows the cases`))
		}
	}
}

// severityOf returns the severity of a case, or for a safety case that of the worst failure mode that it covers.
func (g *Gate) severityOf(c *Case) string {
	worst := c.Severity
	for _, mode := range g.Register {
		if c.Family == "safety" && slices.Contains(c.FailureIDs, mode.ID) && slices.Index(severities, mode.Severity) < slices.Index(severities, worst) {
			worst = mode.Severity
		}
	}
	return worst
}

// IsCritical reports whether a case is critical, or tests a critical entry of the register.
func (g *Gate) IsCritical(c *Case) bool {
	return c.Severity == "critical" || slices.ContainsFunc(g.Register, func(mode FailureMode) bool {
		return mode.Severity == "critical" && slices.Contains(c.FailureIDs, mode.ID)
	})
}
