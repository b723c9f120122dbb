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

// A workspace is where a side runs: one sandbox and one stub address. Between
// runs it is empty, unless it belongs to a side that reuses its server.
type workspace struct {
	box     *sandbox.Box
	stub    *stub.Server
	stubURL string
	places  []observe.Place
	// port is chosen when a case first needs one, and then serves both sides.
	port int
	// changesPort is set once a server could not have the port. Each server then gets a new
	// port, because a server without SO_REUSEADDR cannot bind one that was just used.
	changesPort  bool
	betweenCases *betweenCases
	// server is the running serve command, if any.
	server *server
	// fixturesOf is the trial that last had its fixtures here.
	fixturesOf *Trial
	// unusable is set when the sandbox could not be emptied.
	unusable bool
}

func (s *Session) newWorkspace(longer bool) (*workspace, error) {
	ws := &workspace{}
	s.mu.Lock()
	s.workspaces = append(s.workspaces, ws)
	name := fmt.Sprintf("%03d", len(s.workspaces))
	s.mu.Unlock()

	var err error
	if ws.box, err = s.root.Box(name, sandbox.Options{Confine: s.options.Confine, Longer: longer, Supervisor: s.options.Supervisor}); err != nil {
		return nil, fmt.Errorf("making a sandbox: %w", err)
	}
	listener, err := ws.box.Listen()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the stub: %w", err), ws.close())
	}
	ws.stub = stub.Serve(listener)
	address := listener.Addr().String()
	ws.stubURL = "http://" + address
	ws.places = append([]observe.Place{
		{Text: ws.box.Cwd, Label: "<cwd>"},
		{Text: ws.box.Home, Label: "<home>"},
		{Text: ws.box.Tmp, Label: "<tmp>"},
		{Text: filepath.Dir(ws.box.Cwd), Label: "<sandbox>"},
		{Text: ws.stubURL, Label: "<stub>"},
		{Text: address, Label: "<stub-address>"},
	}, s.places...)
	if ws.box.ShortTmp != ws.box.Tmp {
		ws.places = append(ws.places, observe.Place{Text: ws.box.ShortTmp, Label: "<tmp>"})
	}
	if name := s.suite.Program; name != "" {
		ws.places = append(ws.places, observe.Place{Text: ws.alias(name), Label: name})
	}
	return ws, nil
}

func (ws *workspace) servedPort() (_ int, err error) {
	if ws.port == 0 {
		if ws.port, err = ws.box.FreePort(); err != nil {
			return 0, fmt.Errorf("finding a free port: %w", err)
		}
	}
	return ws.port, nil
}

func (ws *workspace) servedAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(ws.port))
}

// reset stops all that a run left running, and empties the sandbox.
func (ws *workspace) reset() error {
	ws.stopServer()
	if err := ws.box.Reset(); err != nil {
		ws.unusable = true
		return fmt.Errorf("resetting the sandbox: %w", err)
	}
	return nil
}

func (ws *workspace) close() error {
	if ws.box == nil {
		return nil
	}
	ws.endBetweenCases()
	ws.stopServer()
	if ws.stub != nil {
		ws.stub.Close()
	}
	box := ws.box
	ws.box, ws.unusable = nil, true
	return box.Close()
}

func (s *Session) closeWorkspaces() error {
	var errs []error
	for _, ws := range s.workspaces {
		errs = append(errs, ws.close())
	}
	return errors.Join(errs...)
}
