package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"
)

func parse(t testing.TB, text string) *Value {
	t.Helper()
	v, err := ParseJSON([]byte(text), 0)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func TestParseJSONRefuses(t *testing.T) {
	for _, row := range []struct {
		reason, text string
		offset       int
	}{
		{"nothing is not a value", " ", 1},
		{"trailing junk", `{} x`, 3},
		{"a second value", `1 2`, 2},
		{"cut short", `{"a":[1`, 7},
		{"a trailing comma", `[1,]`, 3},
		{"a leading zero", `[01]`, 1},
		{"a bare point", `1.`, 0},
		{"invalid UTF-8", "\"a\xff\"", 2},
		{"a raw surrogate would equal its escape", "\"\xed\xa0\x80\"", 1},
		{"a raw line break", "\"a\nb\"", 2},
		{"an unknown escape", `"\x41"`, 1},
		{"a signed escape", `"\u+041"`, 1},
		{"a BOM breaks many parsers", "\uFEFF{}", 0},
		{"too deep", strings.Repeat("[", 1001) + strings.Repeat("]", 1001), 1000},
	} {
		_, err := ParseJSON([]byte(row.text), 0)
		if syntax, ok := errors.AsType[*SyntaxError](err); !ok || syntax.Offset != row.offset {
			t.Errorf("%s: got %v, want an error at %d", row.reason, err, row.offset)
		}
	}
}

func TestJSONKeepsEverything(t *testing.T) {
	const text = `{"b":1.10,"b":9007199254740993,"":[null,true,{},[]],"s":"\ud800 é😀 \"\\\n\u0000"}`
	v := parse(t, text)
	if got := v.Clone().JSON(); got != text {
		t.Errorf("got %s", got)
	}
	if got, want := parse(t, `{"a":[1,{}],"b":[]}`).Indented(), "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n}"; got != want {
		t.Errorf("got %s", got)
	}
	v.Clone().Get("").Items[0].Kind = String
	if v.JSON() != text {
		t.Error("a change to a clone reached the original")
	}
}

func TestParseJSONLines(t *testing.T) {
	v, err := ParseJSONLines([]byte("{\"a\":1}\r\n\n2"), 0)
	if err != nil || v.JSON() != `[{"a":1},2]` {
		t.Errorf("got %s, %v", v.JSON(), err)
	}
	for _, text := range []string{"", "\n", "1 2\n", "{\n}\n", "1\n{\"a\""} {
		if _, err := ParseJSONLines([]byte(text), 0); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestEqualHashAndCanonicalAgree(t *testing.T) {
	// Values are equal within a row, and different between rows.
	rows := [][]*Value{
		{{Kind: Number, Text: "<masked>"}}, {{Kind: Bool, Text: "<masked>"}}, {{Kind: Object, Text: "<masked>"}},
		{NewString("<masked>")}, {NewString("\xff")}, {NewString("\xfe")}, {NewString("\xed\xa0\xbd\xed\xb8\x80")},
	}
	for _, texts := range [][]string{
		{`1`, `1.0`, `10e-1`, `0.1E+1`}, {`-1`}, {`"1"`}, {`0`, `-0`, `0.0e9`}, {`100`, `1e2`},
		{`9007199254740992`}, {`9007199254740993`}, {`0.1`}, {`0.10000000000000001`},
		{`1e99999999999999999999`, `10e99999999999999999998`}, {`1e99999999999999999998`},
		{`null`}, {`false`}, {`""`}, {`[]`}, {`{}`}, {`[[]]`}, {`[1,2]`}, {`[2,1]`},
		{`"\ud800"`}, {`"\ud801"`}, {`"\ufffd"`}, {`"\ud83d\ude00"`, `"😀"`},
		{`{"a":1,"b":2}`, `{"b":2,"a":1.0}`}, {`{"a":2,"b":1}`}, {`{"a":2}`}, {`{"a":null}`},
		{`{"a":1,"b":0,"a":2}`, `{"b":0,"a":1,"a":2}`}, {`{"a":2,"b":0,"a":1}`},
	} {
		var row []*Value
		for _, text := range texts {
			row = append(row, parse(t, text))
		}
		rows = append(rows, row)
	}
	for i, left := range rows {
		for j, right := range rows {
			for _, a := range left {
				for _, b := range right {
					if want := i == j; Equal(a, b) != want || (Canonical(a) == Canonical(b)) != want || want && Hash(a) != Hash(b) {
						t.Errorf("%s and %s: want equal = %v", a.JSON(), b.JSON(), want)
					}
				}
			}
		}
	}
}

func TestDecimal(t *testing.T) {
	if got, ok := Decimal(parse(t, "-12.50e-1")); !ok || got.Cmp(big.NewRat(-5, 4)) != 0 {
		t.Errorf("got %v", got)
	}
	for _, v := range []*Value{nil, NewString("1"), parse(t, "1e999999999"), {Kind: Number, Text: "<masked>"}} {
		if _, ok := Decimal(v); ok {
			t.Errorf("%s has a decimal value", v.JSON())
		}
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e+3,null],"a":"\ud800\udc00\ud800\n"}`, `[[true]] `, "\"\xff\"", `-`, `0e0`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseJSON(data, 10_000)
		if want := json.Valid(data) && utf8.Valid(data); (err == nil) != want {
			t.Fatalf("got %v, but encoding/json says valid = %v", err, want)
		}
		if err != nil {
			return
		}
		for _, text := range []string{v.JSON(), v.Indented()} {
			again, err := ParseJSON([]byte(text), 10_000)
			if err != nil || !Equal(v, again) || Hash(v) != Hash(again) || Canonical(v) != Canonical(again) {
				t.Fatalf("%s reads back otherwise (%v)", text, err)
			}
		}
	})
}

func BenchmarkLargeDocument(b *testing.B) {
	text := []byte("[0")
	for i := range 100_000 {
		text = fmt.Appendf(text, `,{"id":%d,"name":"item %d","tags":["a","b"],"price":12.50}`, i, i)
	}
	text = append(text, ']')
	v := parse(b, string(text))
	clone := v.Clone()
	descent, _ := ParsePath("$..price")
	filter, _ := ParsePath("$[?@.id > $[5].id].name")
	for name, run := range map[string]func(){
		"parse":   func() { ParseJSON(text, 0) },
		"equal":   func() { Equal(v, clone) },
		"hash":    func() { Hash(v) },
		"descent": func() { descent.Select(v) },
		"filter":  func() { filter.Select(v) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}

func TestScannerGivesTheOffsetsOfTokens(t *testing.T) {
	const text = ` { "a\n" : [ -1.0 , "é" , [] ] , "" : null } `
	s := NewScanner(text, 0)
	var tokens []string
	note := func() { tokens = append(tokens, text[s.Start:s.End]) }
	var value func()
	value = func() {
		kind, _ := s.Value()
		switch note(); kind {
		case Array:
			for s.NextItem() {
				value()
			}
			note()
		case Object:
			for _, ok := s.NextKey(); ok; _, ok = s.NextKey() {
				note()
				value()
			}
			note()
		}
	}
	value()
	if got, want := strings.Join(tokens, " "), `{ "a\n" [ -1.0 "é" [ ] ] "" null }`; got != want || s.Finish() != nil {
		t.Errorf("got %s (%v), want %s", got, s.Finish(), want)
	}
}
