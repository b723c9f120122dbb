package rpcwire

import (
	"bytes"
	"errors"
	"testing"
)

func TestCompression(t *testing.T) {
	// The first is large enough to be measured before it is held.
	for encoding, length := range map[string]int{"x-gzip": trustedSize + 1, "gzip": 1000, "deflate": 1000, "br": 1000, "zstd": 1000, "GZIP, identity, br": 1000} {
		text := bytes.Repeat([]byte("lockstep "), length/9+1)
		packed, err := Compress(encoding, text)
		if err != nil {
			t.Fatal(err)
		}
		size := int64(len(text))
		if got, err := Inflate(encoding, packed, size); err != nil || !bytes.Equal(got, text) {
			t.Errorf("%s: %d bytes came back, %v", encoding, len(got), err)
		}
		_, err = Inflate(encoding, packed, size-1)
		if _, ok := errors.AsType[*TooLargeError](err); !ok {
			t.Errorf("%s: one byte over the limit gave %v", encoding, err)
		}
		packed, _ = Compress(encoding, text[:100])
		for cut := 1; cut < len(packed); cut++ {
			if _, err := Inflate(encoding, packed[:cut], size); err == nil {
				t.Errorf("%s: the first %d of %d bytes passed for the whole", encoding, cut, len(packed))
			}
		}
		for _, junk := range []string{"\x00", "junk and more junk"} {
			if _, err := Inflate(encoding, append(packed, junk...), size); err == nil {
				t.Errorf("%s: %q after the stream was dropped", encoding, junk)
			}
		}
	}
}
