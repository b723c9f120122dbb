package sandbox

import (
	"errors"
	"syscall"
)

var errNoNamespaces = errors.New("that takes Linux namespaces, which macOS does not have")

func isolate(*syscall.SysProcAttr) error { return errNoNamespaces }

func explainIsolation(err error) error { return err }

func hostSockets(string) []string { return nil }

func confine(string, []string) error { return errNoNamespaces }

func newReadySet() (int, error) { return -1, errNoNamespaces }

func addToReadySet(_, _ int) error { return errNoNamespaces }
