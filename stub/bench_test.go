package stub

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// BenchmarkRequests alternates between a recording stub and a bare handler that
// gives the same reply, and reports the ratio of their rates.
func BenchmarkRequests(b *testing.B) {
	for _, kind := range []string{"http1", "h2c"} {
		b.Run(kind, func(b *testing.B) {
			bare := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "application/json")
				io.WriteString(w, `{"id":"n1"}`)
			}))
			bare.Config.Protocols = new(http.Protocols)
			bare.Config.Protocols.SetHTTP1(true)
			bare.Config.Protocols.SetUnencryptedHTTP2(true)
			bare.Start()
			defer bare.Close()
			cfg := Config{Routes: []Route{{Match: "POST /v1/notes", Reply: Reply{JSON: `{"id":"n1"}`}}}}
			f := begin(b, cfg, Options{Limits: Limits{Requests: 1 << 30}})
			client, _ := f.client(kind)

			const batch = 200
			run := func(base string) time.Duration {
				start := time.Now()
				for range batch {
					reply, err := client.Post(base+"/v1/notes", "application/json", strings.NewReader(`{"title":"milk"}`))
					if err != nil {
						b.Fatal(err)
					}
					io.Copy(io.Discard, reply.Body)
					reply.Body.Close()
				}
				return time.Since(start)
			}
			var bareTime, stubTime time.Duration
			for b.Loop() {
				bareTime += run(bare.URL)
				stubTime += run(f.url)
			}
			equal(b, len(f.take()), b.N*batch)
			b.ReportMetric(float64(b.N*batch)/stubTime.Seconds(), "requests/s")
			b.ReportMetric(bareTime.Seconds()/stubTime.Seconds(), "x-bare")
		})
	}
}

// BenchmarkIdleSession is what the stub adds to a case that makes no request.
func BenchmarkIdleSession(b *testing.B) {
	server, cfg := listen(b), &Config{Routes: []Route{{Match: "GET /n/{id}"}}}
	for b.Loop() {
		session, err := server.Begin(cfg, Options{})
		if err != nil {
			b.Fatal(err)
		}
		if _, err := session.Take(); err != nil {
			b.Fatal(err)
		}
		session.End()
	}
}
