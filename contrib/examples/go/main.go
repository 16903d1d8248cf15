// This example appends a line to a file through the Go client, and prints the file.
// It needs no mount.
//
//	go run ./contrib/examples/go /notes/today "hello"
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"

	"dfs/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: PATH LINE")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name, line string) error {
	dfs, err := client.Open(ctx, "") // $DFS_CLUSTER, else the default client file
	if err != nil {
		return err
	}
	defer dfs.Close()

	if err := dfs.MkdirAll(ctx, path.Dir(name), 0o755); err != nil {
		return err
	}
	out, err := dfs.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, line)
	if err := errors.Join(err, out.Close()); err != nil { // the bytes are safe once Close returns
		return err
	}

	in, err := dfs.Open(ctx, name)
	if err != nil {
		return err
	}
	defer in.Close()
	_, err = io.Copy(os.Stdout, in)
	return err
}
