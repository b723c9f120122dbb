package codec

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"slices"
)

const pngMagic = "\x89PNG\r\n\x1a\n"

type pngChunk struct {
	kind    string
	content []byte
}

func (c pngChunk) appendTo(file []byte) []byte {
	start := len(file) + 4
	file = append(append(binary.BigEndian.AppendUint32(file, uint32(len(c.content))), c.kind...), c.content...)
	return binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(file[start:]))
}

// pngChunks returns the chunks up to the last, and the bytes after it.
func pngChunks(data []byte) (chunks []pngChunk, rest []byte, err error) {
	const framing = 12
	for rest = data[len(pngMagic):]; len(rest) >= framing && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-framing); {
		end := 8 + int(binary.BigEndian.Uint32(rest))
		if crc32.ChecksumIEEE(rest[4:end]) != binary.BigEndian.Uint32(rest[end:]) {
			return nil, nil, errors.New("a chunk of the image has a wrong checksum")
		}
		c := pngChunk{string(rest[4:8]), rest[8:end]}
		if chunks, rest = append(chunks, c), rest[end+4:]; c.kind == "IEND" {
			return chunks, rest, nil
		}
	}
	return nil, nil, errImageCut
}

func hasPackedText(data []byte) bool {
	return bytes.Contains(data, []byte("zTXt")) || bytes.Contains(data, []byte("iTXt"))
}

// defaultColors holds, in hex, the chunks that say what a viewer assumes without them: sRGB.
var defaultColors = []string{"gAMA0000b18f", "gAMA0000b18e", "cHRM00007a26000080840000fa00000080e8000075300000ea6000003a9800001770"}

func (p *picture) readPNG(data []byte) error {
	chunks, rest, err := pngChunks(data)
	if err != nil {
		return err
	}
	p.rest = rest
	frames, animated := 1, false
	for i, c := range chunks {
		switch c.kind {
		case "gAMA", "cHRM", "cICP", "mDCV", "cLLI":
			if value := hex.EncodeToString(c.content); !slices.Contains(defaultColors, c.kind+value) {
				p.add(c.kind, NewString(value))
			}
		case "iCCP":
			err = p.addPackedProfile(c.content)
		case "eXIf":
			err = p.addOrientation(c.content)
		case "acTL":
			// After the first pixels, a viewer ignores it.
			animated = !slices.ContainsFunc(chunks[:i], func(c pngChunk) bool { return c.kind == "IDAT" })
			if !animated || len(c.content) != 8 || frames > 1 {
				return errAnimation
			}
			frames += int(binary.BigEndian.Uint32(c.content))
			p.add("loop_count", NewInt(int64(binary.BigEndian.Uint32(c.content[4:]))))
		case "IHDR", "PLTE", "IDAT", "IEND":
		default:
			if c.kind[0] < 'a' {
				err = errors.New("the image has a critical chunk of an unknown type")
			}
		}
		if err != nil {
			return err
		}
	}
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if err := p.start("png", config, frames); err != nil {
		return err
	}
	// The first frame is what a viewer shows that knows no animation.
	still, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if err := p.show(imageFrame{Image: still, disposal: clearFrame}); err != nil || !animated {
		return err
	}
	return p.animatePNG(chunks, frames)
}

func (p *picture) addPackedProfile(chunk []byte) error {
	_, packed, _ := bytes.Cut(chunk, []byte{0, 0})
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	profile, err := io.ReadAll(io.LimitReader(r, MaxDecoded))
	if len(profile) == MaxDecoded {
		return errTooBigForData
	}
	p.addProfile(profile)
	return err
}

var errAnimation = errors.New("its animation is damaged")

// animatePNG shows the frames of an APNG. image/png reads none, so each becomes a file of its own.
func (p *picture) animatePNG(chunks []pngChunk, frames int) error {
	const controlSize = 26
	be := binary.BigEndian
	var shared, control, file []byte
	var sequence uint32
	for _, c := range chunks {
		if c.kind == "fcTL" || c.kind == "fdAT" {
			if len(c.content) < 4 || be.Uint32(c.content) != sequence {
				return errAnimation
			}
			sequence++
		}
		if control != nil && (c.kind == "fcTL" || c.kind == "IEND") {
			part, err := png.Decode(bytes.NewReader(pngChunk{kind: "IEND"}.appendTo(file)))
			if err != nil || len(p.frames) == frames {
				return errAnimation
			}
			seconds := newFloat(float64(be.Uint16(control[20:])) / float64(cmp.Or(be.Uint16(control[22:]), 100)))
			origin := image.Pt(int(be.Uint32(control[12:])), int(be.Uint32(control[16:])))
			if err := p.show(imageFrame{part, origin, control[25] == 1, control[24], seconds}); err != nil {
				return err
			}
		}
		switch c.kind {
		case "PLTE", "tRNS":
			shared = c.appendTo(shared)
			if control != nil {
				file = c.appendTo(file)
			}
		case "fcTL":
			control = c.content
			if len(control) != controlSize || int64(be.Uint32(control[4:])) > int64(p.canvas.Width) || int64(be.Uint32(control[8:])) > int64(p.canvas.Height) ||
				control[24] > undoFrame || control[25] > 1 || chunks[0].kind != "IHDR" {
				return errAnimation
			}
			file = append(pngChunk{"IHDR", slices.Concat(control[4:12], chunks[0].content[8:])}.appendTo([]byte(pngMagic)), shared...)
		case "IDAT":
			file = c.appendTo(file)
		case "fdAT":
			file = pngChunk{"IDAT", c.content[4:]}.appendTo(file)
		}
	}
	if len(p.frames) != frames {
		return errAnimation
	}
	return nil
}
