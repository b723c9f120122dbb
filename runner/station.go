package runner

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/stub"
)

// A station is where a side runs: one sandbox and one stub address. Between
// visits it is empty, unless it belongs to a side that reuses its server.
type station struct {
	box     *sandbox.Box
	stub    *stub.Server
	stubURL string
	places  []observe.Place
	// port is chosen when a case first needs one, and then serves both sides.
	port int
	// shiftsPort is set once a server could not have the port. Each server then
	// gets a new one, since one without SO_REUSEADDR cannot follow another.
	shiftsPort bool
	interlude  *interlude
	// server is the running serve command, if any.
	server *server
	// spoiled is set when the sandbox could not be emptied.
	spoiled bool
}

func (s *Session) newStation(longer bool) (*station, error) {
	st := &station{}
	s.mu.Lock()
	s.stations = append(s.stations, st)
	name := fmt.Sprintf("%03d", len(s.stations))
	s.mu.Unlock()

	var err error
	if st.box, err = s.root.Box(name, sandbox.Options{Confine: s.options.Confine, Longer: longer, Supervisor: s.options.Supervisor}); err != nil {
		return nil, fmt.Errorf("making a sandbox: %w", err)
	}
	listener, err := st.box.Listen()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the stub: %w", err), st.close())
	}
	st.stub = stub.Serve(listener)
	address := listener.Addr().String()
	st.stubURL = "http://" + address
	st.places = append([]observe.Place{
		{Text: st.box.Cwd, Label: "<cwd>"},
		{Text: st.box.Home, Label: "<home>"},
		{Text: st.box.Tmp, Label: "<tmp>"},
		{Text: filepath.Dir(st.box.Cwd), Label: "<sandbox>"},
		{Text: st.stubURL, Label: "<stub>"},
		{Text: address, Label: "<stub-address>"},
	}, s.places...)
	if name := s.suite.Program; name != "" {
		st.places = append(st.places, observe.Place{Text: st.alias(name), Label: name})
	}
	return st, nil
}

// station returns the station that *slot holds, making one when it has none
// that can be used.
func (s *Session) station(slot **station, longer bool) (*station, error) {
	if *slot == nil || (*slot).spoiled {
		st, err := s.newStation(longer)
		if err != nil {
			return nil, err
		}
		*slot = st
	}
	return *slot, nil
}

func (st *station) servedPort() (int, error) {
	if st.port == 0 {
		port, err := st.box.FreePort()
		if err != nil {
			return 0, fmt.Errorf("finding a free port: %w", err)
		}
		st.port = port
	}
	return st.port, nil
}

func (st *station) servedAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(st.port))
}

// reset stops all that a visit left running, and empties the sandbox.
func (st *station) reset() error {
	st.stopServer()
	if err := st.box.Reset(); err != nil {
		st.spoiled = true
		return fmt.Errorf("resetting the sandbox: %w", err)
	}
	return nil
}

func (st *station) close() error {
	if st.box == nil {
		return nil
	}
	st.endInterlude()
	st.stopServer()
	if st.stub != nil {
		st.stub.Close()
	}
	box := st.box
	st.box, st.spoiled = nil, true
	return box.Close()
}

func (s *Session) closeStations() error {
	var errs []error
	for _, st := range s.stations {
		errs = append(errs, st.close())
	}
	return errors.Join(errs...)
}
