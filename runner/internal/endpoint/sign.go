package endpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// signed returns r with the headers of AWS Signature Version 4. A request that has
// its own Authorization is left alone, so that a case can send a bad signature.
func (v *Conversation) signed(ctx context.Context, r request) request {
	key := v.AWS
	if key == nil || r.header.Get("Authorization") != "" {
		return r
	}
	host := cmp.Or(r.header.Get("Host"), v.client.base.Host)
	path, query, _ := strings.Cut(r.target, "?")
	out := &http.Request{
		Method: r.method, Host: host, Header: r.header.Clone(),
		URL: &url.URL{Scheme: v.client.base.Scheme, Host: host, Opaque: "//" + host + path, RawQuery: query},
	}
	// A proxy may change these on the way.
	for _, name := range []string{"Host", "Connection", "Content-Length"} {
		out.Header.Del(name)
	}
	hash := cmp.Or(r.header.Get("X-Amz-Content-Sha256"), fmt.Sprintf("%x", sha256.Sum256(r.body)))
	isS3 := key.Service == "s3"
	if isS3 {
		out.Header.Set("X-Amz-Content-Sha256", hash)
	}
	signer := sigv4.NewSigner(func(o *sigv4.SignerOptions) { o.DisableURIPathEscaping = isS3 })
	credentials := aws.Credentials{AccessKeyID: key.Key, SecretAccessKey: key.Secret, SessionToken: key.Token}
	// With fixed credentials it cannot fail.
	_ = signer.SignHTTP(ctx, credentials, out, hash, key.Service, key.Region, time.Now())

	r.header = r.header.Clone()
	for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Content-Sha256", "X-Amz-Security-Token"} {
		if values := out.Header[name]; values != nil {
			r.header[name] = values
		}
	}
	// The signer leaves a default port out of the host that it signs.
	r.header.Set("Host", out.Host)
	return r
}
