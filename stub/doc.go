// Package stub is an HTTP and RPC server that answers from routes and records
// what it is asked.
//
// One port speaks HTTP/1.1 and HTTP/2, in clear text and over TLS, and can be a
// client's proxy. Replies hold no clock and no random value, so two programs
// that ask alike are answered alike. What is recorded is what a client sent,
// however its bytes were spread over time.
//
// A Go test calls [Start] and points its client at [Server.URL]. A harness that
// runs many programs calls [Serve] once, and gives each run a [Session].
package stub
