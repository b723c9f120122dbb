package codec

// JSON returns v on one line. A mask's label on anything but a string is
// written bare, and bytes that are not UTF-8 stay as they are: the text loses
// nothing, and is JSON whenever v can be.
func (v *Value) JSON() string { return string(v.AppendJSON(nil)) }

// AppendJSON appends the text of JSON to out.
func (v *Value) AppendJSON(out []byte) []byte { return appendValue(out, v, -1) }

// Indented returns v with one value on each line, and no final newline.
func (v *Value) Indented() string { return string(appendValue(nil, v, 0)) }

// Plain returns a string's text, and anything else as JSON.
func (v *Value) Plain() string {
	if v != nil && v.Kind == String {
		return v.Text
	}
	return v.JSON()
}

// appendValue indents by level, or not at all if that is negative.
func appendValue(out []byte, v *Value, level int) []byte {
	switch {
	case v == nil, v.Kind == Null && v.Text == "":
		return append(out, "null"...)
	case v.Kind == String:
		return appendQuoted(out, v.Text, '"')
	case v.Text != "" || v.Kind < String:
		return append(out, v.Text...)
	}
	inner := level
	if level >= 0 {
		inner++
	}
	brackets := "[]"
	if v.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, item := range v.Items {
		out = appendValue(appendBreak(out, i > 0, inner), item, inner)
	}
	for i, m := range v.Members {
		out = append(appendQuoted(appendBreak(out, i > 0, inner), m.Key, '"'), ':')
		if level >= 0 {
			out = append(out, ' ')
		}
		out = appendValue(out, m.Value, inner)
	}
	if len(v.Items)+len(v.Members) > 0 {
		out = appendBreak(out, false, level)
	}
	return append(out, brackets[1])
}

func appendBreak(out []byte, comma bool, level int) []byte {
	if comma {
		out = append(out, ',')
	}
	if level >= 0 {
		out = append(out, '\n')
		for range level {
			out = append(out, ' ', ' ')
		}
	}
	return out
}

func appendQuoted(out []byte, s string, quote byte) []byte {
	out = append(out, quote)
	start := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		surrogate := c == 0xED && i+2 < len(s) && s[i+1]&0xE0 == 0xA0 && s[i+2]&0xC0 == 0x80
		if c >= ' ' && c != quote && c != '\\' && !surrogate {
			continue
		}
		out = append(out, s[start:i]...)
		switch {
		case surrogate:
			out = appendUnicodeEscape(out, 0xD000|rune(s[i+1]&0x3F)<<6|rune(s[i+2]&0x3F))
			i += 2
		case c >= ' ':
			out = append(out, '\\', c)
		case '\b' <= c && c <= '\r' && c != '\v':
			out = append(out, '\\', "btn fr"[c-'\b'])
		default:
			out = appendUnicodeEscape(out, rune(c))
		}
		start = i + 1
	}
	return append(append(out, s[start:]...), quote)
}

func appendUnicodeEscape(out []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(out, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
