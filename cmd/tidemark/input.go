package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// An input is a file or standard input whose reads end on Ctrl-C, even while they wait on a pipe.
type input struct {
	io.Reader
	name  string // for messages
	size  int64  // 0 if unknown
	close func()
}

// openInput opens path, or standard input if path is "-".
func openInput(ctx context.Context, path string) (*input, error) {
	file, name := os.Stdin, "standard input"
	if path != "-" {
		var err error
		file, err = os.Open(path)
		if err != nil {
			return nil, describePathError(path, err)
		}
		name = path
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder, not a file", name)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	reader, writer := io.Pipe()
	go func() {
		// The bare Reader hides File.WriteTo, which would copy in much smaller pieces.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{file}, make([]byte, 256<<10))
		writer.CloseWithError(errors.Join(err, file.Close()))
	}()
	release := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	in := &input{Reader: reader, name: name, close: func() {
		release()
		reader.CloseWithError(fs.ErrClosed)
	}}
	if info.Mode().IsRegular() {
		in.size = info.Size()
	}
	return in, nil
}

func describePathError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist", path)
	}
	return err
}
