package sandbox

import "errors"

// confineError is the system's refusal to confine. It matches errors.ErrUnsupported.
type confineError struct{ cause error }

func (e confineError) Error() string { return e.cause.Error() }

func (e confineError) Unwrap() []error { return []error{e.cause, errors.ErrUnsupported} }

// CanConfine says why boxes cannot be confined on this system, or returns nil.
func CanConfine(supervisor string) error {
	root, err := makeRoot()
	if err != nil {
		return err
	}
	_, err = root.Box("probe", Options{Confine: true, Supervisor: supervisor})
	return errors.Join(err, root.Close())
}

// startJailed starts a supervisor in namespaces of its own. b.mu is held.
func (b *Box) startJailed() (*link, error) {
	k, err := startLink(b.executable, b.dir, true)
	if err != nil {
		return nil, confineError{explainIsolation(err)}
	}
	var payload encoder
	payload.string(b.dir)
	payload.strings(hostSockets(b.root.dir))
	if err := k.ask(frameConfine, payload); err != nil {
		k.close()
		return nil, confineError{err}
	}
	for _, l := range b.listeners {
		if err := l.extend(k); err != nil {
			k.close()
			return nil, err
		}
	}
	return k, nil
}
