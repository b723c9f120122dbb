package baseline

import (
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// provenanceUse says what a side really ran with. It is read from what lockstep asked the
// side, from the side's replies, and from the requests that the side made.
type provenanceUse struct {
	Models  []string          `json:"models,omitempty"`
	Prompts []string          `json:"prompts,omitempty"`
	Tools   []string          `json:"tools,omitempty"`
	Asked   []string          `json:"asked,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// These are where the common chat APIs keep each thing in a request.
var (
	modelPaths  = []string{"$.model"}
	toolPaths   = []string{"$.tools[*].name", "$.tools[*].function.name", "$.tools[*].functionDeclarations[*].name"}
	promptPaths = []string{
		"$.system", "$.system[*].text", "$.instructions", "$.systemInstruction.parts[*].text",
		"$.messages[?@.role=='system' || @.role=='developer'].content", "$.messages[?@.role=='system' || @.role=='developer'].content[*].text",
	}
)

func addNew(list *[]string, text string) {
	if !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

func (u *provenanceUse) add(raw, masked *observe.Observation, mask func(string) string) {
	for _, field := range raw.Facts.Used {
		text := mask(field.Value)
		if field.Name == "model" {
			addNew(&u.Models, text)
			continue
		}
		addNew(&u.Asked, text)
		if request, err := codec.ParseJSON([]byte(text), observe.DefaultLimits().Depth); err == nil {
			u.addRequest(request)
		}
	}
	for _, request := range masked.Traffic {
		if request.Body.Data != nil {
			u.addRequest(request.Body.Data)
		}
	}
}

func (u *provenanceUse) addRequest(request *codec.Value) {
	for list, paths := range map[*[]string][]string{&u.Models: modelPaths, &u.Prompts: promptPaths, &u.Tools: toolPaths} {
		for _, expr := range paths {
			path, _ := codec.ParsePath(expr)
			for _, match := range path.Select(request) {
				if match.Value.Kind == codec.String {
					addNew(list, match.Value.Text)
				}
			}
		}
	}
}
