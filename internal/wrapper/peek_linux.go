package wrapper

import "golang.org/x/sys/unix"

// unreadBytes is the ioctl that counts the bytes in a pipe.
const unreadBytes = unix.TIOCINQ

// Peek copies what waits on a descriptor, and leaves it there.
func Peek(fd int, buffer []byte) (int, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	n, err := unix.Tee(fd, pipe[1], len(buffer), 0)
	if err != nil {
		n, _, err := unix.Recvfrom(fd, buffer, unix.MSG_PEEK)
		return n, err
	}
	if n == 0 {
		return 0, nil
	}
	return unix.Read(pipe[0], buffer[:n])
}
