package normalize

import (
	"slices"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// markField is the header as which a body's byte order mark is compared. No real
// header can have this name.
const markField = ":byte-order-mark"

// cutMark returns a content's bytes without their byte order mark, if they have one.
func cutMark(blob observe.Blob) (observe.Blob, bool) {
	head, err := blob.Head(utf8.UTFMax)
	size := len(head) - len(codec.WithoutMark(head))
	if err != nil || size == 0 {
		return blob, false
	}
	return blob.Slice(int64(size), blob.Len()), true
}

// decodeMarkedBodies makes data of the JSON bodies that start with a byte order mark.
// Many parsers refuse such a body, so the mark stays in the comparison. This is not
// done as a body is read, because frozen references hold these bodies as bytes.
func (p *pair) decodeMarkedBodies() error {
	for _, o := range p.sides {
		decode := func(header *[]observe.Field, body *observe.Content) error {
			if body.Data != nil {
				return nil
			}
			rest, marked := cutMark(body.Bytes)
			if !marked {
				return nil
			}
			format := codec.FormatOf(observe.Lookup(*header, "content-type"))
			many := format == codec.FormatNDJSON
			if format != codec.FormatJSON && !many {
				return nil
			}
			content, err := p.parseBlob(rest, p.parseJSON, many)
			if content.Data == nil || codec.HoldsRecords(content.Format) != many {
				return err
			}
			if content.Format = format; o.Facts.Masked {
				content.Data = p.maskDecoded(content.Data, format)
			}
			*header, *body = append(slices.Clip(*header), observe.Field{Name: markField, Value: "UTF-8"}), content
			return nil
		}
		for _, step := range o.Steps {
			if r := step.Response; r != nil {
				if err := decode(&r.Header, &r.Body); err != nil {
					return err
				}
			}
		}
		for i := range o.Traffic {
			if err := decode(&o.Traffic[i].Header, &o.Traffic[i].Body); err != nil {
				return err
			}
		}
	}
	return nil
}

// withoutSharedMark returns the bytes of both contents. A byte order mark is left out
// only if both have it: where one lacks it, the mark must stay a difference.
func (c counterparts) withoutSharedMark() (blobs [2]observe.Blob) {
	var bare [2]observe.Blob
	shared := c.paired()
	for side, content := range c.content {
		if content != nil {
			rest, marked := cutMark(content.Bytes)
			blobs[side], bare[side], shared = content.Bytes, rest, shared && marked
		}
	}
	if shared {
		return bare
	}
	return blobs
}
