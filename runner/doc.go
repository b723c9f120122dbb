// Package runner runs cases on both sides and gives verdicts.
//
// Run does all of it. The other commands open a Session and use the same
// steps, which a Trial offers for one case: observe a side, compare two
// observations, judge.
//
// Results, reports and errors leave this package with the suite's secrets masked.
// An Observation is raw, and must be masked before it is shown or kept.
package runner
