package runner

import (
	"os"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/internal/differ"
)

// writeExecutable makes a new file that can be run at once: no fork may happen
// while it is open, or the child's copy would make it busy (ETXTBSY).
func writeExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

// tail returns the last lines of a script's output, indented, to end a message
// with. It masks before it cuts, since half a secret is no longer recognised.
func tail(output []byte, mask func(string) string) string {
	const lines, width = 20, 400
	text := strings.TrimSpace(mask(string(output)))
	if text == "" {
		return ""
	}
	all := strings.Split(text, "\n")
	var b strings.Builder
	if len(all) > lines {
		all = all[len(all)-lines:]
		b.WriteString("\n  ...")
	}
	for _, line := range all {
		if len(line) > width {
			line = line[:width] + "..."
		}
		readable, _ := differ.Excerpt([]byte(line))
		b.WriteString("\n  " + readable)
	}
	return b.String()
}
