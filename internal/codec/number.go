package codec

import (
	"math/big"
	"strconv"
	"strings"
)

// Arithmetic on a number costs time and memory by its digits and its exponent.
const maxDecimalDigits = 10_000

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func skipDigits(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// numberLength returns the length of the JSON number that starts s, or 0.
func numberLength(s string) int {
	start := 0
	if strings.HasPrefix(s, "-") {
		start++
	}
	i := skipDigits(s, start)
	if i == start || s[start] == '0' && i > start+1 {
		return 0
	}
	if i < len(s) && s[i] == '.' {
		start = i + 1
		if i = skipDigits(s, start); i == start {
			return 0
		}
	}
	if i < len(s) && (s[i] == 'e' || s[i] == 'E') {
		start = i + 1
		if start < len(s) && (s[start] == '+' || s[start] == '-') {
			start++
		}
		if i = skipDigits(s, start); i == start {
			return 0
		}
	}
	return i
}

// IsNumber reports whether text is a JSON number.
func IsNumber(text string) bool { return text != "" && numberLength(text) == len(text) }

// canonicalNumber gives one spelling to all literals of one value: significant
// digits, then any exponent. It returns a label as it is.
func canonicalNumber(text string) string {
	if !IsNumber(text) {
		return text
	}
	mantissa, exponent := text, "0"
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		mantissa, exponent = text[:i], text[i+1:]
	} else if text[len(text)-1] != '0' && !strings.Contains(text, ".") {
		return text
	}
	sign := ""
	if mantissa[0] == '-' {
		sign, mantissa = "-", mantissa[1:]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	shift := int64(len(digits) - len(significant) - len(fraction))
	if e, err := strconv.ParseInt(exponent, 10, 62); err == nil {
		exponent = strconv.FormatInt(e+shift, 10)
	} else if len(exponent) <= maxDecimalDigits {
		e, _ := new(big.Int).SetString(exponent, 10)
		exponent = e.Add(e, big.NewInt(shift)).String()
	} else {
		return text
	}
	if exponent == "0" {
		return sign + significant
	}
	return sign + significant + "e" + exponent
}

// Decimal returns a number's exact value. It reports false for anything else,
// for a mask's label, and beyond 10,000 digits or an exponent of that size.
func Decimal(v *Value) (*big.Rat, bool) {
	if v == nil || v.Kind != Number || !IsNumber(v.Text) {
		return nil, false
	}
	text := canonicalNumber(v.Text)
	if len(text) > maxDecimalDigits {
		return nil, false
	}
	if i := strings.IndexByte(text, 'e'); i >= 0 {
		if e, err := strconv.Atoi(text[i+1:]); err != nil || e > maxDecimalDigits || e < -maxDecimalDigits {
			return nil, false
		}
	}
	return new(big.Rat).SetString(text)
}
