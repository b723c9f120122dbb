package endpoint

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Tools returns the input schema of each of the server's tools by its name.
func (s *Stdio) Tools(ctx context.Context) (map[string]*codec.Value, error) {
	return listTools(ctx, needingResult(s.send))
}

// Tools returns the input schema of each of the server's tools by its name.
func (v *Conversation) Tools(ctx context.Context, sideHeaders []cases.Field) (map[string]*codec.Value, error) {
	return listTools(ctx, needingResult(v.sender(sideHeaders)))
}

// needingResult makes an error of a call that failed, so that a part of a list is not taken for all of it.
func needingResult(send sender) sender {
	return func(ctx context.Context, call cases.Send) (observe.Step, error) {
		step, err := send(ctx, call)
		if err == nil && resultOf(step) == nil {
			err = fmt.Errorf("%s: %s", call.Method, describe(step))
		}
		return step, err
	}
}
