package normalize

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/terminal"
)

// numbers calls found for each run of digits, and goes on from where it says.
func numbers(text string, found func(start, end int) (next int)) {
	for i := 0; i < len(text); i++ {
		if isDigit(text[i]) {
			end := skip(text, i, isDigit)
			i = max(found(i, end), end) - 1
		}
	}
}

// skipPart skips the fraction or the exponent of a number at i: a mark and then
// at least one digit. It returns i if that is not there.
func skipPart(text string, i int, mark string) int {
	if start := i + len(mark); strings.HasPrefix(text[i:], mark) && isDigit(at(text, start)) {
		return skip(text, start, isDigit)
	}
	return i
}

// findPIDs finds the process ids that belong to the sides.
func findPIDs(runs []observe.Facts) finder {
	known := map[int]bool{}
	for _, f := range runs {
		for _, id := range f.PIDs {
			known[id] = true
		}
	}
	return func(text, key string) (edits []edit) {
		numbers(text, func(start, end int) int {
			const longest = len("4194304")
			if end-start > longest || text[start] == '0' || !wholeToken(text, start, end) {
				return end
			}
			id, _ := strconv.Atoi(text[start:end])
			if known[id] || inPIDSpan(runs, id) && saysPID(text, key, start, end) {
				edits = append(edits, edit{start: start, end: end, text: "<pid>"})
			}
			return end
		})
		return edits
	}
}

// inPIDSpan takes an id of at least 1, which an unset span does not hold.
func inPIDSpan(runs []observe.Facts, id int) bool {
	return slices.ContainsFunc(runs, func(f observe.Facts) bool {
		first, last := f.PIDSpan[0], f.PIDSpan[1]
		if first > last { // The ids wrapped around.
			return id >= first || id <= last
		}
		return first <= id && id <= last
	})
}

// saysPID reports whether the surroundings call a number a process id. The span
// also holds the ids of unrelated processes, and ordinary numbers that happen to be that large.
func saysPID(text, key string, start, end int) bool {
	if at(text, start-1) == '[' && isWord(at(text, start-2)) && strings.HasPrefix(text[end:], "]:") {
		return true // As syslog writes it: name[123]:
	}
	before := text[max(start-lookBehind, 0):start]
	if start == 0 && strings.TrimSpace(text[end:min(end+3, len(text))]) == "" {
		before = key
	}
	before = strings.ToLower(strings.TrimRight(before, " \t\"':=#([_.-"))
	before = strings.TrimSuffix(before, " is")
	for _, word := range [...]string{"pid", "pids", "pgid", "process", "process id", "process_id", "process-id", "processid"} {
		if strings.HasSuffix(before, word) {
			return true
		}
	}
	return strings.HasPrefix(text[end:], ".pid")
}

func findDurations(text, _ string) (edits []edit) {
	numbers(text, func(start, end int) int {
		if joinedBefore(text, start) || at(text, start-1) == '.' && isDigit(at(text, start-2)) {
			return end
		}
		if end = durationEnd(text, start); end > start {
			edits = append(edits, edit{start: start, end: end, text: "<duration>"})
		}
		return end
	})
	return edits
}

// durationEnd returns the end of a duration such as 12ms, 1.5 seconds or
// 1m30s, or start if there is none. A lone 5m or 2h could be anything.
func durationEnd(text string, start int) int {
	for i, compound := start, false; ; compound = true {
		i = skipPart(text, skipPart(text, skip(text, i, isDigit), "."), "e-")
		spaced := at(text, i) == ' '
		if spaced {
			i++
		}
		for _, micro := range [...]string{"µs", "μs"} {
			if strings.HasPrefix(text[i:], micro) && !isLetter(at(text, i+len(micro))) {
				return i + len(micro)
			}
		}
		end := skip(text, i, isLetter)
		switch text[i:end] {
		case "h", "m":
			if isDigit(at(text, end)) {
				i = end
				continue
			}
			if compound {
				return end
			}
		case "ns", "us", "ms", "s", "usec", "msec", "sec", "secs", "second", "seconds", "millis", "millisecond",
			"milliseconds", "microseconds", "nanoseconds", "min", "mins", "minute", "minutes":
			if !isWord(at(text, end)) && !(spaced && startsNextField(text, i, end)) {
				return end
			}
		}
		return start
	}
}

// startsNextField reports whether a word after a number is no unit, as in
// "3 us-east-1", "5 ms=12" and "max 7 min 3".
func startsNextField(text string, start, end int) bool {
	next, _ := utf8.DecodeRuneInString(text[end:])
	if next == '=' || unicode.Is(unicode.Latin, next) || next == '-' && isLetter(at(text, end+1)) {
		return true
	}
	value := skip(text, end, func(c byte) bool { return c == ' ' || c == ':' })
	if text[start:end] != "min" || !isDigit(at(text, value)) {
		return false
	}
	// In "2 min 3 s", the next number has a unit too.
	unit := skip(text, value, func(c byte) bool { return isDigit(c) || c == '.' || c == ' ' })
	return at(text, unit) != 's'
}

// findAddresses leaves short constants such as 0xff alone.
func findAddresses(text, _ string) (edits []edit) {
	numbers(text, func(start, end int) int {
		if text[start:end] != "0" || at(text, end) != 'x' {
			return end
		}
		last := skip(text, end+1, isHex)
		if n := last - end - 1; 6 <= n && n <= 16 && wholeToken(text, start, last) {
			edits = append(edits, edit{start: start, end: last, text: "<address>"})
		}
		return last
	})
	return edits
}

var escapeSequence = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>cDEM])`)
})

func findEscapeSequences(text, _ string) (edits []edit) {
	matches := terminal.FindStyles(text)
	if strings.Contains(text, "\x1b") {
		matches = append(matches, escapeSequence().FindAllStringIndex(text, -1)...)
		slices.SortFunc(matches, func(a, b []int) int { return a[0] - b[0] })
	}
	for _, match := range matches {
		if len(edits) == 0 || match[0] >= edits[len(edits)-1].end {
			edits = append(edits, edit{start: match[0], end: match[1]})
		}
	}
	return edits
}

func findCarriageReturns(text, _ string) (edits []edit) {
	for i := 0; ; i += 2 {
		n := strings.Index(text[i:], "\r\n")
		if n < 0 {
			return edits
		}
		i += n
		edits = append(edits, edit{start: i, end: i + 1})
	}
}

func findTrailingSpace(text, _ string) (edits []edit) {
	start := 0
	for line := range strings.Lines(text) {
		body := strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if kept := strings.TrimRight(body, " \t"); len(kept) < len(body) {
			edits = append(edits, edit{start: start + len(kept), end: start + len(body)})
		}
		start += len(line)
	}
	return edits
}

// findUUIDs replaces every id with the same label.
func findUUIDs(text, _ string) (edits []edit) {
	standsAlone := func(start, end int) bool {
		return text[start:end] != match.NilUUID && !isHex(at(text, end)) && !(isHex(at(text, start-1)) && joinedBefore(text, start))
	}
	for start, end := range match.UUIDs(text, standsAlone) {
		edits = append(edits, edit{start: start, end: end, text: "<uuid>"})
	}
	return edits
}

// withoutUUIDs is a key by which to order texts that random ids must not decide.
func withoutUUIDs(text string) string { return applyEdits(text, findUUIDs(text, ""), nil) }

// uuidNumbers holds the number of each id on one side.
type uuidNumbers map[string]int

func (n uuidNumbers) find(text, _ string) []edit {
	edits := findUUIDs(text, "")
	for i, e := range edits {
		id := text[e.start:e.end]
		lower, name := strings.ToLower(id), "uuid"
		if n[lower] == 0 {
			n[strings.Clone(lower)] = len(n) + 1
		}
		if id != lower {
			name = "UUID"
		}
		edits[i].text = "<" + name + ":" + strconv.Itoa(n[lower]) + ">"
	}
	return edits
}

// known labels the ids that have a number, and the others all alike.
func (n uuidNumbers) known(text string) string {
	edits := findUUIDs(text, "")
	for i, e := range edits {
		edits[i].text = "<" + strconv.Itoa(n[strings.ToLower(text[e.start:e.end])]) + ">"
	}
	return applyEdits(text, edits, nil)
}

// numberDocument numbers the ids of a document in an order that the order of its keys
// does not change.
func (n uuidNumbers) numberDocument(v *codec.Value) {
	n.find(v.Text, "")
	for _, item := range v.Items {
		n.numberDocument(item)
	}
	for _, i := range orderBy(v.Members, func(m codec.Member) string {
		if key := n.known(m.Key); key != m.Key {
			return key + n.known(codec.Canonical(m.Value))
		}
		return m.Key
	}) {
		n.find(v.Members[i].Key, "")
		n.numberDocument(v.Members[i].Value)
	}
}

func (p *pair) numberUUIDs(r *compiled) error {
	for side, o := range p.sides {
		numbers := uuidNumbers{}
		find := p.labelled(numbers.find, "uuid", "UUID")
		number := func(o *Observation) error {
			for s := range observe.Slots(o) {
				if s.Part == observe.PartFixed || !r.covers(s.Spot) {
					continue
				}
				if s.Content != nil && s.Content.Data != nil {
					numbers.numberDocument(s.Content.Data)
				}
				if err := p.rewriteSlot(s, find, p.changes.editHook(side)); err != nil {
					return err
				}
			}
			return nil
		}
		withoutFiles := *o
		withoutFiles.Files = nil
		if err := number(&withoutFiles); err != nil {
			return err
		}
		// Files that are named by new ids are in a random order, so they are
		// numbered in the order of what they hold.
		o.Files = permuted(o.Files, orderBy(o.Files, func(f observe.File) string {
			if key := numbers.known(f.Path); key != f.Path {
				return key + "\x00" + numbers.known(headOf(f.Content.Bytes))
			}
			return f.Path
		}))
		if err := number(&Observation{Files: o.Files}); err != nil {
			return err
		}
	}
	return nil
}
