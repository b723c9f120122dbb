//go:build !linux || !(amd64 || arm64)

package trace

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
)

// Run returns ErrUnavailable.
func Run(context.Context, *exec.Cmd, func(*Exec) Watcher) (Result, error) {
	return Result{}, fmt.Errorf("%w on %s/%s", ErrUnavailable, runtime.GOOS, runtime.GOARCH)
}
