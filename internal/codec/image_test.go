package codec

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"testing"
)

// pngOf returns an image of one row.
func pngOf(level png.CompressionLevel, colors ...color.Color) string {
	var m interface {
		image.Image
		Set(x, y int, c color.Color)
	} = image.NewNRGBA(image.Rect(0, 0, len(colors), 1))
	if _, deep := colors[0].(color.NRGBA64); deep {
		m = image.NewNRGBA64(m.Bounds())
	}
	for x, c := range colors {
		m.Set(x, 0, c)
	}
	return encodedPNG(level, m)
}

func encodedPNG(level png.CompressionLevel, m image.Image) string {
	var file bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: level}).Encode(&file, m)
	return file.String()
}

// withChunk adds a chunk after the header.
func withChunk(file, kind, content string) string {
	const header = 33
	return file[:header] + string(pngChunk{kind, []byte(content)}.appendTo(nil)) + file[header:]
}

// animatedPNG has a frame of one pixel for each color.
func animatedPNG(delay uint16, colors ...color.Color) string {
	be, sequence := binary.BigEndian, uint32(0)
	next := func() []byte { sequence++; return be.AppendUint32(nil, sequence-1) }
	var file []byte
	for i, c := range colors {
		chunks, _, _ := pngChunks([]byte(pngOf(0, c)))
		data := chunks[1]
		if i == 0 {
			file = pngChunk{"acTL", be.AppendUint64(nil, uint64(len(colors))<<32)}.appendTo(chunks[0].appendTo([]byte(pngMagic)))
		}
		file = pngChunk{"fcTL", slices.Concat(next(), chunks[0].content[:8], make([]byte, 8), be.AppendUint16(nil, delay), make([]byte, 4))}.appendTo(file)
		if i > 0 {
			data = pngChunk{"fdAT", append(next(), data.content...)}
		}
		file = data.appendTo(file)
	}
	return string(pngChunk{kind: "IEND"}.appendTo(file))
}

var red, blue = color.NRGBA{255, 0, 0, 255}, color.NRGBA{0, 0, 255, 255}

// gifOf has a frame for each text, in which r and b are colors and a dot is transparent.
func gifOf(delay int, frames ...string) string {
	all := &gif.GIF{}
	for _, text := range frames {
		m := image.NewPaletted(image.Rect(0, 0, len(text), 1), color.Palette{red, blue, color.NRGBA{}})
		for x, c := range text {
			m.Pix[x] = uint8(strings.IndexRune("rb.", c))
		}
		all.Image, all.Delay = append(all.Image, m), append(all.Delay, delay)
	}
	var file bytes.Buffer
	_ = gif.EncodeAll(&file, all)
	return file.String()
}

func jpegWith(marker byte, segment string) string {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewGray(image.Rect(0, 0, 2, 1)), nil)
	return "\xff\xd8\xff" + string([]byte{marker, 0, byte(len(segment) + 2)}) + segment + file.String()[2:]
}

func orientation(value string) string {
	return "MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + value + "\x00\x00\x00\x00\x00\x00"
}

func TestImages(t *testing.T) {
	plain, photo := pngOf(0, red, blue), jpegWith(0xfe, "a comment")
	indexed := image.NewPaletted(image.Rect(0, 0, 2, 1), color.Palette{blue, red})
	indexed.Pix[0] = 1
	checkPairs(t, []textPair{
		{"compression", plain, pngOf(png.NoCompression, red, blue), true},
		{"a palette", plain, encodedPNG(0, indexed), true},
		{"text", plain, withChunk(plain, "tEXt", "Software\x00x"), true},
		{"the usual gamma", plain, withChunk(plain, "gAMA", "\x00\x00\xb1\x8f"), true},
		{"another gamma", plain, withChunk(plain, "gAMA", "\x00\x01\x86\xa0"), false},
		{"a pixel", plain, pngOf(0, red, red), false},
		{"alpha", pngOf(0, red), pngOf(0, color.NRGBA{255, 0, 0, 254}), false},
		{"a color that is nearly transparent", pngOf(0, color.NRGBA{1, 0, 0, 1}), pngOf(0, color.NRGBA{2, 0, 0, 1}), false},
		{"the last of 16 bits", pngOf(0, color.NRGBA64{1, 0, 0, 0xffff}), pngOf(0, color.NRGBA64{2, 0, 0, 0xffff}), false},
		{"the format", plain, gifOf(0, "rb"), false},
		{"bytes after a PNG", plain, plain + "x", false},
		{"bytes after a GIF", gifOf(0, "r"), gifOf(0, "r") + "x", false},
		{"bytes after a JPEG", photo, photo + "x", false},
		{"a comment", photo, jpegWith(0xfe, "\xff\xd9"), true},
		{"upright", photo, jpegWith(0xe1, "Exif\x00\x00"+orientation("\x01")), true},
		{"a turned JPEG", photo, jpegWith(0xe1, "Exif\x00\x00"+orientation("\x06")), false},
		{"a turned PNG", plain, withChunk(plain, "eXIf", orientation("\x06")), false},
		{"a color profile", photo, jpegWith(0xe2, "ICC_PROFILE\x00\x01\x01x"), false},
		{"a frame that has only what changes", gifOf(5, "rr", "rb"), gifOf(5, "rr", ".b"), true},
		{"a later frame of a GIF", gifOf(5, "r", "r"), gifOf(5, "r", "b"), false},
		{"the speed of a GIF", gifOf(5, "r", "b"), gifOf(6, "r", "b"), false},
		{"a later frame of a PNG", animatedPNG(5, red, red), animatedPNG(5, red, blue), false},
		{"the speed of a PNG", animatedPNG(5, red, blue), animatedPNG(6, red, blue), false},
	}, func(file string) (*Value, string) {
		v, err := decodeImage([]byte(file), DecodeOptions{})
		if err != nil {
			t.Errorf("%q: %v", file, err)
		}
		return v, FormatImages
	})
}

func imageSamples() []string {
	return []string{pngOf(0, red, blue), animatedPNG(5, red, blue), gifOf(5, "rr", ".b"), jpegWith(0xe1, "Exif\x00\x00"+orientation("\x06"))}
}

func TestAnImageThatIsCutOrHugeIsNoData(t *testing.T) {
	for _, file := range imageSamples() {
		for end := range len(file) {
			if v, err := decodeImage([]byte(file[:end]), DecodeOptions{}); err == nil {
				t.Errorf("%q became %s", file[:end], v.JSON())
			}
		}
	}
	chunks, _, _ := pngChunks([]byte(pngOf(0, red)))
	copy(chunks[0].content, "\x00\x0f\x00\x00\x00\x0f\x00\x00")
	huge := chunks[2].appendTo(chunks[1].appendTo(chunks[0].appendTo([]byte(pngMagic))))
	wide := []byte(gifOf(1, slices.Repeat([]string{"r"}, 100)...))
	copy(wide[6:], "\x00\x04\x00\x04")
	for _, file := range [][]byte{huge, wide} {
		if _, err := decodeImage(file, DecodeOptions{}); err == nil || !strings.Contains(err.Error(), "pixels") {
			t.Errorf("got %v", err)
		}
	}
}

func TestPicturesMarkEveryChange(t *testing.T) {
	a, b := newPixels(1000, 3, false), newPixels(1000, 3, false)
	b.set(999, 2, rgba{0, 0x0303})
	change := ComparePixels(a.value(), b.value())
	if change.Count != 1 || change.Largest != 3 || change.Colors != [2]string{"#00000000 at 999,2", "#00030000 at 999,2"} {
		t.Fatalf("got %+v", change)
	}
	marks, err := png.Decode(bytes.NewReader(change.Pictures()[2]))
	if err != nil || marks.Bounds() != image.Rect(0, 0, 500, 2) || marks.At(499, 1) != (color.RGBA{220, 0, 0, 255}) || marks.At(498, 1) == marks.At(499, 1) {
		t.Errorf("got %v, %v", marks, err)
	}
}

func FuzzImage(f *testing.F) {
	for _, file := range imageSamples() {
		f.Add([]byte(file))
	}
	f.Add([]byte("RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00/\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if v, err := decodeImage(file, DecodeOptions{}); err == nil && pixelsOf(v.Get("frames").Items[0].Get("pixels")) == nil {
			t.Error("the first frame cannot be read again")
		}
	})
}
