package rpcwire

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/remedy"
)

// Code is an RPC's status code.
type Code uint32

// The codes that lockstep itself gives or looks for, by their gRPC numbers.
const (
	CodeOK                Code = 0
	CodeCanceled          Code = 1
	CodeUnknown           Code = 2
	CodeInvalidArgument   Code = 3
	CodeNotFound          Code = 5
	CodePermissionDenied  Code = 7
	CodeResourceExhausted Code = 8
	CodeUnimplemented     Code = 12
	CodeInternal          Code = 13
	CodeUnavailable       Code = 14
	CodeUnauthenticated   Code = 16
)

// codes lists all that gRPC and Connect share, by number.
var codes = [...]struct {
	name   string
	status int
}{
	{"ok", 200}, {"canceled", 499}, {"unknown", 500}, {"invalid_argument", 400},
	{"deadline_exceeded", 504}, {"not_found", 404}, {"already_exists", 409}, {"permission_denied", 403},
	{"resource_exhausted", 429}, {"failed_precondition", 400}, {"aborted", 409}, {"out_of_range", 400},
	{"unimplemented", 501}, {"internal", 500}, {"unavailable", 503}, {"data_loss", 500},
	{"unauthenticated", 401},
}

// ParseCode reads a code by its name in any case, or by its number.
func ParseCode(text string) (Code, error) {
	name := strings.Replace(strings.ToLower(text), "cancelled", "canceled", 1)
	var names []string
	for i, c := range codes {
		if name == c.name || name == strconv.Itoa(i) {
			return Code(i), nil
		}
		names = append(names, c.name)
	}
	return 0, remedy.Add(fmt.Errorf("unknown RPC code %q", text), "the codes are %s", strings.Join(names, ", "))
}

func (c Code) String() string {
	if int(c) < len(codes) {
		return codes[c].name
	}
	return "code_" + strconv.Itoa(int(c))
}

// HTTPStatus is the status of a unary Connect reply with this code.
func (c Code) HTTPStatus() int {
	if int(c) < len(codes) {
		return codes[c].status
	}
	return http.StatusInternalServerError
}

// CodeForHTTP is the code of a reply that has only an HTTP status, such as a
// proxy's. It is not the inverse of HTTPStatus.
func CodeForHTTP(status int) Code {
	switch status {
	case 400:
		return CodeInternal
	case 401:
		return CodeUnauthenticated
	case 403:
		return CodePermissionDenied
	case 404:
		return CodeUnimplemented
	case 429, 502, 503, 504:
		return CodeUnavailable
	}
	return CodeUnknown
}
