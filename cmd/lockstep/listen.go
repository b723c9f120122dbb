package main

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/internal/codec"
)

func listenFlag() cli.Flag {
	return &cli.StringFlag{Name: "listen", Value: "127.0.0.1:0", Usage: "serve on `ADDR`; a port alone is on loopback, and port 0 is any free one"}
}

// listen opens the port of --listen. exposed is what other machines could then reach.
func listen(c *cli.Context, exposed string) (net.Listener, error) {
	address := c.String("listen")
	if port := strings.TrimPrefix(address, ":"); strings.Trim(port, "0123456789") == "" {
		address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; give a free address such as 127.0.0.1:8080", err)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		fmt.Fprintln(c.App.ErrWriter, "lockstep: other machines can reach this address, and with it "+exposed)
	}
	return listener, nil
}

func protoFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "proto", KeepSpace: true, Usage: "name the fields of RPC messages from this .proto `FILE` or descriptor set"}
}

func protosOf(c *cli.Context) (paths []string, err error) {
	for _, path := range c.StringSlice("proto") {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	if _, err := codec.LoadSchema(paths); err != nil {
		return nil, fmt.Errorf("--proto: %w", err)
	}
	return paths, nil
}

// maxSize returns --max-size in bytes.
func maxSize(c *cli.Context) (int64, error) {
	if c.Int("max-size") < 1 || c.Int("max-size") > 4096 {
		return 0, errors.New("--max-size takes a number of MiB from 1 to 4096")
	}
	return int64(c.Int("max-size")) << 20, nil
}
