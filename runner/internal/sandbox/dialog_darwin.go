package sandbox

import "golang.org/x/sys/unix"

func discardInput(terminal int) { unix.IoctlSetPointerInt(terminal, unix.TIOCFLUSH, unix.TCIFLUSH) }

// doingOf cannot tell on macOS, so a dialog goes by the pauses in the output.
func doingOf(_, _ int) Doing { return Blocked }
