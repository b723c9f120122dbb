package wswire

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const extensionsHeader = "Sec-Websocket-Extensions"

// wellFormed checks what the library forgives in a server's handshake, and Node's ws and
// browsers refuse. The library reads only the first line of a header, and not the values
// of an extension's parameters.
func wellFormed(request, reply http.Header) bool {
	whole := func(name string) string { return strings.Join(reply[name], ",") }
	return strings.EqualFold(whole("Upgrade"), "websocket") && len(reply["Sec-Websocket-Accept"]) == 1 &&
		(reply[ProtocolHeader] == nil || slices.Contains(Subprotocols(request), whole(ProtocolHeader))) &&
		(reply[extensionsHeader] == nil || validDeflate(whole(extensionsHeader)))
}

// validDeflate reports whether a server's extensions are permessage-deflate alone, with
// each parameter at most once and in its range (RFC 7692, 7).
func validDeflate(extensions string) bool {
	parts, seen := strings.Split(extensions, ";"), map[string]bool{}
	for _, parameter := range parts[1:] {
		name, value, _ := strings.Cut(strings.TrimSpace(parameter), "=")
		if seen[name] || strings.Contains(parameter, ",") || name == "server_max_window_bits" && !isWindowSize(value) {
			return false
		}
		seen[name] = true
	}
	return strings.TrimSpace(parts[0]) == "permessage-deflate"
}

func isWindowSize(value string) bool {
	for bits := 8; bits <= 15; bits++ {
		if text := strconv.Itoa(bits); value == text || value == `"`+text+`"` {
			return true
		}
	}
	return false
}
