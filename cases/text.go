package cases

import (
	"errors"

	"github.com/lockstep/lockstep/cases/internal/source"
)

// ReadText reads a file as Load reads a suite: in any Unicode encoding and with
// any line ends. The text is UTF-8, and its lines end in "\n".
func ReadText(path string) (string, error) {
	data, err := source.Read(path, importBytes)
	if errors.Is(err, source.ErrTooLarge) {
		return "", &Error{File: path, Message: "the file is larger than 1 GiB", Remedy: "split it"}
	} else if err != nil {
		return "", &Error{File: path, Message: "cannot read it: " + source.Cause(err).Error(), Remedy: "check the path"}
	}
	file, err := source.Decode(path, data)
	if err != nil {
		return "", err
	}
	return file.Text, nil
}
