package cases

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/joho/godotenv"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
)

// settings reads the keys of a suite that are not its cases, and returns the
// names that its sides capture.
func (d *decoder) settings(root *node) (captured []string) {
	s := d.suite
	if program := root.Get("program"); program != nil {
		if s.Program = d.word(program); strings.ContainsAny(s.Program, "/\x00") || strings.Trim(s.Program, ".") == "" {
			fail(d.errorf(program, "%q cannot be a program's name", s.Program).Hint("give a bare name, such as notes; the sides give the paths"))
		}
	}
	s.Secrets = each(root.Get("secrets"), d.variableName)
	s.EnvFile = d.envFile(root.Get("env_file"))
	d.protos = d.protoFiles(root.Get("protos"))

	d.setScope(scope{fixed: slices.DeleteFunc(slices.Clone(onceNames), func(name string) bool { return name == "side" })})
	s.Before, s.After, s.LeakCheck = d.script(root.Get("before")), d.script(root.Get("after")), d.script(root.Get("leak_check"))
	s.Gate = d.gate(root.Get("gate"))
	d.setScope(scope{fixed: builtinNames})
	if s.Refusal = d.expect(root.Get("refusal")); s.Refusal != nil {
		d.check(root.Find("refusal").Key, s.Refusal.ValidateRefusal())
	}

	d.owner = "the oracle"
	s.Oracle = d.side(root.Get("oracle"))
	captured = d.scope.captured
	d.owner = "the candidate"
	s.Candidate = d.side(root.Get("candidate"))
	d.owner = ""
	return append(captured, d.scope.captured...)
}

func (d *decoder) version(root *node) {
	if n := root.Get("version"); n != nil && d.raw(n) != "1" {
		fail(n.Errorf("this file is of version %s, and this lockstep reads version 1", n.Text).Hint("install a newer lockstep, or write version: 1"))
	}
}

func (d *decoder) limits(n *node) {
	if n == nil {
		return
	}
	d.mapping(n, keys.Limits)
	limits := &d.suite.Limits
	for _, p := range n.Pairs {
		if size := map[string]*int64{"suite_bytes": &limits.SuiteBytes, "output_bytes": &limits.OutputBytes, "file_bytes": &limits.FileBytes}[p.Key.Text]; size != nil {
			var ok bool
			if *size, ok = parseSize(d.raw(p.Value)); !ok {
				fail(d.errorf(p.Value, "%q is not a size", p.Value.Text).Hint("write a number of bytes, or one such as 512KiB, 64MiB or 2GB"))
			}
			continue
		}
		counts := map[string]*int{"cases": &limits.Cases, "file_count": &limits.FileCount, "requests": &limits.Requests, "depth": &limits.Depth}
		*counts[p.Key.Text] = d.integer(p.Value, 1, math.MaxInt)
	}
}

func parseSize(text string) (int64, bool) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	scale, known := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	}[strings.ToLower(text[len(digits):])]
	number, err := strconv.ParseFloat(strings.TrimSpace(strings.ReplaceAll(digits, "_", "")), 64)
	size := number * scale
	return int64(size), known && err == nil && size >= 1 && size <= 1<<60
}

func (d *decoder) envFile(n *node) map[string]string {
	if n == nil {
		return nil
	}
	path := d.path(n)
	d.suite.envPath = path
	// Such a file is not committed, and CI gives the secrets as variables.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && d.suite.Secrets != nil &&
		!slices.ContainsFunc(d.suite.Secrets, func(name string) bool { return os.Getenv(name) == "" }) {
		return nil
	}
	d.needFile(n, path)
	// Neither the file's lines nor the parser's words are shown: they hold secrets.
	file, err := source.Decode(path, d.read(n, path))
	var variables map[string]string
	if err == nil {
		variables, err = godotenv.Unmarshal(file.Text)
	}
	if _, nameless := variables[""]; err != nil || nameless {
		fail(d.errorf(n, "%s is not a dotenv file", source.Display(path)).Hint("write NAME=value on each line, in UTF-8, and close every quote"))
	}
	return variables
}

func defaultGate() Gate {
	gate := Gate{MinCases: map[string]int{}, QualityFloor: 3}
	for _, family := range families {
		gate.MinCases[family] = 3
	}
	return gate
}

func (d *decoder) gate(n *node) Gate {
	gate := defaultGate()
	if n == nil {
		return gate
	}
	d.mapping(n, keys.Gate)
	gate.Register = d.register(n.Get("register"))
	if least := n.Get("min_cases"); least != nil {
		d.mapping(least, families)
		for _, p := range least.Pairs {
			gate.MinCases[p.Key.Text] = d.count(p.Value)
		}
	}
	if tolerance := n.Get("tolerance"); tolerance != nil {
		d.refuseKeys(tolerance, "a tolerance", "safety allows no failure, and quality goes by quality_floor", "safety", "quality")
		d.mapping(tolerance, []string{"functional", "edge"})
		gate.Tolerance = map[string]float64{}
		for _, p := range tolerance.Pairs {
			gate.Tolerance[p.Key.Text] = d.number(p.Value, 0, 1)
		}
	}
	if floor := n.Get("quality_floor"); floor != nil {
		gate.QualityFloor = d.number(floor, 0, 5)
	}
	gate.Reference = strings.TrimPrefix(d.word(n.Get("reference")), "frozen:")
	gate.OnIncident = d.script(n.Get("on_incident"))
	// The scores need not exist before someone has given the first.
	if gate.Scores = d.path(n.Get("scores")); gate.Scores != "" {
		d.addSource(gate.Scores)
	}
	return gate
}

func (d *decoder) register(n *node) []FailureMode {
	if n != nil && n.Kind == source.Scalar {
		n = must(d.document(n, d.file(n)).Parse(d.suite.Limits.SuiteBytes))
	}
	if n == nil {
		return nil
	}
	const example = "- {id: F1, severity: high, description: loses data}"
	d.want(n, source.List, "list the failure modes, as in "+example)
	seen := map[string]bool{}
	return each(n, func(n *node) FailureMode {
		d.mapping(n, keys.Failure)
		id := d.require(n, "id", example)
		if seen[d.word(id)] {
			fail(d.errorf(id, "the register has the id %q twice", id.Text).Hint("give each entry its own"))
		}
		seen[id.Text] = true
		return FailureMode{ID: id.Text, Severity: d.severity(d.require(n, "severity", example)), Description: d.raw(n.Get("description"))}
	})
}
