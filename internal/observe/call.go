package observe

import (
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/shell"
)

// Call is one launch of a program that the case names under "commands".
type Call struct {
	Program string
	// Details is data, so that rules reach each part: "args", "cwd", and under "env" the
	// variables that the side set, with null for those that it removed.
	Details Content
	Stdin   Content
	// Step is as in a Request.
	Step string

	// The rest is for reports and expectations, and is not compared.

	// During is the id of the step during which the call was made.
	During string
	// Unanswered is set when no pattern took the call, and Nearest then has the closest.
	Unanswered bool
	Nearest    string
}

// Equal compares what the program was given, and not how it answered.
func (c Call) Equal(other Call) bool {
	return c.Program == other.Program && c.Details.Equal(other.Details) && c.Stdin.Equal(other.Stdin) && !InOtherSteps(c.Step, other.Step)
}

// Words returns the program's name and its arguments, as far as rules have left them.
func (c Call) Words() []string {
	words := []string{c.Program}
	if args := c.Details.Data.Get("args"); args != nil && args.Kind == codec.Array {
		for _, arg := range args.Items {
			words = append(words, arg.Plain())
		}
	}
	return words
}

// Line returns the call as a person would type it.
func (c Call) Line() string { return shell.Join(c.Words(), shell.Readable) }

// MaskedLine is Line for a call that is not masked yet. Quoting could split a secret, so it comes second.
func (c Call) MaskedLine(mask func(string) string) string {
	return shell.Join(c.Words(), func(word string) string { return shell.Readable(mask(word)) })
}

// CallSpot returns the spot of the call with an index.
func CallSpot(i int) Spot { return Spot{Channel: ChannelCalls, Name: "#" + strconv.Itoa(i+1)} }

func (w *walker) call(at Spot, c *Call) {
	w.text(at, PartFixed, "program", &c.Program)
	w.text(at, PartFixed, "nearest", &c.Nearest)
	w.content(at, PartContent, &c.Details)
	at.Key = "stdin"
	w.content(at, PartContent, &c.Stdin)
}
