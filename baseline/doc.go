// Package baseline keeps what a team has decided about a pair of programs: the
// differences that it accepts, frozen observations of the oracle, and whether a
// challenger may replace the champion.
//
// [Load] and [OpenFrozen] give the values for [runner.Options] Pins and Oracle.
// [Accept] and [Freeze] write their files, [Decide] applies the rules of the gate
// to a report, and [Provenance] records the evidence behind a run.
package baseline
