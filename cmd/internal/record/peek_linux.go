package record

import "golang.org/x/sys/unix"

// unreadBytes is the ioctl that counts the bytes in a pipe.
const unreadBytes = unix.TIOCINQ

// peek copies what waits on stdin, and leaves it there.
func peek(buffer []byte) (int, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	n, err := unix.Tee(0, pipe[1], len(buffer), 0)
	if err != nil {
		n, _, err := unix.Recvfrom(0, buffer, unix.MSG_PEEK)
		return n, err
	}
	return unix.Read(pipe[0], buffer[:n])
}
