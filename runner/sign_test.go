package runner_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/runner"
)

// checksSignature answers 200 to a request that has a right AWS Signature Version 4, worked out without the SDK.
func checksSignature(w http.ResponseWriter, r *http.Request) {
	parts := regexp.MustCompile(`Credential=AKID/(\S+), SignedHeaders=(\S+), Signature=(\w+)`).FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.Header.Set("Host", r.Host)
	headers := ""
	for name := range strings.SplitSeq(parts[2], ";") {
		headers += name + ":" + r.Header.Get(name) + "\n"
	}
	body, _ := io.ReadAll(r.Body)
	canonical := fmt.Sprintf("%s\n%s\n%s\n%s\n%s\n%x", r.Method, r.URL.EscapedPath(), r.URL.Query().Encode(), headers, parts[2], sha256.Sum256(body))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + "right-secret-1")
	for _, text := range append(strings.Split(parts[1], "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != parts[3] {
		w.WriteHeader(http.StatusForbidden)
	}
}

func TestRequestsAreSigned(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(checksSignature))
	defer server.Close()
	for secret, want := range map[string]string{"right-secret-1": "passed", "wrong-secret-2": "failed"} {
		report := run(t, load(t, fmt.Sprintf(`
candidate: {url: %q, sign: {aws: {region: us-east-1, service: s3, key: AKID, secret: %s}}}
cases:
  - {id: put, request: {method: PUT, path: /bucket/a%%20b, query: {z: 1, a: 2}, body: hello}, expect: {status: 200}}
  - {id: own, request: {path: /, headers: {Authorization: none}}, expect: {status: 401}}
`, server.URL, secret)), runner.Options{Check: true})
		if put, own := report.Cases[0], report.Cases[1]; string(put.Verdict) != want || own.Verdict != runner.Passed {
			t.Errorf("with %s: %+v\n%+v", secret, put, own)
		}
	}
}
