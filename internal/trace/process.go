package trace

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProc is os.ReadFile with half the system calls, since a process waits for it.
func readProc(path string) (data []byte) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	for {
		data = slices.Grow(data, 4096)
		n, _ := syscall.Read(fd, data[len(data):cap(data)])
		if data = data[:len(data)+max(n, 0)]; len(data) < cap(data) {
			return data
		}
	}
}

// Args returns the arguments that the caller gave, without the program's name.
func (e *Exec) Args() []string {
	words := e.list("cmdline")
	loaded, errLoaded := os.Stat(e.Loaded())
	named, errNamed := os.Stat(e.Path)
	if len(words) > 0 && errLoaded == nil && errNamed == nil && !os.SameFile(loaded, named) {
		// The kernel has put the interpreter and its option before the script.
		return words[slices.Index(words[1:], e.spelled)+2:]
	}
	return words[min(1, len(words)):]
}

// Env returns the process's environment.
func (e *Exec) Env() []string { return e.list("environ") }

// Dir returns the process's working directory.
func (e *Exec) Dir() string {
	dir, _ := os.Readlink(procPath(e.PID, "cwd"))
	return dir
}

// Descriptor returns a path that stands for a descriptor of a traced process.
func Descriptor(pid, fd int) string { return procPath(pid, "fd/"+strconv.Itoa(fd)) }

// Offset returns the position in its file of the descriptor that path stands for.
func Offset(path string) int64 {
	info := readProc(strings.Replace(path, "/fd/", "/fdinfo/", 1))
	first, _, _ := strings.Cut(string(info), "\n")
	offset, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(first, "pos:")), 10, 64)
	return offset
}

func (e *Exec) list(name string) []string {
	data := readProc(procPath(e.PID, name))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// Loaded returns a path that stands for the file which the process runs, even if that has no name.
func (e *Exec) Loaded() string { return procPath(e.PID, "exe") }
