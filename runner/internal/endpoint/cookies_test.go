package endpoint

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
)

func TestCookiesAreReturnedAsBrowsersReturnThem(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Set-Cookie"] = r.Header["X-Set"]
		io.WriteString(w, r.Header.Get("Cookie"))
	})
	for _, row := range []struct{ reason, set, want, notice string }{
		{"escapes and quotes stay", `a="x\054y"|b={"k":"é"}|c[d]=a b`, `a="x\054y"; b={"k":"é"}; c[d]=a b`, ""},
		{"spaces around a pair go", `a = 1 ; Path=/`, `a=1`, ""},
		{"no name", `token|=other`, `other`, ""},
		{"no value", `a=`, `a=`, ""},
		{"another name of the host", `a=1; Domain=.LocalHost|b=2; Domain=127.0.0.1`, `a=1; b=2`, ""},
		{"another host", `a=1; Domain=shop.test`, ``, "its Domain is shop.test"},
		{"prefixes that hold", `__Host-a=1; Secure; Path=/|__Secure-b=2; Secure`, `__Host-a=1; __Secure-b=2`, ""},
		{"a prefix without Secure", `__Secure-b=2`, ``, "needs Secure"},
		{"a host prefix with a domain", `__Host-a=1; Secure; Path=/; Domain=localhost`, ``, "no Domain"},
		{"too long", `a=` + strings.Repeat("x", maxCookieBytes), ``, "longer than"},
		{"Max-Age removes", `a=1|a=; Max-Age=0|b=1|b=; max-age=-1|c=1; Max-Age=060`, `c=1`, ""},
		{"Max-Age overrides Expires", `a=1; Max-Age=99999999999; Expires=Thu, 01 Jan 1970 00:00:00 GMT`, `a=1`, ""},
		{"dates of any age and spelling", `a=1; Expires=Thursday, 01-Jan-70 00:00:01 GMT|b=1; expires=Thu Jan  1 00:00:00 1970|c=1; Expires=1 Jan 2001 00:00:00 +0000`, ``, ""},
		{"a later date, and none", `a=1; Expires=Fri, 31 Dec 9999 23:59:59 GMT|b=2; Expires=soon`, `a=1; b=2`, ""},
	} {
		v, notice := converse(t, Config{URL: url}), ""
		v.Notify = func(_, text string) { notice += text }
		var set []cases.Field
		for line := range strings.SplitSeq(row.set, "|") {
			set = append(set, cases.Field{Name: "X-Set", Value: line})
		}
		if _, err := v.Request(t.Context(), &cases.Request{Path: "/"}, set); err != nil {
			t.Fatal(err)
		}
		if got := textOf(get(t, v, "/").Response.Body); got != row.want || !strings.Contains(notice, row.notice) || (notice == "") != (row.notice == "") {
			t.Errorf("%s: sent %q, with the notice %q", row.reason, got, notice)
		}
	}
}
