package codec

import (
	"errors"
	"strings"
	"testing"
)

func TestNoBodyBecomesMoreThanItsBudget(t *testing.T) {
	schema, _ := notes(t)
	const times, left = 1000, 1000
	many := func(text string) string { return strings.Repeat(text, times) }
	for _, row := range []struct {
		reason, contentType, body string
		schema                    *Schema
	}{
		{"JSON objects", "application/json", "[" + many("{},") + "0]", nil},
		{"fields spread over nested messages", protoType, strings.Repeat("\x0a\x64"+strings.Repeat("\x08\x00", 50), 20), nil},
		{"empty messages of a known type", protoType, strings.Repeat("\x22\x00", 200), schema},
		{"messages that are small one by one", "application/connect+json", many(frame(0, "[0]")), nil},
		{"events that end in CR", sseType, many("a\r\r"), nil},
		{"attributes", xmlType, "<a" + many(` b=""`) + "/>", nil},
		{"a part's headers", partsType, formPart("name=a"+many("\r\nb: c"), "") + "--B--", nil},
	} {
		o := DecodeOptions{Schema: row.schema, Method: "notes.v1.Notes/Put"}
		if _, err := Decode(row.contentType, []byte(row.body), o); err != nil {
			t.Errorf("%s, with room: %v", row.reason, err)
		}
		o.left = new(budget(left))
		if _, err := Decode(row.contentType, []byte(row.body), o); !errors.Is(err, errTooBigForData) {
			t.Errorf("%s: got %v, want it refused", row.reason, err)
		}
	}
}

func TestAnUploadedTableCostsOneValue(t *testing.T) {
	body := formPart("name=a", strings.Repeat("1,2\n", 1000)) + "--B--"
	if _, err := Decode(partsType, []byte(body), DecodeOptions{left: new(budget(100))}); err != nil {
		t.Error(err)
	}
}
