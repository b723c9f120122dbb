package normalize

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

// attributesName is the file that lists what a member or an archive has beyond its type,
// mode and content: layer.tar!/ping!/(attributes).
const attributesName = "(attributes)"

// files returns the members as they would be extracted, with paths from the archive's root.
func (a *archive) files(run observe.Facts) ([]observe.File, error) {
	var files []observe.File
	var attributes [][]string
	seen, latest, links := map[string]int{}, map[string]int{}, map[int][]int{}
	for _, m := range a.members {
		f, extra := m.File, m.attributes()
		if modified := m.modified(); !modified.IsZero() {
			f.Modified = observe.FileTime(modified, run.Start, run.End)
		}
		name := cleanName(f.Path)
		if name == "." && f.Type == observe.Dir {
			continue
		}
		// The last of two members with one name wins on extraction, so their order counts.
		if seen[name]++; seen[name] > 1 {
			f.Path = name + "#" + strconv.Itoa(seen[name])
		} else {
			f.Path = name
		}
		// A reader of EPUB or OpenDocument looks for the type at a fixed offset.
		if m.zip != nil && name == "mimetype" && (len(files) > 0 || m.zip.Method != zip.Store) {
			extra = append(extra, "not the first member, or compressed")
		}
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if i, ok := latest[dir]; ok && files[i].Type == observe.Link {
				extra = append(extra, "unpacked through the link "+dir)
			}
		}
		original := len(files)
		switch {
		case m.zip != nil && f.Type == observe.Link:
			target, err := f.Content.Bytes.Bytes()
			if err != nil {
				return nil, err
			}
			f.Target, f.Content = string(target), observe.Content{}
		case m.tar != nil && m.tar.Typeflag == tar.TypeLink:
			if i, ok := latest[cleanName(f.Target)]; ok {
				links[i], original = append(links[i], len(files)), i
			} else {
				extra = append(extra, "a hard link to no earlier member")
			}
		}
		latest[name] = original
		files, attributes = append(files, f), append(attributes, extra)
	}
	// Of the names of one file, the one that was packed first has the content. Give
	// it to the one that sorts first. Tar ignores the attributes of a link.
	for i, others := range links {
		first := slices.MinFunc(append(others, i), func(x, y int) int { return strings.Compare(files[x].Path, files[y].Path) })
		files[i].Path, files[first].Path = files[first].Path, files[i].Path
		for _, j := range others {
			files[j].Target, attributes[j] = files[i].Path, nil
		}
	}
	add := func(path string, lines ...string) {
		files = append(files, observe.File{Path: path, Type: observe.Regular, Content: observe.Text(strings.Join(lines, "\n") + "\n")})
	}
	for i, lines := range attributes {
		if len(lines) > 0 {
			add(files[i].Path+memberMark+"/"+attributesName, lines...)
		}
	}
	if a.comment != "" {
		add(attributesName, "comment: "+a.comment)
	}
	return files, nil
}

// modified returns the zero time for a member that has none.
func (m member) modified() time.Time {
	switch {
	case m.tar != nil:
		return m.tar.ModTime
	case m.zip != nil:
		return m.zip.Modified
	}
	return m.gzip.ModTime
}

// cleanName keeps "..", because tar refuses a name that has it and unzip drops it.
func cleanName(name string) string {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return name
	}
	return path.Clean(name)
}

// attributeRecords returns the PAX records that are content: extended attributes,
// access control lists, file flags and security labels.
func attributeRecords(h *tar.Header) map[string]string {
	records := maps.Clone(h.PAXRecords)
	maps.DeleteFunc(records, func(key, _ string) bool {
		return !slices.ContainsFunc([]string{"SCHILY.xattr.", "SCHILY.acl.", "SCHILY.fflags", "RHT.security."}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return records
}

func (m member) attributes() (lines []string) {
	if z := m.zip; z != nil {
		if z.Comment != "" {
			lines = append(lines, "comment: "+z.Comment)
		}
		if z.Flags&zipUTF8 == 0 && strings.ContainsFunc(z.Name, func(r rune) bool { return r > '~' }) {
			lines = append(lines, "the name is not marked as UTF-8")
		}
	}
	h := m.tar
	if h == nil {
		return lines
	}
	for key, value := range attributeRecords(h) {
		lines = append(lines, key+"="+strings.ReplaceAll(strings.ReplaceAll(value, `\`, `\\`), "\n", `\n`))
	}
	slices.Sort(lines)
	switch h.Typeflag {
	case tar.TypeChar:
		lines = append(lines, fmt.Sprintf("character device %d,%d", h.Devmajor, h.Devminor))
	case tar.TypeBlock:
		lines = append(lines, fmt.Sprintf("block device %d,%d", h.Devmajor, h.Devminor))
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse, tar.TypeLink, tar.TypeSymlink:
		if strings.HasSuffix(h.Name, "/") {
			lines = append(lines, "the name ends in a slash")
		}
	case tar.TypeDir, tar.TypeFifo, tar.TypeXGlobalHeader:
	default:
		lines = append(lines, fmt.Sprintf("type %q", h.Typeflag))
	}
	return lines
}

// The flags of a zip entry.
const (
	zipEncrypted  = 1 << 0
	zipDescriptor = 1 << 3
	zipUTF8       = 1 << 11
)

// checkZip finds damage that archive/zip does not look for, since it reads only the
// central directory. Readers such as unzip and Java's read each entry's own header too.
func checkZip(blob observe.Blob, r *zip.Reader) error {
	const endRecord, localHeader, mostBetween = 22, 30, 256 << 10
	end, err := blob.Slice(max(blob.Len()-int64(endRecord+len(r.Comment)), 0), blob.Len()).Bytes()
	if err != nil || !bytes.HasPrefix(end, []byte("PK\x05\x06")) {
		return errors.Join(err, errors.New("data after the end of the archive"))
	}
	// Of two archives in one file, readers take either. Zip64 has 76 bytes after the directory.
	le := binary.LittleEndian
	size, offset := le.Uint32(end[12:]), le.Uint32(end[16:])
	if rest := blob.Len() - int64(len(end)) - int64(offset) - int64(size); rest != 0 && rest != 76 && max(size, offset) != math.MaxUint32 {
		return errors.New("the directory is not where the archive says")
	}
	starts := map[*zip.File]int64{}
	for _, entry := range r.File {
		if starts[entry], err = entry.DataOffset(); err != nil {
			return err
		}
	}
	var done int64
	for _, entry := range slices.SortedFunc(slices.Values(r.File), func(a, b *zip.File) int { return cmp.Compare(starts[a], starts[b]) }) {
		if starts[entry] < done || starts[entry]-done > mostBetween {
			return errors.New("entries overlap, or have data between them")
		}
		h, err := blob.Slice(done, starts[entry]).Bytes()
		if err != nil {
			return err
		}
		// The data descriptor of the entry before has at most 24 bytes.
		skipped := bytes.Index(h, []byte("PK\x03\x04"))
		if skipped < 0 || skipped > 24 || len(h) < skipped+localHeader {
			return errors.New("data between entries")
		}
		h = h[skipped:]
		flags, name := le.Uint16(h[6:]), h[localHeader:min(localHeader+int(le.Uint16(h[26:])), len(h))]
		stated := func(at int, size uint64) bool {
			return uint64(le.Uint32(h[at:])) == size || le.Uint32(h[at:]) == math.MaxUint32
		}
		if len(h) != localHeader+len(name)+int(le.Uint16(h[28:])) || string(name) != entry.Name || le.Uint16(h[8:]) != entry.Method ||
			flags&zipDescriptor == 0 && (le.Uint32(h[14:]) != entry.CRC32 || !stated(18, entry.CompressedSize64) || !stated(22, entry.UncompressedSize64)) {
			return errors.New("an entry's header is not that of the directory")
		}
		// archive/zip takes a checksum of 0 as none.
		if (flags|entry.Flags)&zipEncrypted != 0 || entry.CRC32 == 0 && entry.UncompressedSize64 > 0 {
			return errors.New("an entry is encrypted or has no checksum")
		}
		done = starts[entry] + int64(entry.CompressedSize64)
	}
	return nil
}
