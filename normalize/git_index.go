package normalize

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// equateGitIndexes makes two indexes of git equal that differ only in what they cache of each file's
// times and inode. No two runs have the same, and git reads the file again when the cache is stale.
func (p *pair) equateGitIndexes() {
	for i := range p.sides[0].Files {
		a := &p.sides[0].Files[i]
		if path.Base(a.Path) != "index" || !strings.Contains(a.Path, ".git/") {
			continue
		}
		j := slices.IndexFunc(p.sides[1].Files, func(f observe.File) bool { return f.Path == a.Path })
		if j < 0 || a.Content.Equal(p.sides[1].Files[j].Content) {
			continue
		}
		b := &p.sides[1].Files[j]
		if x, y := withoutStatCache(a.Content.Bytes), withoutStatCache(b.Content.Bytes); x != nil && y != nil {
			if a.Content, b.Content = (observe.Content{Bytes: observe.NewBlob(x)}), (observe.Content{Bytes: observe.NewBlob(y)}); bytes.Equal(x, y) {
				p.hideBuiltIn("git's cache of file times", observe.Spot{Channel: observe.ChannelFiles, Name: a.Path}, "", "its times and inodes", "other times and inodes")
			}
		}
	}
}

// withoutStatCache returns an index with zeros for its cache and without its checksum, or nil
// if it is damaged, or not of version 2 or 3.
func withoutStatCache(blob observe.Blob) []byte {
	const (
		header = 12
		// An entry starts with ten numbers. All but the mode are the cache.
		modeAt, cacheEnd = 24, 40
		hasMoreFlags     = 0x4000
	)
	data, err := blob.Head(largestDocument)
	if err != nil || !bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00\x02")) && !bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00\x03")) || len(data) < header+sha256.Size {
		return nil
	}
	hashSize := sha1.Size
	if sum := sha1.Sum(data[:len(data)-hashSize]); !bytes.HasSuffix(data, sum[:]) {
		hashSize = sha256.Size
		if sum := sha256.Sum256(data[:len(data)-hashSize]); !bytes.HasSuffix(data, sum[:]) {
			return nil
		}
	}
	data = slices.Clone(data[:len(data)-hashSize])
	entry := data[header:]
	for range binary.BigEndian.Uint32(data[header-4:]) {
		name := cacheEnd + hashSize + 2
		if len(entry) < name+2 {
			return nil
		}
		if binary.BigEndian.Uint16(entry[name-2:])&hasMoreFlags != 0 {
			name += 2
		}
		// One to eight NULs end the name, so that an entry's length is a multiple of eight.
		length := bytes.IndexByte(entry[name:], 0)
		end := (name + length + 8) &^ 7
		if length < 0 || end > len(entry) {
			return nil
		}
		clear(entry[:modeAt])
		clear(entry[modeAt+4 : cacheEnd])
		entry = entry[end:]
	}
	return data
}
