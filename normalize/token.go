package normalize

import "strings"

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isAlnum(c byte) bool  { return isDigit(c) || isLetter(c) }
func isWord(c byte) bool   { return isAlnum(c) || c == '_' }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

// at returns the byte at i, or 0 outside the text.
func at(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

// skip returns the end of the run of bytes from i that are in a class.
func skip(text string, i int, class func(byte) bool) int {
	for i < len(text) && class(text[i]) {
		i++
	}
	return i
}

func all(text string, class func(byte) bool) bool { return skip(text, 0, class) == len(text) }

// joinedBefore reports whether a word runs into text[i] from the left. The last
// character of a colour code, of \n or of %2F only looks like part of one.
func joinedBefore(text string, i int) bool {
	c := at(text, i-1)
	switch {
	case !isAlnum(c):
		return false
	case at(text, i-2) == '\\' && strings.IndexByte("nrt", c) >= 0:
		return false
	case at(text, i-3) == '%' && strings.IndexByte("0235", text[i-2]) >= 0 && isHex(c) && (text[i-2] != '3' || !isDigit(c)):
		return false
	case c == 'm' || c == 'K':
		j := i - 2
		for j > i-lookBehind+2 && (isDigit(at(text, j)) || at(text, j) == ';') {
			j--
		}
		return at(text, j) != '[' || at(text, j-1) != 0x1b
	}
	return true
}

// wholeToken reports whether text[start:end] is not a part of a longer word or
// of a decimal number.
func wholeToken(text string, start, end int) bool {
	if isAlnum(text[start]) && joinedBefore(text, start) || isAlnum(text[end-1]) && isAlnum(at(text, end)) {
		return false
	}
	inNumber := at(text, start-1) == '.' && isDigit(at(text, start-2)) || at(text, end) == '.' && isDigit(at(text, end+1))
	return !inNumber || !all(text[start:end], isDigit)
}

// wholePath reports whether text[start:end] is not a part of a longer path.
func wholePath(text string, start, end int) bool {
	if joinedBefore(text, start) || strings.IndexByte("_-./", at(text, start-1)) >= 0 {
		return false
	}
	next := at(text, end)
	return !isWord(next) && next != '/' && next != '-' && (next != '.' || !isAlnum(at(text, end+1)))
}

// wholePort keeps the address :4100 from matching the start of :41005.
func wholePort(text string, _, end int) bool { return !isDigit(at(text, end)) }
