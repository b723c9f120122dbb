package explore

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// inventor makes one input.
type inventor struct {
	*rand.Rand
	corpus *corpus
	in     *input
	// choices are the records of what it has chosen.
	choices []*record
}

// move is one way to vary a T. It may return the T as it is.
type move[T any] struct {
	name string
	// share, up to 1, is how often it is chosen while it does well.
	share float64
	apply func(*inventor, T) T
}

func vary[T any](v *inventor, moves []move[T], value T) T {
	m := pickWeighted(v.Rand, moves, func(m move[T]) float64 { return m.share * v.corpus.move(m.name).weight() })
	v.choices = append(v.choices, v.corpus.move(m.name))
	return m.apply(v, value)
}

// invent returns the nth input of the search, or nil if it came out invalid.
// Each has a random source of its own, so that one change of course, such as a
// timeout on a busy machine, changes little else.
func (s *search) invent(n uint64) *input {
	v := &inventor{Rand: rand.New(rand.NewPCG(s.options.Seed, n*0x9e3779b97f4a7c15)), corpus: s.corpus}
	from := s.corpus.pick(v.Rand)
	v.in, v.choices = from.input, []*record{&from.record}
	for range pick(v.Rand, []int{1, 1, 1, 2, 2, 3, 4}) {
		slot := v.pickSlot()
		if v.in = v.in.with(slot, v.varySlot(slot)); !v.in.valid(slot) {
			return nil
		}
	}
	v.in.choices = v.choices
	return v.in
}

// pickSlot mostly leaves alone a stdin that the seed did not need.
func (v *inventor) pickSlot() int {
	for {
		slot := v.IntN(len(v.in.values))
		unused := v.in.seed.slots[slot].form == formBytes && v.in.values[slot].Text == ""
		if v.in.has(slot) && (!unused || v.oneIn(8)) {
			return slot
		}
	}
}

func (v *inventor) varySlot(slot int) *codec.Value {
	value := v.in.values[slot]
	switch v.in.seed.slots[slot].form {
	case formWords:
		return wordsValue(vary(v, argumentMoves, wordsOf(value)))
	case formBytes:
		return codec.NewString(v.varyContent(value.Text))
	case formFields:
		return v.varyFields(value)
	}
	return v.varyJSON(value)
}

func (v *inventor) oneIn(n int) bool { return v.IntN(n) == 0 }

// The list functions change their argument, and take an empty one.

func dropOne[T any](v *inventor, list []T) []T {
	if len(list) == 0 {
		return list
	}
	i := v.IntN(len(list))
	return slices.Delete(list, i, i+1)
}

func repeatOne[T any](v *inventor, list []T) []T {
	if len(list) == 0 {
		return list
	}
	i := v.IntN(len(list))
	return slices.Insert(list, pick(v.Rand, []int{i, v.IntN(len(list) + 1)}), list[i])
}

func swapTwo[T any](v *inventor, list []T) []T {
	if len(list) > 1 {
		i, j := v.IntN(len(list)), v.IntN(len(list))
		list[i], list[j] = list[j], list[i]
	}
	return list
}

func insertOne[T any](v *inventor, list []T, items ...T) []T {
	return slices.Insert(list, v.IntN(len(list)+1), items...)
}

func changeOne[T any](v *inventor, list []T, change func(T) T) []T {
	if len(list) > 0 {
		i := v.IntN(len(list))
		list[i] = change(list[i])
	}
	return list
}

var argumentMoves = []move[[]string]{
	{"add a flag", 1, (*inventor).addFlag},
	{"vary an argument", 0.8, (*inventor).varyArgument},
	{"drop an argument", 0.2, dropOne[string]},
	{"repeat an argument", 0.1, repeatOne[string]},
	{"reorder arguments", 0.1, swapTwo[string]},
	{"join flags", 0.05, (*inventor).joinFlags},
	{"add a seed's argument", 0.2, func(v *inventor, args []string) []string { return insertOne(v, args, v.corpus.words.pick(v.Rand)) }},
	{"use a seed's argument", 0.2, func(v *inventor, args []string) []string {
		return changeOne(v, args, func(string) string { return v.corpus.words.pick(v.Rand) })
	}},
	{"add an odd argument", 0.1, func(v *inventor, args []string) []string {
		return insertOne(v, args, pick(v.Rand, []string{"", "-", "--", "missing", ".", v.fileName(), v.number(), v.oddText()}))
	}},
	{"recombine arguments", 0.2, func(v *inventor, args []string) []string {
		other := v.corpus.pick(v.Rand)
		slot := other.seed.argsSlot()
		if slot < 0 {
			return args
		}
		theirs := wordsOf(other.values[slot])
		return append(theirs[:v.IntN(len(theirs)+1)], args[v.IntN(len(args)+1):]...)
	}},
}

func (v *inventor) addFlag(args []string) []string {
	h := v.in.seed.help
	if len(h.flags) == 0 {
		return v.varyArgument(args)
	}
	f := pickWeighted(v.Rand, h.flags, (*flag).weight)
	v.choices = append(v.choices, &f.record)
	words := f.spell(func() string { return v.operand(f) }, v.oneIn(2))
	if v.oneIn(6) {
		return append(args, words...)
	}
	return slices.Insert(args, min(len(h.subcommand), len(args)), words...)
}

func (v *inventor) operand(f *flag) string {
	switch n := v.IntN(12); {
	case n < 6 && len(f.choices) > 0:
		return pick(v.Rand, f.choices)
	case n < 2 || n == 6 || n == 7:
		return pick(v.Rand, []string{"0", "1", "1", "2", "2", "3", "4", "8"})
	case n == 2:
		return pick(v.Rand, []string{"1,1", "2,2", "1,2", "2,1", "1.2", "1-2", "2-", "-2", "1:2"})
	case n == 3 || n == 8:
		return pick(v.Rand, []string{",", ":", " ", "\t", "a", ".", "", "%s", "\\n", "é"})
	case n == 4:
		return v.corpus.words.pick(v.Rand)
	case n == 9:
		return v.fileName()
	case n == 10:
		return v.corpus.tokens.pick(v.Rand)
	}
	return v.number()
}

// fileName returns the name of one of the seed's files, or of a new one.
func (v *inventor) fileName() string {
	if files := v.in.seed.c.Files; len(files) > 0 && !v.oneIn(3) {
		return pick(v.Rand, files).Path
	}
	return "out"
}

// varyArgument leaves a flag's name as it is: to misspell one only gets the
// input rejected.
func (v *inventor) varyArgument(args []string) []string {
	start := 0
	if h := v.in.seed.help; len(args) > len(h.subcommand) {
		start = len(h.subcommand)
	}
	for range len(args) * 2 {
		i := start + v.IntN(len(args)-start)
		name := ""
		if isFlag(args[i]) && !codec.IsNumber(args[i]) {
			if name = flagName(args[i]); name == args[i] {
				continue
			}
			if strings.HasPrefix(args[i], name+"=") {
				name += "="
			}
		}
		args[i] = name + v.varyString(args[i][len(name):])
		break
	}
	return args
}

// joinFlags writes -a -b as -ab.
func (v *inventor) joinFlags(args []string) []string {
	for i := 1; i < len(args); i++ {
		if a, b := args[i-1], args[i]; isFlag(a) && len(a) == 2 && isFlag(b) && b[1] != '-' {
			return slices.Replace(args, i-1, i+1, a+b[1:])
		}
	}
	return args
}
