package codec

import (
	"bytes"
	"errors"
	"io"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// decodeFrames lists the messages of an enveloped body, and then the frame that
// ends a reply. The one message of a unary method stands alone, as it would
// over Connect.
func decodeFrames(body []byte, o DecodeOptions) (*Value, error) {
	f, _ := rpcwire.ParseFraming(o.contentType)
	var r io.Reader = bytes.NewReader(body)
	if f.Text {
		r = rpcwire.NewTextReader(r)
	}
	message, unary := o.messageType()
	list := NewArray()
	var total int64
	for ended := false; ; {
		frame, err := rpcwire.ReadFrame(r, o.MaxBytes)
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, err
		}
		data, err := frame.Payload(o.MessageEncoding, o.MaxBytes)
		if err != nil {
			return nil, err
		}
		if total += int64(len(data)); total > o.MaxBytes {
			return nil, &rpcwire.TooLargeError{Limit: o.MaxBytes}
		}
		if total > MaxDecoded {
			// Only the limit remains to be checked.
			list = NewArray()
			continue
		}
		var item *Value
		switch flags := frame.Flags &^ rpcwire.FlagCompressed; {
		case ended:
			err = errors.New("a frame follows the end of the stream")
		case flags == 0:
			item, err = message.decode(f.Codec, data, o.Depth, o.left)
		case flags == f.EndFlag():
			ended = true
			if err = o.left.spend(jsonLinesCost(data)); err == nil {
				item, err = decodeEnd(f, data, o.Depth)
			}
		default:
			err = errors.New("a frame has unknown flags")
		}
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	if total > MaxDecoded {
		return nil, errTooBigForData
	}
	if unary && len(list.Items) == 1 && list.Items[0].Kind != Array {
		return list.Items[0], nil
	}
	return list, nil
}

func decodeEnd(f rpcwire.Framing, data []byte, depth int) (*Value, error) {
	if f.Protocol == rpcwire.Connect {
		end, err := ParseJSON(data, depth)
		return NewObject(Member{"(end)", end}), err
	}
	trailer, err := rpcwire.ParseWebTrailer(data)
	return NewObject(Member{"(trailers)", headerValue(trailer)}), err
}
