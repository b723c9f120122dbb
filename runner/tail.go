package runner

import (
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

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
		b.WriteString("\n  " + readable(line))
	}
	return b.String()
}

func tailOf(mask func(string) string, streams ...observe.Blob) string {
	var all []byte
	for _, blob := range streams {
		data, _ := blob.Slice(max(0, blob.Len()-logBytes), blob.Len()).Bytes()
		all = append(all, data...)
	}
	return tail(all, mask)
}

func describeExit(e observe.Exit) string {
	if e.Ending == observe.Exited {
		return "exit " + e.String()
	}
	return e.String()
}

// readable makes invisible bytes visible.
func readable(text string) string {
	excerpt, _ := textdiff.Excerpt([]byte(text))
	return excerpt
}
