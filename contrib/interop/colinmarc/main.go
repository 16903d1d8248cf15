// Command colinmarc checks github.com/colinmarc/hdfs against what the mount shows.
// It is a module of its own, so that dfs does not depend on that client.
//
// Usage: colinmarc HOST:PORT MOUNT
package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/colinmarc/hdfs/v2"
)

func main() {
	client, data := must(hdfs.New(os.Args[1])), make([]byte, 3_000_001)
	must(rand.Read(data))
	check(client.MkdirAll("/go/sub", 0o755))
	out := must(client.CreateFile("/go/sub/f", 3, 1<<20, 0o644))
	must(out.Write(data[:1000]))
	check(out.Flush())
	must(out.Write(data[1000:2_500_000]))
	check(out.Close())
	out = must(client.Append("/go/sub/f"))
	must(out.Write(data[2_500_000:]))
	check(out.Close())
	require(bytes.Equal(must(os.ReadFile(os.Args[2]+"/go/sub/f")), data), "the file on the mount")

	check(client.Rename("/go/sub/f", "/go/g"))
	require(bytes.Equal(must(client.ReadFile("/go/g")), data), "the file")
	in, part := must(client.Open("/go/g")), make([]byte, 100_000)
	must(in.ReadAt(part, 1_000_001))
	require(bytes.Equal(part, data[1_000_001:][:len(part)]), "a range")
	require(len(must(in.Checksum())) == 16, "the checksum")
	require(len(must(client.ReadDir("/go"))) == 2, "the listing")
	require(must(client.StatFs()).Capacity > 0, "the capacity")
	check(client.RemoveAll("/go"))
	_, err := client.Stat("/go")
	require(os.IsNotExist(err), "the error for a missing file")
	fmt.Println("ok")
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func require(right bool, what string) {
	if !right {
		log.Panic(what, " is wrong")
	}
}
