package sandbox

import (
	"cmp"
	"path/filepath"
)

// ShortBin is Bin, or a shorter path to it, which leaves room for the name of a Unix socket.
func (b *Box) ShortBin() string {
	return filepath.Join(cmp.Or(b.root.link, b.root.dir), filepath.Base(b.Bin))
}
