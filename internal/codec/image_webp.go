package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/webp"
)

func (p *picture) readWebP(data []byte) error {
	const header = 8
	end := header + int64(binary.LittleEndian.Uint32(data[4:]))
	if end > int64(len(data)) || end < 12 {
		return errImageCut
	}
	data, p.rest = data[:end], data[end:]
	config, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for rest := data[12:]; len(rest) > 0; {
		if len(rest) < header || int64(binary.LittleEndian.Uint32(rest[4:])) > int64(len(rest)-header) {
			return errImageCut
		}
		size := int(binary.LittleEndian.Uint32(rest[4:]))
		switch content := rest[header:][:size]; string(rest[:4]) {
		case "ANIM", "ANMF":
			return errors.New("it is an animated WebP image")
		case "VP8 ", "VP8L":
			// The decoder goes by this size, whatever the file's first chunk says.
			alone := slices.Concat([]byte("RIFF"), binary.LittleEndian.AppendUint32(nil, uint32(size+size%2+12)), []byte("WEBP"), rest[:header+size])
			if own, err := webp.DecodeConfig(bytes.NewReader(alone)); err != nil || own.Width != config.Width || own.Height != config.Height {
				return errors.New("the image has two sizes")
			}
		case "ICCP":
			p.addProfile(content)
		case "EXIF":
			if err := p.addOrientation(content); err != nil {
				return err
			}
		}
		rest = rest[min(header+size+size%2, len(rest)):]
	}
	if err := p.start("webp", config, 1); err != nil {
		return err
	}
	still, err := webp.Decode(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return p.show(imageFrame{Image: fromVideoColors(still)})
}

// fromVideoColors converts a lossy WebP image, in which black is 16 and white is 235.
// image.YCbCr would take those for 0 and 255, as in JPEG.
func fromVideoColors(decoded image.Image) image.Image {
	planes, _ := decoded.(*image.YCbCr)
	alpha, _ := decoded.(*image.NYCbCrA)
	if alpha != nil {
		planes = &alpha.YCbCr
	} else if planes == nil {
		return decoded
	}
	out := image.NewNRGBA(planes.Rect)
	sample := func(thousandths int) uint8 { return uint8(min(max((thousandths+500)/1000, 0), 255)) }
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			c := planes.YCbCrAt(x, y)
			luma, cb, cr := 1164*(int(c.Y)-16), int(c.Cb)-128, int(c.Cr)-128
			pixel := color.NRGBA{sample(luma + 1596*cr), sample(luma - 392*cb - 813*cr), sample(luma + 2017*cb), 255}
			if alpha != nil {
				pixel.A = alpha.A[alpha.AOffset(x, y)]
			}
			out.SetNRGBA(x, y, pixel)
		}
	}
	return out
}
