package cases

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// raw reads a scalar as it was typed.
func (d *decoder) raw(n *node) string {
	if n == nil {
		return ""
	}
	d.want(n, source.Scalar, `write text here, in quotes if it holds ": " or starts with a bracket`)
	return n.Text
}

// word reads a scalar that cannot be empty.
func (d *decoder) word(n *node) string {
	if n != nil && strings.TrimSpace(d.raw(n)) == "" {
		fail(d.errorf(n, "empty text").Hint("give it a value, or remove it"))
	}
	return d.raw(n)
}

// text reads a scalar in which placeholders expand.
func (d *decoder) text(n *node) string {
	text := d.raw(n)
	d.checkNames(n, text)
	return text
}

// filled is text that cannot be empty.
func (d *decoder) filled(n *node) string {
	d.word(n)
	return d.text(n)
}

// argument is text that is handed to the operating system.
func (d *decoder) argument(n *node) string {
	if strings.Contains(d.raw(n), "\x00") {
		fail(d.errorf(n, "a NUL byte cannot be passed to a program").Hint("give such bytes on stdin or in a file"))
	}
	return d.text(n)
}

func (d *decoder) choice(n *node, what string, choices []string) string {
	text := strings.ToLower(d.raw(n))
	if n != nil && !slices.Contains(choices, text) {
		fail(d.errorf(n, "unknown %s %q", what, n.Text).Hint("%s", suggest(text, choices)))
	}
	return text
}

func parseBool(n *node) (value, ok bool) {
	if n == nil || n.Kind != source.Scalar {
		return false, false
	}
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func (d *decoder) boolean(n *node) bool {
	value, ok := parseBool(n)
	if n != nil && !ok {
		fail(d.errorf(n, "expected true or false").Hint("write true or false"))
	}
	return value
}

func (d *decoder) integer(n *node, least, most int) int {
	if n == nil {
		return 0
	}
	value, err := strconv.Atoi(strings.ReplaceAll(d.raw(n), "_", ""))
	if err != nil || value < least || value > most {
		remedy := fmt.Sprintf("write a whole number from %d to %d", least, most)
		if most == math.MaxInt {
			remedy = fmt.Sprintf("write a whole number, at least %d", least)
		}
		fail(d.errorf(n, "%q is not a number that fits here", n.Text).Hint("%s", remedy))
	}
	return value
}

func (d *decoder) count(n *node) int { return d.integer(n, 0, math.MaxInt) }

func (d *decoder) number(n *node, least, most float64) float64 {
	value, err := strconv.ParseFloat(d.raw(n), 64)
	if err != nil || !(value >= least && value <= most) {
		fail(d.errorf(n, "%q is not a number that fits here", n.Text).Hint("write a number from %v to %v", least, most))
	}
	return value
}

// delay reads a duration that may be zero. A bare number counts seconds.
func (d *decoder) delay(n *node) time.Duration {
	if n == nil {
		return 0
	}
	text := strings.ReplaceAll(d.raw(n), " ", "")
	if codec.IsNumber(text) {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		fail(d.errorf(n, "%q is not a duration", n.Text).Hint("write it as 500ms, 30s or 2m"))
	}
	return value
}

func (d *decoder) duration(n *node) time.Duration {
	value := d.delay(n)
	if n != nil && value == 0 {
		fail(d.errorf(n, "a time limit of zero").Hint("give a longer one, such as 30s, or remove the key"))
	}
	return value
}

func (d *decoder) pattern(n *node) string {
	text := d.text(n)
	if n != nil && !placeholder.Has(text) {
		if text == "" {
			d.word(n)
		}
		if _, err := regexp.Compile(text); err != nil {
			cause := strings.TrimPrefix(err.Error(), "error parsing regexp: ")
			fail(d.errorf(n, "invalid regular expression (%s)", cause).Hint("use RE2 syntax, which has no lookaround or backreferences"))
		}
	}
	return text
}

func (d *decoder) jsonPath(n *node) string {
	text := d.filled(n)
	if n != nil && !placeholder.Has(text) {
		_, err := codec.ParsePath(text)
		d.check(n, err)
	}
	return text
}
