package rpcwire

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// WebTrailer returns the data of the frame that ends a gRPC-Web reply.
func WebTrailer(trailer http.Header) []byte {
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(trailer)) {
		for _, value := range trailer[name] {
			out = fmt.Appendf(out, "%s: %s\r\n", strings.ToLower(name), value)
		}
	}
	return out
}

// ParseWebTrailer is the inverse of WebTrailer.
func ParseWebTrailer(data []byte) (http.Header, error) {
	trailer := http.Header{}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("a trailer has no colon")
		}
		trailer.Add(name, strings.Trim(value, " \t"))
	}
	return trailer, nil
}
