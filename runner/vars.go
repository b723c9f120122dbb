package runner

import (
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// varsOf gives the side's vars as vars.NAME. others fills in the placeholders in their values.
func varsOf(side *cases.Side, others placeholder.Vars) placeholder.Vars {
	return func(name string) (*codec.Value, bool) {
		if name, ok := strings.CutPrefix(name, "vars."); ok {
			for _, b := range side.Vars {
				if b.Name == name {
					value, err := placeholder.JSON(b.Value, others)
					return value, err == nil
				}
			}
		}
		return nil, false
	}
}
