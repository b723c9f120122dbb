package differ

import "github.com/lockstep/lockstep/internal/observe"

// IsBinary reports whether a blob is compared as binary content, and not as lines.
// One that cannot be read is not.
func IsBinary(blob observe.Blob) bool {
	head, err := blob.Head(sniffBytes)
	return err == nil && isBinary(head)
}
