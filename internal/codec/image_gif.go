package codec

import (
	"bytes"
	"image/gif"
)

func (p *picture) readGIF(data []byte) error {
	frames, end, err := gifBlocks(data)
	if err != nil {
		return err
	}
	p.rest = data[end:]
	config, err := gif.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if err := p.start("gif", config, frames); err != nil {
		return err
	}
	all, err := gif.DecodeAll(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if frames > 1 {
		p.add("loop_count", NewInt(int64(all.LoopCount)))
	}
	for i, part := range all.Image {
		f := imageFrame{Image: part, origin: part.Rect.Min, blend: true, disposal: max(all.Disposal[i], gif.DisposalNone) - gif.DisposalNone}
		if frames > 1 {
			f.seconds = newFloat(float64(all.Delay[i]) / 100)
		}
		if err := p.show(f); err != nil {
			return err
		}
	}
	return nil
}

// gifBlocks counts the frames without decoding any, and finds the end of the image.
func gifBlocks(data []byte) (frames, end int, err error) {
	const screenSize, frameSize = 13, 10
	paletteSize := func(flags byte) int { return int(flags>>7) * 3 << (flags&7 + 1) }
	for i := screenSize + paletteSize(data[10]); i < len(data); i++ {
		switch {
		case data[i] == ';':
			return frames, i + 1, nil
		case data[i] == '!':
			i += 2
		case data[i] == ',' && i+frameSize < len(data):
			frames, i = frames+1, i+frameSize+paletteSize(data[i+frameSize-1])+1
		default:
			return 0, 0, errImageCut
		}
		for i < len(data) && data[i] != 0 {
			i += int(data[i]) + 1
		}
	}
	return 0, 0, errImageCut
}
