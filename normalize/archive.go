package normalize

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// deepestArchive bounds archives inside archives, since one can contain itself.
const deepestArchive = 4

// archive is an opened gzip, zlib, zstd, bzip2, xz, tar or zip file.
type archive struct {
	format  string
	members []member
	// comment is that of a zip file.
	comment string
	// damaged is set when only a part could be read.
	damaged bool
	// unended is set for a tar without its final blocks, as a writer that was never
	// closed leaves it. Some readers refuse that.
	unended bool
}

// member is an entry, with the header from which it can be written again.
type member struct {
	observe.File
	tar  *tar.Header
	zip  *zip.FileHeader
	gzip gzip.Header
}

// compressed reports whether the archive is one stream without a name.
func (a *archive) compressed() bool { return a.format != "tar" && a.format != "zip" }

func archiveFormat(blob observe.Blob) string {
	const tarMagic = 257
	if blob.Len() < 10 {
		return ""
	}
	data, err := blob.Head(tarMagic + 5)
	switch head := string(data); {
	case err != nil:
		return ""
	case strings.HasPrefix(head, "\x1f\x8b\x08"):
		return "gzip"
	case strings.HasPrefix(head, "\x28\xb5\x2f\xfd"):
		return "zstd"
	case strings.HasPrefix(head, "\xfd7zXZ\x00"):
		return "xz"
	case strings.HasPrefix(head, "PK\x03\x04"):
		return "zip"
	case len(head) == tarMagic+5 && head[tarMagic:] == "ustar":
		return "tar"
	case strings.HasPrefix(head, "BZh") && head[4:10] == "1AY&SY":
		return "bzip2"
	case head[0] == 'x' && strings.IndexByte("\x01\x5e\x9c\xda", head[1]) >= 0 && inflates(blob):
		return "zlib"
	}
	return ""
}

// inflates tells zlib from text, which can begin with the same two bytes.
func inflates(blob observe.Blob) bool {
	const enough = 64 << 10
	r, err := zlib.NewReader(blob.Reader())
	if err == nil {
		_, err = io.Copy(io.Discard, io.LimitReader(r, enough))
	}
	return err == nil
}

// unpacker reads the members of one archive within a limit.
type unpacker struct {
	slotMasker
	archive
	total int64
	// err is a failure of lockstep's own, as opposed to damage in the archive.
	err error
}

// open returns nil for a blob that is not an archive.
func (c slotMasker) open(blob observe.Blob) (*archive, error) {
	u := unpacker{slotMasker: c, archive: archive{format: archiveFormat(blob)}}
	var damage error
	switch u.format {
	case "":
		return nil, nil
	case "gzip":
		damage = u.readGzip(blob)
	case "zstd":
		damage = u.readZstd(blob)
	case "xz":
		if c.closedXZ {
			return nil, nil
		}
		damage = u.readXZ(blob)
	case "zlib":
		damage = u.readZlib(blob)
	case "bzip2":
		damage = u.add(member{File: observe.File{Type: observe.Regular}}, bzip2.NewReader(blob.Reader()))
	case "tar":
		damage = u.readTar(blob)
	case "zip":
		damage = u.readZip(blob)
	}
	u.damaged = damage != nil
	return &u.archive, u.err
}

// add reads a member's content. What arrives before any damage is kept.
func (u *unpacker) add(m member, r io.Reader) error {
	// Each entry costs at least a tar block, so that the limit bounds their number.
	u.total += 512
	w := u.store.Writer()
	n, damage := io.Copy(w, io.LimitReader(interruptible{u.ctx, r}, max(u.limit-u.total, 0)+1))
	if m.Content.Bytes, u.err = w.Blob(); u.err == nil {
		u.err = u.ctx.Err()
	}
	if u.total += n; u.err == nil && u.total > u.limit {
		u.err = &observe.LimitError{Key: "output_bytes", Max: u.limit}
	}
	u.members = append(u.members, m)
	return errors.Join(damage, u.err)
}

// interruptible is a reader that fails once its context is done.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}

func (u *unpacker) readGzip(blob observe.Blob) error {
	r, err := gzip.NewReader(blob.Reader())
	if err != nil {
		return err
	}
	return u.add(member{File: observe.File{Path: r.Name, Type: observe.Regular}, gzip: r.Header}, r)
}

func (u *unpacker) readZlib(blob observe.Blob) error {
	// With a ByteReader, zlib reads no further than its stream.
	source := bufio.NewReader(blob.Reader())
	r, err := zlib.NewReader(source)
	if err != nil {
		return err
	}
	if err := u.add(member{File: observe.File{Type: observe.Regular}}, r); err != nil {
		return err
	}
	if _, err := source.ReadByte(); err != io.EOF {
		return errors.New("data after the end of the stream")
	}
	return nil
}

func (u *unpacker) readZstd(blob observe.Blob) error {
	r, err := zstd.NewReader(blob.Reader(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer r.Close()
	return u.add(member{File: observe.File{Type: observe.Regular}}, r)
}

func (u *unpacker) readTar(blob observe.Blob) error {
	const endMarker = 1024
	source := &io.LimitedReader{R: blob.Reader(), N: blob.Len()}
	r := tar.NewReader(source)
	for {
		left := source.N
		h, err := r.Next()
		if err == io.EOF {
			u.unended = left-source.N < endMarker
			_, err = io.Copy(onlyZeros{}, source)
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		f := observe.File{Path: h.Name, Type: fileType(h.FileInfo().Mode()), Mode: uint32(h.Mode & 0o7777), Target: h.Linkname}
		if err := u.add(member{File: f, tar: h}, r); err != nil {
			return err
		}
	}
}

// onlyZeros refuses anything but the padding that may follow a tar archive.
type onlyZeros struct{}

func (onlyZeros) Write(p []byte) (int, error) {
	if !all(string(p), func(c byte) bool { return c == 0 }) {
		return 0, errors.New("data after the end of the archive")
	}
	return len(p), nil
}

func (u *unpacker) readZip(blob observe.Blob) error {
	r, err := zip.NewReader(blob.Reader(), blob.Len())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	u.comment = r.Comment
	damage := checkZip(blob, r)
	for _, entry := range r.File {
		content, err := entry.Open()
		if err == nil {
			f := observe.File{Path: entry.Name, Type: fileType(entry.Mode()), Mode: uint32(entry.Mode().Perm())}
			if entry.Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeSticky) != 0 {
				f.Mode = entry.ExternalAttrs >> 16 & 0o7777
			}
			err = errors.Join(u.add(member{File: f, zip: &entry.FileHeader}, content), content.Close())
		}
		if damage = errors.Join(damage, err); u.err != nil {
			break
		}
	}
	return damage
}

func fileType(mode fs.FileMode) observe.FileType {
	switch mode.Type() {
	case 0:
		return observe.Regular
	case fs.ModeDir:
		return observe.Dir
	case fs.ModeSymlink:
		return observe.Link
	case fs.ModeNamedPipe:
		return observe.FIFO
	case fs.ModeSocket:
		return observe.Socket
	}
	return observe.Device
}

// maskBlob applies a dictionary to a blob. An archive that holds a match is
// packed again around it, since compression only obscures a secret, and a label
// of another length would break a tar or zip file.
func (c slotMasker) maskBlob(blob observe.Blob, d *dictionary, onEdit editHook, depth int) (observe.Blob, bool, error) {
	if depth == deepestArchive {
		return d.rewriteBlob(c.store, blob, onEdit)
	}
	a, err := c.open(blob)
	if errors.As(err, new(*observe.LimitError)) && !d.hasSecrets() {
		a, err = nil, nil
	}
	if err != nil {
		return observe.Blob{}, false, err
	}
	// A tar file is not compressed, so a damaged one can be masked as plain bytes.
	if a == nil || a.damaged && a.format == "tar" {
		return d.rewriteBlob(c.store, blob, onEdit)
	}
	changed := false
	for i := range a.members {
		m := &a.members[i]
		path, target, inContent := d.rewrite(m.Path), d.rewrite(m.Target), false
		if m.Content.Bytes, inContent, err = c.maskBlob(m.Content.Bytes, d, onEdit, depth+1); err != nil {
			return observe.Blob{}, false, err
		}
		changed = changed || inContent || path != m.Path || target != m.Target
		m.Path, m.Target = path, target
	}
	if !changed {
		return d.rewriteBlob(c.store, blob, onEdit)
	}
	w := c.store.Writer()
	packErr := a.pack(w, d)
	if a.damaged {
		_, _ = io.WriteString(w, "<damaged>") // A Writer keeps its error for Blob.
	}
	blob, err = w.Blob()
	return blob, true, errors.Join(packErr, err)
}

func (d *dictionary) hasSecrets() bool {
	return slices.ContainsFunc(d.patterns, func(p pattern) bool { return p.private })
}

// pack writes the archive again. The dictionary is for the text in its headers.
func (a *archive) pack(w io.Writer, d *dictionary) error {
	switch a.format {
	case "tar":
		return a.packTar(w, d)
	case "zip":
		return a.packZip(w, d)
	case "zstd":
		out, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
		return errors.Join(a.members[0].writeTo(out), out.Close())
	case "xz":
		out, err := xz.NewWriter(w)
		if err != nil {
			return err
		}
		return errors.Join(a.members[0].writeTo(out), out.Close())
	case "zlib":
		out := zlib.NewWriter(w)
		return errors.Join(a.members[0].writeTo(out), out.Close())
	}
	// Go cannot write bzip2, so that becomes gzip too.
	m, out := a.members[0], gzip.NewWriter(w)
	out.Header = gzip.Header{Name: m.Path, Comment: d.rewrite(m.gzip.Comment), ModTime: m.gzip.ModTime, OS: m.gzip.OS}
	return errors.Join(m.writeTo(out), out.Close())
}

func (m member) writeTo(w io.Writer) error {
	_, err := io.Copy(w, m.Content.Bytes.Reader())
	return err
}

func (a *archive) packTar(w io.Writer, d *dictionary) error {
	out := tar.NewWriter(w)
	for _, m := range a.members {
		old := m.tar
		if old.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		h := &tar.Header{
			Typeflag: old.Typeflag, Name: m.Path, Linkname: m.Target, Size: m.Content.Bytes.Len(), Mode: old.Mode,
			Uid: old.Uid, Gid: old.Gid, Uname: d.rewrite(old.Uname), Gname: d.rewrite(old.Gname),
			ModTime: old.ModTime, Devmajor: old.Devmajor, Devminor: old.Devminor, PAXRecords: attributeRecords(old),
		}
		for key, value := range h.PAXRecords {
			h.PAXRecords[key] = d.rewrite(value)
		}
		if h.Typeflag == tar.TypeGNUSparse {
			h.Typeflag = tar.TypeReg
		}
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		if err := m.writeTo(out); err != nil {
			return err
		}
	}
	if a.unended {
		return out.Flush()
	}
	return out.Close()
}

func (a *archive) packZip(w io.Writer, d *dictionary) error {
	out := zip.NewWriter(w)
	if err := out.SetComment(d.rewrite(a.comment)); err != nil {
		return err
	}
	for _, m := range a.members {
		old := m.zip
		entry, err := out.CreateHeader(&zip.FileHeader{
			Name: m.Path, Comment: d.rewrite(old.Comment), Method: old.Method, Modified: old.Modified,
			CreatorVersion: old.CreatorVersion, ExternalAttrs: old.ExternalAttrs,
		})
		if err == nil {
			err = m.writeTo(entry)
		}
		if err != nil {
			return err
		}
	}
	return out.Close()
}

// formatArchive is the format of a content that has been unpacked.
const formatArchive = "archive"

// memberMark ends the name of an archive in the path of a member: out.zip!/a.txt.
const memberMark = "!"

// openArchives is the archives preset. The members of a file become files, so
// that every other rule reaches them; those of a stream or body become data.
func (p *pair) openArchives(r *compiled) error {
	for side, o := range p.sides {
		var members []observe.File
		for s := range observe.Slots(o) {
			if s.Content == nil || s.Content.Data != nil || !r.covers(s.Spot) {
				continue
			}
			packed := *s.Content
			list, err := p.unpack(s.Content, s.Name, o.Facts, 0)
			if err != nil {
				return fmt.Errorf("opening %s: %w", s.Spot, err)
			}
			if s.Content.Format != formatArchive {
				continue
			}
			p.changes.note(side, s.Spot, "", fmt.Sprintf("an archive of %d bytes", packed.Bytes.Len()), digestContent(packed), formatArchive)
			if s.Channel == observe.ChannelFiles {
				members = append(members, list...)
			} else if err := membersAsData(s.Content, len(s.Name+memberMark+"/"), list); err != nil {
				return err
			}
		}
		o.Files = append(o.Files, members...)
	}
	return nil
}

// unpack replaces an archive's content with the name of its format, and returns
// its members. A damaged archive stays as it is, and is compared as bytes.
func (p *pair) unpack(c *observe.Content, name string, run observe.Facts, depth int) ([]observe.File, error) {
	if depth == deepestArchive {
		return nil, nil
	}
	a, err := p.masks.open(c.Bytes)
	if err != nil || a == nil || a.damaged {
		return nil, err
	}
	format := a.format
	if a.compressed() {
		// The name in a gzip header is that of the input, and often a temporary one.
		a.members[0].Path = "content"
		if archiveFormat(a.members[0].Content.Bytes) == "tar" {
			inner, err := p.masks.open(a.members[0].Content.Bytes)
			if err != nil {
				return nil, err
			}
			if !inner.damaged {
				a, format = inner, "tar+"+format
			}
		}
	}
	if a.unended {
		format = "unfinished " + format
	}
	*c = observe.Text("<" + format + " archive>\n")
	c.Format = formatArchive
	members, err := a.files(run)
	if err != nil {
		return nil, err
	}
	var files []observe.File
	for _, f := range members {
		f.Path = name + memberMark + "/" + f.Path
		inner, err := p.unpack(&f.Content, f.Path, run, depth+1)
		if err != nil {
			return nil, err
		}
		files = append(append(files, f), inner...)
	}
	return files, nil
}

func membersAsData(c *observe.Content, prefix int, members []observe.File) error {
	format, err := c.Bytes.Bytes()
	if err != nil {
		return err
	}
	byName := codec.NewObject()
	for _, f := range members {
		content, err := f.Content.Bytes.Bytes()
		if err != nil {
			return err
		}
		byName.Add(f.Path[prefix:], codec.NewObject().
			Add("type", codec.NewString(string(f.Type))).
			Add("mode", codec.NewString(fmt.Sprintf("%04o", f.Mode))).
			Add("target", codec.NewString(f.Target)).
			Add("content", codec.NewString(string(content))))
	}
	setData(c, codec.NewObject().Add("format", codec.NewString(string(format))).Add("members", byName))
	return nil
}
