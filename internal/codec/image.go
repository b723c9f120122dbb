package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
)

// maxPixels bounds the pixels of all frames of an image. It is checked before any is
// decoded, since a file of a hundred bytes can claim billions.
const maxPixels = 32 << 20

var errImageCut = errors.New("the image is cut short")

// picture collects what a viewer shows of an image.
type picture struct {
	format string
	canvas *Pixels
	frames []*Value
	// details holds what else changes the view: the orientation, colors and looping.
	details []Member
	// rest is what follows the end of the image.
	rest []byte
}

// imageReader returns the function that reads a file with this start, or nil.
func imageReader(head []byte) func(*picture, []byte) error {
	switch text := string(head[:min(len(head), 12)]); {
	case len(text) < 12:
	case text[:8] == pngMagic:
		return (*picture).readPNG
	case text[:3] == "\xff\xd8\xff":
		return (*picture).readJPEG
	case text[:6] == "GIF87a" || text[:6] == "GIF89a":
		return (*picture).readGIF
	case text[:4] == "RIFF" && text[8:] == "WEBP":
		return (*picture).readWebP
	}
	return nil
}

func looksLikeImage(_ string, head []byte) bool { return imageReader(head) != nil }

// decodeImage maps an image onto {format, width, height, bits, frames}, and the details
// that it has. Compression, palettes, text, times and the resolution are dropped.
func decodeImage(data []byte, _ DecodeOptions) (*Value, error) {
	read := imageReader(data)
	if read == nil {
		return nil, errors.New("not a PNG, JPEG, GIF or WebP image")
	}
	var p picture
	if err := read(&p, data); err != nil {
		return nil, err
	}
	v := NewObject().Add("format", NewString(p.format)).Add("width", NewInt(int64(p.canvas.Width))).Add("height", NewInt(int64(p.canvas.Height))).
		Add("bits", NewInt(int64(2*p.canvas.size()))).Add("frames", NewArray(p.frames...))
	if v.Members = append(v.Members, p.details...); len(p.rest) > 0 {
		v.Add("trailing_bytes", NewString(string(p.rest)))
	}
	return v, nil
}

// start makes the canvas, if that many frames of its size are within the limit.
func (p *picture) start(format string, config image.Config, frames int) error {
	const mostFrames = 10_000
	if min(config.Width, config.Height, frames) < 1 {
		return errors.New("the image has no pixels")
	}
	if config.Width > maxPixels/config.Height/frames || frames > mostFrames {
		return fmt.Errorf("it has more than %d pixels or %d frames", maxPixels, mostFrames)
	}
	deep := config.ColorModel == color.Gray16Model || config.ColorModel == color.RGBA64Model || config.ColorModel == color.NRGBA64Model
	p.format, p.canvas = format, newPixels(config.Width, config.Height, deep)
	return nil
}

func (p *picture) add(name string, v *Value) { p.details = append(p.details, Member{name, v}) }

// What becomes of a frame's area before the next frame is drawn, in the numbers of APNG.
const (
	keepFrame = iota
	clearFrame
	undoFrame
)

// imageFrame is one step of an animation.
type imageFrame struct {
	image.Image
	origin   image.Point
	blend    bool
	disposal byte
	// seconds is nil in a still image.
	seconds *Value
}

// show draws a frame, and records the whole canvas. So an animation that stores only
// what changes equals one that stores every frame in full.
func (p *picture) show(f imageFrame) error {
	canvas, from := p.canvas, f.Bounds().Min
	area := f.Bounds().Sub(from).Add(f.origin)
	if !area.In(image.Rect(0, 0, canvas.Width, canvas.Height)) {
		return errors.New("a frame is outside the image")
	}
	var before []byte
	if f.disposal == undoFrame {
		before = bytes.Clone(canvas.samples)
	}
	at := sampler(f.Image)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			c := at(x-f.origin.X+from.X, y-f.origin.Y+from.Y)
			if f.blend && c[3] != opaque {
				c = over(c, canvas.at(x, y))
			}
			canvas.set(x, y, c)
		}
	}
	shown := NewObject().Add("pixels", canvas.value())
	if p.frames = append(p.frames, shown); f.seconds != nil {
		shown.Add("seconds", f.seconds)
	}
	switch f.disposal {
	case undoFrame:
		canvas.samples = before
	case clearFrame:
		for y := area.Min.Y; y < area.Max.Y; y++ {
			clear(canvas.samples[(y*canvas.Width+area.Min.X)*canvas.size():][:area.Dx()*canvas.size()])
		}
	}
	return nil
}

// over blends a color onto another.
func over(top, under rgba) (c rgba) {
	if top[3] == 0 {
		return under
	}
	upper, lower := uint64(top[3])*opaque, uint64(under[3])*uint64(opaque-top[3])
	for i := range 3 {
		c[i] = uint16((uint64(top[i])*upper + uint64(under[i])*lower) / (upper + lower))
	}
	c[3] = uint16((upper + lower) / opaque)
	return c
}

// sampler reads pixels without premultiplying them, which would merge colors that are
// nearly transparent.
func sampler(source image.Image) func(x, y int) rgba {
	wide := func(r, g, b, a uint8) rgba {
		return rgba{uint16(r) * 0x101, uint16(g) * 0x101, uint16(b) * 0x101, uint16(a) * 0x101}
	}
	switch m := source.(type) {
	case *image.NRGBA:
		return func(x, y int) rgba { c := m.NRGBAAt(x, y); return wide(c.R, c.G, c.B, c.A) }
	case *image.NRGBA64:
		return func(x, y int) rgba { c := m.NRGBA64At(x, y); return rgba{c.R, c.G, c.B, c.A} }
	case *image.CMYK:
		return func(x, y int) rgba { c := m.CMYKAt(x, y); return wide(c.C, c.M, c.Y, c.K) }
	case *image.Paletted:
		var palette [256]rgba
		for i, entry := range m.Palette {
			c := color.NRGBAModel.Convert(entry).(color.NRGBA)
			palette[i] = wide(c.R, c.G, c.B, c.A)
		}
		return func(x, y int) rgba { return palette[m.ColorIndexAt(x, y)] }
	}
	// The decoders give every other type only for opaque pixels.
	m := source.(image.RGBA64Image)
	return func(x, y int) rgba { c := m.RGBA64At(x, y); return rgba{c.R, c.G, c.B, c.A} }
}

// addOrientation notes how EXIF data turns or mirrors the image, if it does.
func (p *picture) addOrientation(exif []byte) error {
	const tag, entrySize = 0x112, 12
	errExif := errors.New("its EXIF data is damaged")
	exif = bytes.TrimPrefix(exif, []byte("Exif\x00\x00"))
	if len(exif) < 8 {
		return errExif
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	start := int64(order.Uint32(exif[4:]))
	if start+2 > int64(len(exif)) {
		return errExif
	}
	entries := exif[start+2:]
	for range order.Uint16(exif[start:]) {
		if len(entries) < entrySize {
			return errExif
		}
		if value := order.Uint16(entries[8:]); order.Uint16(entries) == tag && value != 1 {
			p.add("orientation", NewInt(int64(value)))
		}
		entries = entries[entrySize:]
	}
	return nil
}

func (p *picture) addProfile(profile []byte) {
	if len(profile) > 0 {
		p.add("color_profile", &Value{Kind: Array, Text: fmt.Sprintf("<%d bytes, %s>", len(profile), shortDigest(profile))})
	}
}
