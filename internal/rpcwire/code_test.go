package rpcwire

import (
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/lockstep/lockstep/internal/remedy"
)

func TestEveryCodeHasConnectsNameAndAStatus(t *testing.T) {
	if len(codes) != int(CodeUnauthenticated)+1 {
		t.Fatalf("the table has %d entries", len(codes))
	}
	for code := CodeCanceled; code <= CodeUnauthenticated; code++ {
		if want := connect.Code(code).String(); code.String() != want || code.HTTPStatus() < 400 {
			t.Errorf("code %d is %s with status %d, want %s", code, code, code.HTTPStatus(), want)
		}
		for _, text := range []string{code.String(), strings.ToUpper(code.String()), strconv.Itoa(int(code))} {
			if got, err := ParseCode(text); got != code {
				t.Errorf("%s is read as %s (%v)", text, got, err)
			}
		}
	}
}

func TestCodesOutsideTheTable(t *testing.T) {
	if code, _ := ParseCode("CANCELLED"); code != CodeCanceled {
		t.Errorf("gRPC's spelling is read as %s", code)
	}
	if code := Code(99); code.String() != "code_99" || code.HTTPStatus() != 500 {
		t.Errorf("got %s with status %d", code, code.HTTPStatus())
	}
	_, err := ParseCode("17")
	if err == nil {
		t.Fatal("17 was read as a code")
	}
	if _, next := remedy.Split(err); !strings.Contains(next, "not_found") {
		t.Errorf("%v does not list the codes as its remedy", err)
	}
	if code := CodeForHTTP(404); code != CodeUnimplemented {
		t.Errorf("a proxy's 404 is %s", code)
	}
}
