package runner

import (
	"runtime/debug"
	"strings"
)

const modulePath = "github.com/lockstep/lockstep"

// version is set by the linker in a release build.
var version string

// Version returns the version of lockstep.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == modulePath && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}
