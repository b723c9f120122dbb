package report

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	eraseLine      = "\r\x1b[K"
	redrawInterval = 50 * time.Millisecond
)

// Progress keeps one line of a terminal up to date. It is safe for concurrent use.
type Progress struct {
	terminal *os.File

	mu    sync.Mutex
	drawn time.Time
}

// NewProgress returns a Progress that draws on w if that is a terminal which
// can erase a line, and otherwise does nothing.
func NewProgress(w io.Writer) *Progress {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return &Progress{}
	}
	return &Progress{terminal: file}
}

// Update shows how much is done. A total of 0 stands for one that is not known.
func (p *Progress) Update(done, total int, label string) {
	if p.terminal == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if done != total && time.Since(p.drawn) < redrawInterval {
		return
	}
	p.drawn = time.Now()
	line := fmt.Sprintf("[%d/%d] %s", done, total, visible(label))
	if total == 0 {
		line = fmt.Sprintf("[%d] %s", done, visible(label))
	}
	// A line that wraps could not be erased.
	width, _, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	fmt.Fprint(p.terminal, eraseLine, shorten(escapeCI(line), width-1))
}

// Clear erases the line, so that other output can follow.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.drawn.IsZero() {
		fmt.Fprint(p.terminal, eraseLine)
		p.drawn = time.Time{}
	}
}
