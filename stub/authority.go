package stub

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"
)

// Authority signs a certificate for any host that a client asks for. Its keys
// exist only in memory. It is safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	hostKey     *ecdsa.PrivateKey

	mu     sync.Mutex
	issued map[string]*tls.Certificate
}

// NewAuthority makes an authority with new keys.
func NewAuthority() (*Authority, error) {
	a := &Authority{issued: map[string]*tls.Certificate{}}
	if err := a.generate(); err != nil {
		return nil, fmt.Errorf("making the stub's certificate authority: %w", err)
	}
	return a, nil
}

func (a *Authority) generate() (err error) {
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return err
	}
	if a.hostKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "lockstep stub authority"},
		NotBefore:             now.AddDate(0, 0, -1),
		NotAfter:              now.AddDate(0, 0, 90),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key)
	if err != nil {
		return err
	}
	a.certificate, err = x509.ParseCertificate(der)
	return err
}

// PEM returns the certificate that clients must trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

func (a *Authority) issue(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if certificate := a.issued[host]; certificate != nil {
		return certificate, nil
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "lockstep stub"},
		NotBefore:             a.certificate.NotBefore,
		NotAfter:              a.certificate.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, &a.hostKey.PublicKey, a.key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %q: %w", host, err)
	}
	const maxKept = 1024
	if len(a.issued) >= maxKept {
		clear(a.issued)
	}
	a.issued[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.hostKey}
	return a.issued[host], nil
}

// Setup returns the variables of ProxyEnv and one for wget, with the files that they
// name, by path. The caller writes those files, which are all in dir.
func (a *Authority) Setup(stubURL, dir string) (env []string, files map[string][]byte) {
	caFile, wgetrc := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "wgetrc")
	// wget reads no variable for a certificate. Its own file in HOME still counts.
	files = map[string][]byte{caFile: a.PEM(), wgetrc: []byte("ca_certificate = " + caFile + "\n")}
	return append(ProxyEnv(stubURL, caFile), "SYSTEM_WGETRC="+wgetrc), files
}

// ProxyEnv returns, as NAME=value, the variables that make common clients use the
// stub as their proxy and trust the certificate in caFile.
func ProxyEnv(stubURL, caFile string) []string {
	env := []string{"NODE_USE_ENV_PROXY=1"}
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		env = append(env, name+"="+stubURL)
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
		"GIT_SSL_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE", "DENO_CERT",
	} {
		env = append(env, name+"="+caFile)
	}
	return env
}
