package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const namespaceAdvice = "allow unprivileged user namespaces: see the sysctls user.max_user_namespaces, " +
	"kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, or the container's seccomp profile"

// isolate has the supervisor start in new namespaces, under its usual ids and
// with the capabilities that confine needs.
func isolate(attr *syscall.SysProcAttr, how isolation) error {
	uid, gid := os.Geteuid(), os.Getegid()
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC
	if how == confinedWithPIDs {
		attr.Cloneflags |= unix.CLONE_NEWPID
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP}
	return nil
}

func explainIsolation(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case unix.ENOSPC:
		return fmt.Errorf("the kernel's limit on namespaces is 0 or used up; %s", namespaceAdvice)
	case unix.EPERM, unix.EACCES, unix.EINVAL, unix.EUSERS, unix.ENOSYS, unix.EROFS:
		return fmt.Errorf("the kernel refuses new namespaces (%w); %s", errno, namespaceAdvice)
	}
	return err
}

// hostSockets lists the socket files that something is bound to now, outside
// root. A network namespace does not keep a program from those.
func hostSockets(root string) []string {
	table, _ := os.ReadFile("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		if i := strings.Index(line, " /"); i >= 0 && !strings.HasPrefix(line[i+1:], root+"/") {
			paths = append(paths, strings.TrimSuffix(line[i+1:], "\n"))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// confine runs in the supervisor, on the thread that launches. Afterwards only
// dir and its Bin are writable, and no launch has the capabilities to change that.
func confine(dir string, sockets []string) error {
	steps := []struct {
		what string
		do   func() error
	}{
		{"making the file system read-only", func() error { return protectMounts(dir) }},
		{"providing devices", func() error { return provideDevices(dir) }},
		{"hiding socket files", func() error { return hideSockets(sockets) }},
		{"starting the loopback interface", startLoopback},
		{"dropping capabilities", dropCapabilities},
	}
	for _, step := range steps {
		switch err := step.do(); {
		case errors.Is(err, unix.ENOSYS):
			return fmt.Errorf("%s takes Linux 5.12 or later", step.what)
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%s: %w; %s", step.what, err, namespaceAdvice)
		case err != nil:
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return nil
}

func protectMounts(dir string) error {
	// Private, or a disk that the host mounts later would appear writable. Without
	// devices, because a read-only mount does not stop a write to one.
	all := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &all); err != nil {
		return err
	}
	return errors.Join(bind(dir, dir, unix.MOUNT_ATTR_RDONLY), bind(dir+binSuffix, dir+binSuffix, unix.MOUNT_ATTR_RDONLY))
}

// bind mounts source on target, without the restrictions in lift.
func bind(source, target string, lift uint64) error {
	err := unix.Mount(source, target, "", unix.MS_BIND, "")
	if err == nil && lift != 0 {
		err = unix.MountSetattr(unix.AT_FDCWD, target, 0, &unix.MountAttr{Attr_clr: lift})
	}
	if err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

func provideDevices(dir string) error {
	var errs []error
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		errs = append(errs, bind("/dev/"+name, "/dev/"+name, unix.MOUNT_ATTR_NODEV))
	}
	// A new set of terminals leaves out the user's own.
	errs = append(errs,
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		bind("/dev/pts/ptmx", "/dev/ptmx", 0),
	)
	// Semaphores live in /dev/shm, which some systems choose as TMPDIR as well.
	if !strings.HasPrefix(dir, "/dev/shm/") {
		errs = append(errs, bind(filepath.Join(dir, sharedMemoryName), "/dev/shm", 0))
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })...)
}

func hideSockets(paths []string) error {
	for _, path := range paths {
		// What the supervisor cannot see, a side cannot either.
		if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
			continue
		}
		if err := bind(os.DevNull, path, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func startLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// dropCapabilities limits what exec can grant. Root keeps its usual powers over
// files, so that it behaves inside the sandbox as it does unconfined.
func dropCapabilities() error {
	kept := []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_NET_BIND_SERVICE}
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(kept, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err == unix.EINVAL {
			break
		} else if err != nil {
			return err
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	// This empties the ambient set too.
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return errors.Join(unix.Capset(&header, &sets[0]), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

func newReadySet() (int, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("epoll_create", err)
	}
	// The runtime polls only descriptors that do not block.
	if err := unix.SetNonblock(set, true); err != nil {
		unix.Close(set)
		return -1, err
	}
	return set, nil
}

func addToReadySet(set, fd int) error {
	return unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN})
}
