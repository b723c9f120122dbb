package codec

import (
	"bytes"
	"encoding/binary"
	"image/color"
	"image/jpeg"
)

func (p *picture) readJPEG(data []byte) error {
	const endOfImage, exifSegment, profileSegment, profileMark = 0xd9, 0xe1, 0xe2, "ICC_PROFILE\x00"
	var profile []byte
	rest := data[2:]
	for {
		i := bytes.IndexByte(rest, 0xff)
		if i < 0 || i+1 == len(rest) {
			return errImageCut
		}
		marker := rest[i+1]
		if rest = rest[i+1:]; marker == endOfImage {
			break
		} else if marker == 0 || marker == 0xff || marker&0xf8 == 0xd0 {
			continue // These have no length: an escaped 0xff, padding, and a restart.
		}
		if len(rest) < 3 {
			return errImageCut
		}
		end := 1 + int(binary.BigEndian.Uint16(rest[1:]))
		if end < 3 || end > len(rest) {
			return errImageCut
		}
		switch segment := rest[3:end]; {
		case marker == exifSegment && bytes.HasPrefix(segment, []byte("Exif\x00\x00")):
			if err := p.addOrientation(segment); err != nil {
				return err
			}
		case marker == profileSegment && bytes.HasPrefix(segment, []byte(profileMark)):
			profile = append(profile, segment[min(len(profileMark)+2, len(segment)):]...)
		}
		rest = rest[end:]
	}
	p.addProfile(profile)
	p.rest = rest[1:]
	config, err := jpeg.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if config.ColorModel == color.CMYKModel {
		p.add("channels", NewString("CMYK"))
	}
	if err := p.start("jpeg", config, 1); err != nil {
		return err
	}
	still, err := jpeg.Decode(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return p.show(imageFrame{Image: still})
}
