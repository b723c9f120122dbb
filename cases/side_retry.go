package cases

import "strconv"

// Retry says after which replies a step is tried again.
type Retry struct {
	// On lists HTTP statuses, RPC codes, or a command's exit codes.
	On []string
	// Times is the most tries after the first.
	Times int
}

var retryKeys keyTable[Retry]

func retryType() valueType[*Retry] {
	retryKeys.define("retry",
		field("on", many(wordType().reads(readRetried)), func(r *Retry) *[]string { return &r.On }, "HTTP statuses, RPC codes, or a command's exit codes. The default is 429 and 503."),
		field("times", integerType(1, 100), func(r *Retry) *int { return &r.Times }, "The most tries after the first. The default is 3."),
	)
	return retryKeys.asPointer().reads(func(d *decoder, n *node) *Retry {
		retry := &Retry{On: []string{"429", "503"}, Times: 3}
		if retryKeys.decode(d, n, retry); len(retry.On) == 0 {
			someItems(d, n.Get("on"))
		}
		return retry
	})
}

func readRetried(d *decoder, n *node) string {
	if code, err := strconv.Atoi(d.word(n)); err != nil || code < 1 || code > 255 {
		d.check(n, (&Expect{Status: []string{n.Text}}).Validate())
	}
	return n.Text
}
