package trace

import "golang.org/x/sys/unix"

func withOldCalls(table map[uint64]func(call)) map[uint64]func(call) {
	table[unix.SYS_FSTATAT], table[unix.SYS_RENAMEAT] = uses(0, 1, Look), renameAt
	return table
}

// filter is never installed here, so a watched task stops at every system call.
type filter struct{ installed bool }

func (*tracer) installFilter(*task) bool { return false }

func refuse(int) bool { return false }
