package cases

// Recorded says how a step ended when it was recorded. One of its fields is set.
type Recorded struct {
	// Exit is a code such as "0", or a signal such as "SIGINT".
	Exit string
	// Status is an HTTP status such as "200", or an RPC code such as "not_found".
	Status string
}

var recordedKeys keyTable[Recorded]

// recordedKey must stand after the keys of the kinds, since it checks the step's kind.
func recordedKey() keyEntry[Step] {
	ending := filledType().writes((*encoder).numeral)
	exit := ending.reads(func(d *decoder, n *node) string { return endingName(d.filled(n)) })
	recordedKeys.define("recorded",
		field("exit", exit, func(r *Recorded) *string { return &r.Exit }, "The exit code, or the name of the signal that ended the command.").alternative(),
		field("status", ending, func(r *Recorded) *string { return &r.Status }, "The HTTP status or RPC code.").alternative(),
	)
	return field("recorded", recordedKeys.asPointer(), func(s *Step) **Recorded { return &s.Recorded },
		"How the step ended when it was recorded. An oracle that ends otherwise makes the case an error.").reads(readRecorded)
}

func readRecorded(d *decoder, n *node, step *Step) {
	step.Recorded = &Recorded{}
	recordedKeys.decode(d, n, step.Recorded)
	switch r := step.Recorded; {
	case *r == Recorded{}:
		fail(d.errorf(n, `"recorded" does not say how the step ended`).Hint("write recorded: {exit: 0} or recorded: {status: 200}"))
	case r.Exit != "" && step.IsHTTP():
		fail(d.errorf(n, `%s has no "exit" to record`, step.subject()).Hint("use status"))
	case r.Status != "" && step.StartsProgram():
		fail(d.errorf(n, `%s has no "status" to record`, step.subject()).Hint("use exit"))
	case r.Exit != "":
		d.check(n, (&Expect{Exit: []string{r.Exit}}).Validate())
	default:
		d.check(n, (&Expect{Status: []string{r.Status}}).Validate())
	}
}
