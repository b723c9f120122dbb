//go:build amd64 || arm64

package trace

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// syscallInfo is the kernel's ptrace_syscall_info.
type syscallInfo struct {
	op   uint8
	_    [3]uint8
	arch uint32
	_    [2]uint64
	// number is the result when the call returns.
	number uint64
	args   [6]uint64
	_      uint64
}

func syscallAt(id int) (info syscallInfo, err error) {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(id), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 {
		return info, errno
	}
	return info, nil
}

// A call is a system call that is about to run.
type call struct {
	*tracer
	task *task
	args [6]uint64
}

// cwd stands for the descriptor argument of a call that has none.
const cwd = -1

// handlers has the system calls that watchers hear of. The numbers in an entry are
// positions of arguments.
var handlers = withOldCalls(map[uint64]func(call){
	unix.SYS_OPENAT:     func(c call) { c.path(0, 1, openUse(c.args[2])) },
	unix.SYS_OPENAT2:    func(c call) { c.path(0, 1, openUse(c.word(c.args[2]))) },
	unix.SYS_STATX:      uses(0, 1, Look),
	unix.SYS_FACCESSAT:  uses(0, 1, Look),
	unix.SYS_FACCESSAT2: uses(0, 1, Look),
	unix.SYS_READLINKAT: uses(0, 1, Look),
	unix.SYS_CHDIR:      uses(cwd, 0, Look),
	unix.SYS_EXECVE:     uses(cwd, 0, Execute),
	unix.SYS_EXECVEAT:   uses(0, 1, Execute),
	unix.SYS_MKDIRAT:    uses(0, 1, Write|Create),
	unix.SYS_MKNODAT:    uses(0, 1, Write|Create),
	unix.SYS_SYMLINKAT:  uses(1, 2, Write|Create),
	unix.SYS_UNLINKAT:   uses(0, 1, Write),
	unix.SYS_FCHMODAT:   uses(0, 1, Write),
	unix.SYS_FCHMODAT2:  uses(0, 1, Write),
	unix.SYS_FCHOWNAT:   uses(0, 1, Write),
	unix.SYS_UTIMENSAT:  uses(0, 1, Write),
	unix.SYS_TRUNCATE:   uses(cwd, 0, Write),
	unix.SYS_LINKAT:     func(c call) { c.path(0, 1, Read); c.path(2, 3, Write|Create) },
	unix.SYS_RENAMEAT2:  renameAt,
	unix.SYS_GETDENTS64: list,

	unix.SYS_READ:            readBuffer,
	unix.SYS_RECVFROM:        readBuffer,
	unix.SYS_READV:           readVector,
	unix.SYS_PREADV2:         readVector,
	unix.SYS_PREAD64:         readBuffer,
	unix.SYS_SPLICE:          func(c call) { c.transfer(0) },
	unix.SYS_COPY_FILE_RANGE: func(c call) { c.transfer(0) },
	unix.SYS_SENDFILE:        func(c call) { c.transfer(1) },
	unix.SYS_MMAP: func(c call) {
		if c.args[3]&unix.MAP_ANONYMOUS == 0 && int32(c.args[4]) == 0 {
			c.readers(4)
		}
	},

	unix.SYS_CONNECT: func(c call) { c.connect(c.args[1], c.args[2]) },
	unix.SYS_SENDTO:  func(c call) { c.connect(c.args[4], c.args[5]) },
	unix.SYS_SENDMSG: func(c call) { c.connect(c.word(c.args[1]), uint64(uint32(c.word(c.args[1]+8)))) },
})

func (t *tracer) atSyscall(task *task) {
	info, err := syscallAt(task.id)
	if err != nil || info.arch != t.arch {
		return
	}
	if info.op == unix.PTRACE_SYSCALL_INFO_EXIT {
		if done := task.onReturn; done != nil {
			task.onReturn = nil
			done(int64(info.number))
		}
	} else if handler := handlers[info.number]; !t.installFilter(task) && handler != nil {
		handler(call{t, task, info.args})
	}
}

func uses(folder, name int, use Use) func(call) { return func(c call) { c.path(folder, name, use) } }

func renameAt(c call) {
	c.path(0, 1, Write|Move)
	c.path(2, 3, Write)
}

func openUse(flags uint64) Use {
	use := Read
	switch {
	case flags&unix.O_PATH != 0, flags&unix.O_DIRECTORY != 0:
		return Look
	case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_EXCL) == unix.O_WRONLY|unix.O_CREAT:
		return Write | Output
	case flags&unix.O_ACCMODE == unix.O_WRONLY:
		use = Write
	case flags&unix.O_ACCMODE == unix.O_RDWR, flags&unix.O_CREAT != 0:
		use |= Write
	}
	if flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0 {
		use |= Create
	}
	return use
}

func (c call) path(folder, name int, use Use) {
	fd := unix.AT_FDCWD
	if folder != cwd {
		fd = int(int32(c.args[folder]))
	}
	// An empty path stands for the descriptor, which was seen when it was opened.
	if spelled := c.text(c.task.id, c.args[name]); spelled != "" {
		c.announce(Access{Path: absolute(c.task.id, fd, spelled), Spelled: spelled, Use: use})
	}
}

func list(c call) {
	path, _ := os.Readlink(Descriptor(c.task.id, int(int32(c.args[0]))))
	c.announce(Access{Path: path, Use: List})
}

func (c call) announce(access Access) {
	if access.PID = c.task.id; strings.HasPrefix(access.Path, "/") {
		for _, w := range c.task.watchers {
			w.Access(access)
		}
	}
}

// absolute returns the path that a task means, or "" if fd is not open.
func absolute(id, fd int, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	link := procPath(id, "cwd")
	if fd != unix.AT_FDCWD {
		link = Descriptor(id, fd)
	}
	folder, err := os.Readlink(link)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(folder, "/") + "/" + path
}

// readers returns the functions that want the bytes from a descriptor.
func (c call) readers(fd int) (readers []func([]byte)) {
	for _, w := range c.task.watchers {
		if reader := w.Reading(Descriptor(c.task.id, int(int32(c.args[fd])))); reader != nil {
			readers = append(readers, reader)
		}
	}
	return readers
}

// afterRead gives the readers what fetch finds, once the call has read n bytes.
func (c call) afterRead(readers []func([]byte), fetch func(n uint64) []byte) {
	if readers == nil {
		return
	}
	c.task.onReturn = func(n int64) {
		if n > 0 {
			data := fetch(uint64(n))
			for _, reader := range readers {
				reader(data)
			}
		}
	}
}

func readBuffer(c call) {
	c.afterRead(c.readers(0), func(n uint64) []byte { return memory(c.task.id, c.args[1], make([]byte, n)) })
}

func readVector(c call) {
	c.afterRead(c.readers(0), func(n uint64) (data []byte) {
		for i := uint64(0); i < c.args[2] && n > 0; i++ {
			size := min(n, c.word(c.args[1]+16*i+8))
			data = append(data, memory(c.task.id, c.word(c.args[1]+16*i), make([]byte, size))...)
			n -= size
		}
		return data
	})
}

// transfer handles a copy within the kernel, whose bytes cannot be seen. Not every
// kind of file supports such a copy, so a program that is refused uses read.
func (c call) transfer(fd int) {
	if readers := c.readers(fd); readers != nil && !refuse(c.task.id) {
		c.afterRead(readers, func(uint64) []byte { return nil })
	}
}

func (c call) connect(address, size uint64) {
	raw := memory(c.task.id, address, c.page[:min(size, unix.SizeofSockaddrAny)])
	if len(raw) < 3 {
		return
	}
	network, text := "ip", ""
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && len(raw) >= 8:
		text = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), binary.BigEndian.Uint16(raw[2:])).String()
	case family == unix.AF_INET6 && len(raw) >= 24:
		text = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), binary.BigEndian.Uint16(raw[2:])).String()
	case family == unix.AF_UNIX && raw[2] == 0:
		network, text = "unix", "@"+strings.TrimRight(string(raw[3:]), "\x00")
	case family == unix.AF_UNIX:
		name, _, _ := strings.Cut(string(raw[2:]), "\x00")
		network, text = "unix", absolute(c.task.id, unix.AT_FDCWD, name)
	default:
		return
	}
	for _, w := range c.task.watchers {
		w.Connect(network, text)
	}
}

// memory fills as much of buffer as it can from a task's memory.
func memory(id int, address uint64, buffer []byte) []byte {
	if len(buffer) == 0 || address == 0 {
		return nil
	}
	local := unix.Iovec{Base: &buffer[0]}
	local.SetLen(len(buffer))
	n, err := unix.ProcessVMReadv(id, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	if err != nil {
		return nil
	}
	return buffer[:n]
}

func (c call) word(address uint64) uint64 {
	var raw [8]byte
	memory(c.task.id, address, raw[:])
	return binary.NativeEndian.Uint64(raw[:])
}

// text reads a C string. No read crosses a page, since the next may not be mapped.
func (t *tracer) text(id int, address uint64) (text string) {
	for len(text) < unix.PathMax {
		part := memory(id, address, t.page[address%uint64(len(t.page)):])
		if end := bytes.IndexByte(part, 0); end >= 0 {
			return text + string(part[:end])
		} else if part == nil {
			break
		}
		text, address = text+string(part), address+uint64(len(part))
	}
	return ""
}
