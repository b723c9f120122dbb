package stub

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/lockstep/lockstep/internal/match"
)

// A link is a socket as one layer of protocol sees it.
type link struct {
	socket *socket
	// tunnel is the host and port that a CONNECT request named.
	tunnel string
	secure bool
}

// bufferedConn reads through a buffer that has already looked ahead.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// serve tells TLS, HTTP/2 and HTTP/1 apart by their first bytes.
func (s *Session) serve(l link, conn net.Conn) {
	const tlsHandshake = 0x16
	tape := &tape{source: conn}
	in := bufio.NewReader(tape)
	first, err := in.Peek(1)
	switch {
	case err != nil:
	case first[0] == tlsHandshake && !l.secure:
		s.serveTLS(l, bufferedConn{conn, in})
	case first[0] == 'P' && startsWith(in, "PRI * HTTP/2.0"):
		s.serveHTTP2(l, bufferedConn{conn, in})
	default:
		(&http1Conn{session: s, link: l, conn: conn, tape: tape, in: in}).serve()
	}
}

// startsWith waits for no byte beyond the first that differs.
func startsWith(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if seen, err := in.Peek(n); err != nil || seen[n-1] != prefix[n-1] {
			return false
		}
	}
	return true
}

func (s *Session) serveTLS(l link, conn net.Conn) {
	l.secure = true
	secured := tls.Server(conn, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := s.certificate(l, hello.ServerName)
			if err != nil {
				s.fail(err)
			}
			return certificate, err
		},
	})
	err := secured.Handshake()
	if err == nil {
		s.serve(l, secured)
		secured.Close()
	} else if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		// Clients abandon spare connections as their timing has it, so only a
		// handshake that was refused or garbled is behaviour.
		s.recordBroken(0, Request{Method: http.MethodConnect, Origin: l.origin(), Fault: faultHandshake})
	}
}

func (s *Session) certificate(l link, name string) (*tls.Certificate, error) {
	authority := s.options.Authority
	if authority == nil {
		var err error
		if authority, err = s.server.authority(); err != nil {
			return nil, err
		}
	}
	// A client that calls an IP address sends no name.
	if name == "" && l.tunnel != "" {
		name = match.HostName(l.tunnel)
	} else if name == "" {
		name = match.HostName(l.socket.LocalAddr().String())
	}
	return authority.issue(name)
}

// origin returns the scheme and host that a tunnel leads to, or "" when there is
// none or it leads to the stub itself.
func (l link) origin() string {
	if l.tunnel == "" || l.isOwn(l.tunnel) {
		return ""
	}
	return match.Origin(l.scheme(), l.tunnel)
}

func (l link) scheme() string {
	if l.secure {
		return "https"
	}
	return "http"
}

// isOwn reports whether host is a way to write the stub's own address.
func (l link) isOwn(host string) bool {
	own := l.socket.LocalAddr().String()
	if host == own {
		return true
	}
	name, port, err := net.SplitHostPort(host)
	return err == nil && strings.EqualFold(name, "localhost") && strings.HasSuffix(own, ":"+port)
}
