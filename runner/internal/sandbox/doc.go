// Package sandbox runs programs in a private folder, and makes sure that
// nothing of one run is left for the next.
//
// A Root is one run's temporary folder. It holds a Box for each worker. A Box launches
// nothing itself: it asks its supervisor, a copy of the running executable (or
// Options.Supervisor) that this package's init function takes over. The supervisor
// adopts every orphan, so it knows when nothing is left, and it kills them all when its
// connection closes, so it cleans up after kill -9 too.
//
// The two talk over socket pairs, each of which carries one request at a time. A plain
// launch is one write and one read by the calling goroutine, and the supervisor is a
// single poll loop. That is what keeps a launch as cheap as one made with os/exec.
package sandbox
