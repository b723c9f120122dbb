package record

import "golang.org/x/sys/unix"

// unreadBytes is FIONREAD, the ioctl that counts the bytes in a pipe.
const unreadBytes = 0x4004667f

// peek copies what waits on stdin, and leaves it there. It fails for a pipe.
func peek(buffer []byte) (int, error) {
	n, _, err := unix.Recvfrom(0, buffer, unix.MSG_PEEK)
	return n, err
}
