package client_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"slices"

	"dfs/client"
)

// sandbox stands in for a test, and owns the cluster of an example.
type sandbox struct{ cleanups []func() }

func (*sandbox) Helper()                           {}
func (*sandbox) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (s *sandbox) Cleanup(cleanup func())          { s.cleanups = append(s.cleanups, cleanup) }

// connect does for an example what client.Open does for a program.
func connect() (c *client.Client, done func()) {
	s := new(sandbox)
	return newCluster(s, 3).client(0), func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}
}

func Example() {
	c, done := connect() // in a program: client.Open(ctx, "")
	defer done()

	if err := c.WriteFile(ctx, "/greeting", []byte("hello\n"), 0o644); err != nil {
		log.Fatal(err)
	}
	f, err := c.OpenFile(ctx, "/greeting", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(f, "world")
	if err := f.Close(); err != nil { // the bytes are safe once Close returns
		log.Fatal(err)
	}
	data, err := c.ReadFile(ctx, "/greeting")
	fmt.Print(string(data), err)
	// Output:
	// hello
	// world
	// <nil>
}

func ExampleFile_WriteAt() {
	c, done := connect()
	defer done()

	f, _ := c.Create(ctx, "/archive")
	fmt.Fprint(f, "????body")
	_, err := f.WriteAt([]byte("HEAD"), 0)
	fmt.Println("its own bytes:", errors.Join(err, f.Close()))

	f, _ = c.OpenFile(ctx, "/archive", os.O_WRONLY, 0)
	defer f.Close()
	_, err = f.WriteAt([]byte("EVIL"), 0)
	fmt.Println("closed bytes are refused:", errors.Is(err, fs.ErrPermission))
	// Output:
	// its own bytes: <nil>
	// closed bytes are refused: true
}

func ExampleClient_FS() {
	c, done := connect()
	defer done()

	for _, name := range []string{"/a.log", "/b.txt", "/c.log"} {
		if err := c.WriteFile(ctx, name, nil, 0o644); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(fs.Glob(c.FS(ctx), "*.log"))
	// Output: [a.log c.log] <nil>
}
