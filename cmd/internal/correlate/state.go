package correlate

import (
	"net/http"
	"path"
	"strings"

	"github.com/lockstep/lockstep/internal/secret"
)

// state joins a request with the writes that it needs, although it repeats nothing that
// they handed out. It errs towards joining: a case that is too long still replays.
type state struct {
	// changed has the writes to a path or to one of its children.
	changed map[string][]*exchange
	// replaced has the last write that named a path itself, as PUT and DELETE do.
	replaced map[string]*exchange
	// chosen has the first and the last write that sent a value, such as a user's name.
	chosen map[string][2]*exchange
}

func newState() state {
	return state{changed: map[string][]*exchange{}, replaced: map[string]*exchange{}, chosen: map[string][2]*exchange{}}
}

func (s *state) join(x *exchange) {
	at := path.Clean("/" + x.path())
	service, method := x.rpcName()
	if service != nil {
		at = path.Dir(at)
	}
	// Among field numbers no id can be told from other values.
	unnamed := x.step.RPC != nil && x.step.RPC.Protos == nil && x.step.RPC.Codec == "proto"
	conflicts := x.Status == http.StatusConflict || x.Status == http.StatusTooManyRequests
	if x.Method != http.MethodOptions && (x.Method != http.MethodPost || conflicts || unnamed || x.reads() && method[0] != "get") {
		for _, write := range s.changed[at] {
			x.needs(write)
		}
		// They are one case now, so one of them stands for all.
		s.changed[at] = s.changed[at][:min(len(s.changed[at]), 1)]
	}
	for above := at; above != "/" && x.Method != http.MethodOptions; above = path.Dir(above) {
		x.needs(s.replaced[above])
	}
	s.joinByValues(x)
	if !x.wrote() {
		return
	}
	s.changed[at] = append(s.changed[at], x)
	if parent := path.Dir(at); parent != "/" {
		s.changed[parent] = append(s.changed[parent], x)
	}
	if x.Method != http.MethodPost {
		s.replaced[at] = x
	}
}

// joinByValues joins a login with its registration, and a lookup with the write of its key.
// Two writes that succeed on one path only happen to share a value.
func (s *state) joinByValues(x *exchange) {
	const shortest = 3
	for _, at := range x.slots {
		values := at.values()
		if at.place == inHeader {
			user, _, _ := secret.BasicAuth(at.text)
			values = []string{user}
		}
		for _, value := range values {
			if len(value) < shortest || at.number || at.links != nil && at.place != inPath {
				continue
			}
			writes := s.chosen[value]
			for _, write := range writes {
				if write != nil && write != x && (write.path() != x.path() || write.ending() != x.ending()) {
					x.needs(write)
				}
			}
			if at.place == inBody && x.wrote() && !strings.Contains(value, " ") {
				if writes[1] = x; writes[0] == nil {
					writes[0] = x
				}
				s.chosen[value] = writes
			}
		}
	}
}

func (x *exchange) needs(write *exchange) {
	x.afterWrite = x.afterWrite || write != nil
	join(x, write)
}
