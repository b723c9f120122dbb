# Accepted differences and broken expectations, written by `lockstep accept`.
version: 1
entries:
  - case: add
    place: stdout
    oracle: "created n1\n"
    candidate: created n1
    kind: intended
    reason: "on purpose: no final newline"
    expires: "2999-12-31"
    fingerprint: "0123456789012e45"
    count: 2
  - case: "sort[flag=-n]"
    place: exit
    expected: "0"
    actual: "2"
    kind: todo
    reason: not ported yet
    fingerprint: "aaaaaaaaaaaaaaaa"
    count: 1
  - case: add
    suite: other.yaml
    place: files out.txt mode
    oracle: "0600"
    candidate: "0644"
    kind: oracle-bug
    reason: "no"
    expires: "2001-01-01"
    fingerprint: "bbbbbbbbbbbbbbbb"
    count: 1
