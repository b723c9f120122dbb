package trace

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// withOldCalls adds the system calls that newer architectures do not have.
func withOldCalls(table map[uint64]func(call)) map[uint64]func(call) {
	maps.Copy(table, map[uint64]func(call){
		unix.SYS_OPEN:       func(c call) { c.path(cwd, 0, openUse(c.args[1])) },
		unix.SYS_NEWFSTATAT: uses(0, 1, Look),
		unix.SYS_STAT:       uses(cwd, 0, Look),
		unix.SYS_LSTAT:      uses(cwd, 0, Look),
		unix.SYS_ACCESS:     uses(cwd, 0, Look),
		unix.SYS_READLINK:   uses(cwd, 0, Look),
		unix.SYS_CREAT:      uses(cwd, 0, Write|Output),
		unix.SYS_UNLINK:     uses(cwd, 0, Write),
		unix.SYS_RMDIR:      uses(cwd, 0, Write),
		unix.SYS_CHMOD:      uses(cwd, 0, Write),
		unix.SYS_CHOWN:      uses(cwd, 0, Write),
		unix.SYS_LCHOWN:     uses(cwd, 0, Write),
		unix.SYS_UTIME:      uses(cwd, 0, Write),
		unix.SYS_UTIMES:     uses(cwd, 0, Write),
		unix.SYS_MKDIR:      uses(cwd, 0, Write|Create),
		unix.SYS_MKNOD:      uses(cwd, 0, Write|Create),
		unix.SYS_SYMLINK:    uses(cwd, 1, Write|Create),
		unix.SYS_LINK:       func(c call) { c.path(cwd, 0, Read); c.path(cwd, 1, Write|Create) },
		unix.SYS_RENAME:     func(c call) { c.path(cwd, 0, Write|Move); c.path(cwd, 1, Write) },
		unix.SYS_RENAMEAT:   renameAt,
		unix.SYS_GETDENTS:   list,
	})
	return table
}

// filter is the state of a task's seccomp filter. Without one, a watched task stops
// twice at every system call. With it, the task stops once at those in handlers.
type filter struct {
	installed bool
	// steps counts the system calls that were made to install it.
	steps int
}

// installFilter replaces the system call that a newly watched task is entering with
// the next one that installs the filter, and reports whether it did. The task then
// makes its own call again.
func (t *tracer) installFilter(task *task) bool {
	var saved unix.PtraceRegs
	if task.filter.steps == 2 || unix.PtraceGetRegs(task.id, &saved) != nil {
		return false
	}
	regs := saved
	if task.filter.steps++; task.filter.steps == 1 {
		regs.Orig_rax, regs.Rdi, regs.Rsi, regs.Rdx, regs.R10, regs.R8 = unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0
	} else {
		// A sock_fprog and its instructions go below the stack's red zone.
		code := filterCode()
		at := (saved.Rsp - 256 - uint64(len(code))) &^ 15
		data := append(binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, uint64(len(code)/8)), at+16), code...)
		if n, _ := unix.ProcessVMWritev(task.id, []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(at), Len: len(data)}}, 0); n != len(data) {
			return false
		}
		regs.Orig_rax, regs.Rdi, regs.Rsi, regs.Rdx = unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, at
	}
	if unix.PtraceSetRegs(task.id, &regs) != nil {
		return false
	}
	task.onReturn = func(result int64) {
		const instructionSize = 2
		task.filter.installed = task.filter.steps == 2 && result == 0
		saved.Rip, saved.Rax = saved.Rip-instructionSize, saved.Orig_rax
		unix.PtraceSetRegs(task.id, &saved)
	}
	return true
}

var filterCode = sync.OnceValue(func() []byte {
	const number, arch, args = 0, 4, 16 // offsets in seccomp_data
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: ifTrue, Jf: ifFalse}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	stop := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_TRACE}
	// These are frequent, and matter only with certain arguments: fstat has no path,
	// and of the files that are not read in order only stdin was never opened.
	conditions := map[uint64][]unix.SockFilter{
		unix.SYS_NEWFSTATAT: {load(args + 3*8), jump(unix.BPF_JSET, unix.AT_EMPTY_PATH, 1, 0), stop, allow},
		unix.SYS_MMAP:       {load(args + 4*8), jump(unix.BPF_JEQ, 0, 0, 1), stop, allow},
		unix.SYS_PREAD64:    {load(args), jump(unix.BPF_JEQ, 0, 0, 1), stop, allow},
	}
	code := []unix.SockFilter{load(arch), jump(unix.BPF_JEQ, unix.AUDIT_ARCH_X86_64, 1, 0), allow, load(number)}
	var always []uint64
	for _, call := range slices.Sorted(maps.Keys(handlers)) {
		if condition := conditions[call]; condition != nil {
			code = append(append(code, jump(unix.BPF_JEQ, uint32(call), 0, uint8(len(condition)))), condition...)
		} else {
			always = append(always, call)
		}
	}
	for i, call := range always {
		code = append(code, jump(unix.BPF_JEQ, uint32(call), uint8(len(always)-i), 0))
	}
	data, _ := binary.Append(nil, binary.NativeEndian, append(code, allow, stop))
	return data
})

// refuse makes the system call that a task is entering fail with EINVAL.
func refuse(id int) bool {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(id, &regs) != nil {
		return false
	}
	regs.Orig_rax, regs.Rax = ^uint64(0), ^uint64(unix.EINVAL-1)
	return unix.PtraceSetRegs(id, &regs) == nil
}
