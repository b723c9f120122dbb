package codec

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"strings"

	"github.com/klauspost/compress/s2"
)

// Pixels is one frame of an image.
type Pixels struct {
	Width, Height int
	// samples has red, green, blue and alpha for each pixel, not premultiplied. Each
	// takes one byte, or two if deep is set.
	samples []byte
	deep    bool
}

func newPixels(width, height int, deep bool) *Pixels {
	p := &Pixels{Width: width, Height: height, deep: deep}
	p.samples = make([]byte, width*height*p.size())
	return p
}

// size is the number of bytes of one pixel.
func (p *Pixels) size() int {
	if p.deep {
		return 8
	}
	return 4
}

// rgba is a color with 16 bits for each sample.
type rgba [4]uint16

const opaque = 0xffff

func (p *Pixels) at(x, y int) (c rgba) {
	s := p.samples[(y*p.Width+x)*p.size():]
	for i := range c {
		if c[i] = uint16(s[i]) * 0x101; p.deep {
			c[i] = binary.BigEndian.Uint16(s[2*i:])
		}
	}
	return c
}

func (p *Pixels) set(x, y int, c rgba) {
	s := p.samples[(y*p.Width+x)*p.size():]
	for i, sample := range c {
		if p.deep {
			binary.BigEndian.PutUint16(s[2*i:], sample)
		} else {
			s[i] = byte(sample >> 8)
		}
	}
}

func (p *Pixels) mean(area image.Rectangle) color.NRGBA {
	var sums [4]int
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			for i, sample := range p.at(x, y) {
				sums[i] += int(sample >> 8)
			}
		}
	}
	n := area.Dx() * area.Dy()
	return color.NRGBA{byte(sums[0] / n), byte(sums[1] / n), byte(sums[2] / n), byte(sums[3] / n)}
}

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:12])
}

const pixelsLabel = "<pixels "

// value returns a list with a label, which is all that is compared and shown. Its one item
// holds the samples for a tolerance and for pictures. No mask or rule reads the text of a null.
func (p *Pixels) value() *Value {
	packed := fmt.Sprintf("%d %d %t %s", p.Width, p.Height, p.deep, base64.StdEncoding.EncodeToString(s2.Encode(nil, p.samples)))
	return &Value{Kind: Array, Text: pixelsLabel + shortDigest(p.samples) + ">", Items: []*Value{{Text: packed}}}
}

// IsPixels reports whether v holds a frame of an image.
func IsPixels(v *Value) bool {
	return v != nil && v.Kind == Array && len(v.Items) == 1 && strings.HasPrefix(v.Text, pixelsLabel)
}

// pixelsOf returns the frame that v holds, or nil.
func pixelsOf(v *Value) *Pixels {
	if !IsPixels(v) {
		return nil
	}
	p, text := &Pixels{}, v.Items[0].Text
	start := strings.LastIndexByte(text, ' ') + 1
	_, headErr := fmt.Sscan(text[:start], &p.Width, &p.Height, &p.deep)
	packed, err := base64.StdEncoding.DecodeString(text[start:])
	if err == nil {
		p.samples, err = s2.Decode(nil, packed)
	}
	if headErr != nil || err != nil || min(p.Width, p.Height) < 1 || len(p.samples) != p.Width*p.Height*p.size() {
		return nil
	}
	return p
}

// PixelChange says how two frames of one size differ.
type PixelChange struct {
	// Count is the number of pixels that differ, of Total, and Bounds holds all of them.
	Count, Total int
	Bounds       image.Rectangle
	// Largest is the greatest distance between two samples, on a scale of 0 to 255.
	Largest float64
	// Colors are those of the sides where the distance is greatest, as in "#ff8000 at 3,4".
	Colors [2]string
	frames [2]*Pixels
}

// ComparePixels returns nil unless both values hold a frame, of the same size.
func ComparePixels(a, b *Value) *PixelChange {
	if !IsPixels(a) || !IsPixels(b) {
		return nil
	}
	left, right := pixelsOf(a), pixelsOf(b)
	if left == nil || right == nil || left.Width != right.Width || left.Height != right.Height {
		return nil
	}
	change := &PixelChange{Total: left.Width * left.Height, frames: [2]*Pixels{left, right}}
	var largest uint16
	var worst image.Point
	change.each(func(x, y int, distance uint16) {
		change.Count, change.Bounds = change.Count+1, change.Bounds.Union(image.Rect(x, y, x+1, y+1))
		if distance > largest {
			largest, worst = distance, image.Pt(x, y)
		}
	})
	change.Largest = float64(largest) / 0x101
	for side, p := range change.frames {
		size := p.size()
		samples := p.samples[(worst.Y*p.Width+worst.X)*size:][:size]
		if left.at(worst.X, worst.Y)[3] == opaque && right.at(worst.X, worst.Y)[3] == opaque {
			samples = samples[:size*3/4]
		}
		change.Colors[side] = fmt.Sprintf("#%x at %d,%d", samples, worst.X, worst.Y)
	}
	return change
}

// each visits the pixels that differ.
func (c *PixelChange) each(visit func(x, y int, distance uint16)) {
	left, right := c.frames[0], c.frames[1]
	row := func(p *Pixels, y int) []byte { return p.samples[y*p.Width*p.size():][:p.Width*p.size()] }
	for y := range left.Height {
		if bytes.Equal(row(left, y), row(right, y)) {
			continue
		}
		for x := range left.Width {
			a, b := left.at(x, y), right.at(x, y)
			var distance uint16
			for i := range a {
				distance = max(distance, max(a[i], b[i])-min(a[i], b[i]))
			}
			if distance > 0 {
				visit(x, y, distance)
			}
		}
	}
}

// Pictures returns small PNG files of both frames, and of the first in pale gray with the
// pixels that differ in red. Scaling leaves out none of those.
func (c *PixelChange) Pictures() (files [3][]byte) {
	const longestSide = 512
	width, height := c.frames[0].Width, c.frames[0].Height
	step := (max(width, height) + longestSide - 1) / longestSide
	bounds := image.Rect(0, 0, (width+step-1)/step, (height+step-1)/step)
	pictures := [3]*image.NRGBA{image.NewNRGBA(bounds), image.NewNRGBA(bounds), image.NewNRGBA(bounds)}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			for side, p := range c.frames {
				pictures[side].SetNRGBA(x, y, p.mean(image.Rect(x*step, y*step, min((x+1)*step, width), min((y+1)*step, height))))
			}
			pale := 192 + color.GrayModel.Convert(pictures[0].NRGBAAt(x, y)).(color.Gray).Y/4
			pictures[2].SetNRGBA(x, y, color.NRGBA{pale, pale, pale, 255})
		}
	}
	c.each(func(x, y int, _ uint16) { pictures[2].SetNRGBA(x/step, y/step, color.NRGBA{220, 0, 0, 255}) })
	for i, picture := range pictures {
		var file bytes.Buffer
		_ = png.Encode(&file, picture) // It fails only for an empty image, or if the writer does.
		files[i] = file.Bytes()
	}
	return files
}
