package mutation

import (
	"io"
	"net/http"
	"slices"
	"testing"
)

func TestTokens(t *testing.T) {
	for text, want := range map[string][]string{
		"took 5ms, total=3.":                   {"took", "5ms", "total", "3"},
		"id 1b-2c in /tmp/x.y/z":               {"id", "1b-2c", "in", "tmp/x.y/z"},
		"at 2026-01-02 03:04:05 +0100 ok":      {"at", "2026-01-02 03:04:05 +0100", "ok"},
		"Fri Jan  2 03:04:05 UTC 2026\nnext":   {"Fri Jan  2 03:04:05 UTC 2026", "next"},
		"date: Fri, 02 Jan 2026 03:04:05 GMT;": {"date", "Fri, 02 Jan 2026 03:04:05 GMT"},
		"größe\xff7":                           {"größe", "7"},
	} {
		var got []string
		for _, token := range Tokens(text) {
			got = append(got, token.Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSwapsAreLikeForLike(t *testing.T) {
	for token, want := range map[string][]string{"9": {"8"}, "1": {"2"}, "v10.59": {"v10.58", "v11.59"}, "x": nil} {
		if got := OtherDigits(token); !slices.Equal(got, want) {
			t.Errorf("digits of %q: got %q, want %q", token, got, want)
		}
	}
	for token, want := range map[string]string{"az": "ay", "Z1": "Y1", "0xff": "0xfe", "true": "false", "é": "ê", "7": ""} {
		if got := OtherLetter(token); got != want {
			t.Errorf("letter of %q: got %q, want %q", token, got, want)
		}
	}
}

func TestSwapCountsAcrossPieces(t *testing.T) {
	s := swapper{Swap: Swap{Old: "3", New: "2", Before: "total", Nth: 1}}
	got := s.next("took 3 total 3\n") + s.next("total 33 total 3 total 3\n")
	if want := "took 3 total 3\ntotal 33 total 2 total 3\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBufferBodyLosesNothingOfAStreamThatWaits(t *testing.T) {
	body, client := io.Pipe()
	replied := make(chan struct{})
	go func() {
		io.WriteString(client, "first ")
		<-replied
		io.WriteString(client, "second")
		client.Close()
	}()
	r := &http.Request{Body: body}
	if _, whole := bufferBody(r); whole {
		t.Fatal("an open stream was taken as whole")
	}
	close(replied)
	if got, err := io.ReadAll(r.Body); string(got) != "first second" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
