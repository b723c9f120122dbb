package sandbox

import (
	"errors"
	"fmt"
)

// CanConfine says why boxes cannot be confined on this system, or returns nil.
func CanConfine() error {
	root, err := makeRoot()
	if err != nil {
		return err
	}
	_, err = root.Box("probe", Options{Confine: true})
	return errors.Join(err, root.Close())
}

// startJailed starts a supervisor in namespaces of its own. b.mu is held.
func (b *Box) startJailed() (*link, error) {
	k, err := startLink(b.dir, true)
	if err != nil {
		return nil, fmt.Errorf("cannot confine: %w", explainIsolation(err))
	}
	var payload encoder
	payload.string(b.dir)
	payload.strings(hostSockets(b.root.dir))
	if err := k.ask(frameConfine, payload); err != nil {
		k.close()
		return nil, fmt.Errorf("cannot confine: %w", err)
	}
	for _, l := range b.listeners {
		if err := l.extend(k); err != nil {
			k.close()
			return nil, err
		}
	}
	return k, nil
}
