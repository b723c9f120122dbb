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
	return toolsOf(s.session.listTools(ctx, s.send))
}

// Tools returns the input schema of each of the server's tools by its name.
func (v *Conversation) Tools(ctx context.Context, sideHeaders []cases.Field) (map[string]*codec.Value, error) {
	return toolsOf(v.session.listTools(ctx, v.sender(sideHeaders)))
}

func (s *session) listTools(ctx context.Context, send sender) (observe.Step, error) {
	return s.complete(ctx, send, cases.Send{Method: "tools/list", Params: codec.NewObject()}, Follow{Pages: true})
}

// toolsOf makes an error of a list that failed, so that a part of it is not taken for all.
func toolsOf(list observe.Step, err error) (map[string]*codec.Value, error) {
	if err == nil && !list.Succeeded {
		err = fmt.Errorf("tools/list: %s", describe(list))
	}
	if err != nil {
		return nil, err
	}
	return schemasOf(list), nil
}

func schemasOf(list observe.Step) map[string]*codec.Value {
	schemas := map[string]*codec.Value{}
	if tools := resultOf(list).Get("tools"); tools != nil {
		for _, tool := range tools.Items {
			schemas[tool.Get("name").Plain()] = tool.Get("inputSchema")
		}
	}
	return schemas
}
