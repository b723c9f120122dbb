<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="lockstep" tests="9" failures="4" errors="1" time="1.500">
  <testsuite name="lockstep run lockstep.yaml" tests="9" failures="4" errors="1" time="1.500" skipped="1" timestamp="2030-01-02T03:04:05">
    <testcase name="list" classname="cli" time="0.000"/>
    <testcase name="add/empty-title" classname="api" time="0.000">
      <failure type="differs" message="exit: 2 became 0; stdout: newline; files: wording; and 3 more">differs  add/empty-title                              cases/add.yaml:12
  exit     oracle 2, candidate 0
  stdout   - created n1⏎
           + created n1      (no final newline)
  files    out/notes.txt, line 3
             # notes

           - the quick brown fox costs 17 coins in all
                                       ^^
           + the quick brown fox costs 18 coins in all·\r
                                       ^^             ^^^
             end
  files    out/debug.log: only in the candidate: a file
  traffic  #2 POST /v1/notes $.title: oracle null, candidate &#34;&#34;
  traffic  #1 GET /v1/me: only in the oracle: GET /v1/me
           and 1 known difference in the baseline
  again:   lockstep run --case add/empty-title --keep out
</failure>
    </testcase>
    <testcase name="clock" classname="cases/add.yaml" time="0.000">
      <failure type="noisy" message="stdout: clock">noisy    clock                                        cases/add.yaml:12
  stdout   - at 12:00:01
           + at 12:00:02
           (noise: the oracle varies here too)
  noise:   add to the case, or run &#34;lockstep calibrate --write&#34;:
           normalize:
             - now
  again:   lockstep run --case clock --keep out
</failure>
    </testcase>
    <testcase name="refund" classname="api" time="0.000">
      <failure type="failed" message="refuses: expected a refusal, got exit 0">failed   refund                                       cases/add.yaml:12
  expect   refuses: expected a refusal, got exit 0
  notes:   refunds need a receipt
  next:    page the billing team
  again:   lockstep run --case refund --keep out
</failure>
    </testcase>
    <testcase name="serve" classname="cases/add.yaml" time="0.000">
      <error type="error" message="the candidate was never ready">error    serve                                        cases/add.yaml:12
  reason:  the candidate was never ready
  log      of the candidate
           | starting
           | panic: no database
  again:   lockstep run --case serve --keep out
</error>
    </testcase>
    <testcase name="cloud" classname="cases/add.yaml" time="0.000">
      <skipped message="requires the variable TOKEN"/>
    </testcase>
    <testcase name="old-flag" classname="cases/add.yaml" time="0.000">
      <system-out>known    old-flag                                     cases/add.yaml:12
  exit     oracle 0, candidate 3
           (known, todo: not ported yet (until 2031-01-01))
</system-out>
    </testcase>
    <testcase name="sort" classname="cases/add.yaml" time="0.000"/>
    <testcase name="lockstep: leak" classname="lockstep" time="0.000">
      <failure type="leak" message="leak_check found something left behind: box b1">leak_check found something left behind:
box b1
</failure>
    </testcase>
  </testsuite>
</testsuites>
