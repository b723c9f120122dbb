package explore

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cmd/internal/usage"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

const (
	// mostSubcommands bounds the help texts that are read.
	mostSubcommands = 32
	// One more flag is checked for noise for this many inputs of a round.
	inputsPerFlag = 4
)

// help holds the flags of one subcommand, or of the program itself.
type help struct {
	// subcommand is what stands before the flags.
	subcommand []string
	text       string
	seeds      []*seed
	// flags are in use, and waiting have yet to be checked for noise.
	flags, waiting []*flag
}

// argsPart returns the index of the last arguments of a seed, or -1. Earlier steps
// usually prepare for the last one.
func (sd *seed) argsPart() int {
	for i, part := range slices.Backward(sd.parts) {
		if part.shape == shapeWords {
			return i
		}
	}
	return -1
}

var subcommandWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z-]+$`) })

// readHelp asks the oracle for its flags. A seed's first words count as a
// subcommand if the program's help mentions the first, and they have a help of
// their own.
func (s *search) readHelp(ctx context.Context) error {
	var top *help
	helps := map[string]*help{}
	for _, sd := range s.seeds {
		part := sd.argsPart()
		if part < 0 {
			continue
		}
		if top == nil {
			text, err := s.helpText(ctx, sd, nil)
			if err != nil {
				return err
			}
			top = &help{waiting: parseFlags(text), text: text}
		}
		sd.help = top
		words := wordsOf(sd.original.values[part])
		for n := 1; n <= min(len(words), 2) && subcommandWord().MatchString(words[n-1]); n++ {
			key := strings.Join(words[:n], " ")
			h, asked := helps[key]
			if !asked && len(helps) < mostSubcommands && strings.Contains(sd.help.text, words[n-1]) {
				text, err := s.helpText(ctx, sd, words[:n])
				if err != nil {
					return err
				}
				if flags := parseFlags(text); text != sd.help.text && len(flags) > 0 {
					h = &help{subcommand: words[:n], waiting: flags, text: text}
				}
				helps[key] = h
			}
			if h == nil {
				break
			}
			sd.help = h
		}
		if len(sd.help.seeds) == 0 {
			s.helps = append(s.helps, sd.help)
		}
		sd.help.seeds = append(sd.help.seeds, sd)
	}
	return nil
}

func (s *search) helpText(ctx context.Context, sd *seed, subcommand []string) (text string, err error) {
	part := sd.argsPart()
	for _, ask := range []string{"--help", "-h"} {
		in := sd.original.with(part, wordsValue(append(slices.Clone(subcommand), ask)))
		err = s.each(ctx, []*input{in}, func(ctx context.Context, _ int, t *runner.Trial) {
			o, err := t.Observe(ctx, s.session.Oracle())
			if err == nil {
				// What is read here ends up in cases, so it must hold no secret.
				o, err = t.Mask(o)
			}
			if step := sd.parts[part].step; err == nil && step < len(o.Steps) {
				text = head(o.Steps[step].Stdout.Bytes, largestInput) + head(o.Steps[step].Stderr.Bytes, largestInput)
			}
		})
		if err != nil || len(parseFlags(text)) > 0 {
			break
		}
	}
	return text, err
}

// enableFlags starts to use up to room more flags. It drops a flag that makes the
// oracle differ from itself: its inputs would be noise, and the same random seed would
// give another search.
func (s *search) enableFlags(ctx context.Context, room int) error {
	const mostSeeds = 3
	var inputs []*input
	var flags []*flag
	for _, h := range s.helps {
		batch := h.waiting[:min(len(h.waiting), room)]
		h.waiting, room = h.waiting[len(batch):], room-len(batch)
		for _, f := range batch {
			for _, sd := range h.seeds[:min(len(h.seeds), mostSeeds)] {
				part := sd.argsPart()
				words := slices.Insert(wordsOf(sd.original.values[part]), len(h.subcommand), f.Spell(func() string { return "1" }, false)...)
				inputs, flags = append(inputs, sd.original.with(part, wordsValue(words))), append(flags, f)
			}
		}
		h.flags = append(h.flags, batch...)
	}
	varies := make([]bool, len(inputs))
	err := s.each(ctx, inputs, func(ctx context.Context, i int, t *runner.Trial) {
		varies[i] = !inputs[i].seed.noisy && s.varies(ctx, t, inputs[i].seed.slow)
	})
	noisy := map[*flag]bool{}
	for i, f := range flags {
		noisy[f] = noisy[f] || varies[i]
	}
	s.exploration.Flags = 0
	for _, h := range s.helps {
		h.flags = slices.DeleteFunc(h.flags, func(f *flag) bool { return noisy[f] })
		s.exploration.Flags += len(h.flags)
	}
	return err
}

// varies reports whether the oracle differs from itself on a trial's case.
func (s *search) varies(ctx context.Context, t *runner.Trial, slow bool) bool {
	repeats := 4
	if slow {
		repeats = 1
	}
	first, err := t.Observe(ctx, s.session.Oracle())
	if err != nil || first.Incomplete() != nil || Rejects(&first.Steps[len(first.Steps)-1]) {
		return false
	}
	for range repeats {
		again, err := t.Observe(ctx, s.session.Oracle())
		if err != nil || observe.Equal(first, again) {
			continue
		}
		if comparison, err := t.Compare(ctx, first, again, t.Case().Normalize); err == nil && len(comparison.Differences) > 0 {
			return true
		}
	}
	return false
}

// flag is an option that the oracle's help mentions.
type flag struct {
	*usage.Flag
	choiceStats
}

func parseFlags(text string) (flags []*flag) {
	for _, f := range usage.Flags(text) {
		flags = append(flags, &flag{Flag: f})
	}
	return flags
}

func isFlag(word string) bool { return usage.IsFlag(word) }

func flagName(word string) string {
	if !strings.HasPrefix(word, "--") {
		return word[:2]
	}
	name, _, _ := strings.Cut(word, "=")
	return name
}
