package runner

import (
	"testing"

	"github.com/lockstep/lockstep/cases"
)

func TestEveryKindOfStepHasADriver(t *testing.T) {
	for _, kind := range cases.Kinds() {
		if drivers[kind] == nil {
			t.Errorf("the kind %q has no entry in drivers", kind)
		}
	}
	if len(drivers) != len(cases.Kinds()) {
		t.Errorf("%d drivers for %d kinds", len(drivers), len(cases.Kinds()))
	}
}

func TestFlagsChooseTheSides(t *testing.T) {
	for _, row := range []struct {
		reason  string
		options Options
		want    mode
	}{
		{"the default compares", Options{}, mode{oracle: roleOracle, candidate: roleCandidate}},
		{"a check needs no oracle", Options{Check: true, Repeat: true}, mode{candidate: roleCandidate, repeat: true}},
		{"a sanity run has the oracle twice", Options{Sanity: true, Study: true}, mode{oracle: roleOracle, candidate: roleOracle, study: true}},
		{"a sanity check checks the oracle", Options{Sanity: true, Check: true}, mode{candidate: roleOracle}},
		{"OracleOnly overrides Sanity", Options{Sanity: true, OracleOnly: true}, mode{oracle: roleOracle}},
	} {
		if got := row.options.mode(); got != row.want {
			t.Errorf("%s: got %+v, want %+v", row.reason, got, row.want)
		}
	}
}
