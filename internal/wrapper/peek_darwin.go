package wrapper

import "golang.org/x/sys/unix"

// unreadBytes is FIONREAD, the ioctl that counts the bytes in a pipe.
const unreadBytes = 0x4004667f

// Peek copies what waits on a descriptor, and leaves it there. It fails for a pipe.
func Peek(fd int, buffer []byte) (int, error) {
	n, _, err := unix.Recvfrom(fd, buffer, unix.MSG_PEEK)
	return n, err
}
