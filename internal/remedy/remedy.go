// Package remedy lets an error carry its next step apart from its cause, so that
// the suite loader can print the step under the line at fault.
package remedy

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a cause and what to do about it.
type Error struct {
	Cause  error
	Remedy string
}

// Add gives an error its remedy.
func Add(cause error, format string, args ...any) error {
	return &Error{Cause: cause, Remedy: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Cause.Error() + "; " + e.Remedy }

func (e *Error) Unwrap() error { return e.Cause }

// Split returns the text of an error without its remedy, and the remedy, which
// is empty unless the error wraps an Error.
func Split(err error) (cause, remedy string) {
	if e, ok := errors.AsType[*Error](err); ok {
		return strings.Replace(err.Error(), e.Error(), e.Cause.Error(), 1), e.Remedy
	}
	return err.Error(), ""
}
