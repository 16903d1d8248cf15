package client_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"dfs/client"
)

// onDisk returns a client of a cluster with the default settings, on the real disk.
func onDisk(b *testing.B) *client.Client {
	b.ReportAllocs()
	return startCluster(b, b.TempDir(), 1, 4, []string{"trash_retention=0"}).client(0)
}

func BenchmarkWrite(b *testing.B) {
	for _, size := range []int{4 * kiB, 128 * kiB} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			m, data := onDisk(b), randomBytes(1, size)
			b.SetBytes(256 * miB)
			for b.Loop() {
				f := must(m.Create(ctx, "/f"))
				for range 256 * miB / size {
					must(f.Write(data))
				}
				check(b, f.Close())
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	m := onDisk(b)
	check(b, m.WriteFile(ctx, "/f", randomBytes(1, 256*miB), 0o644))
	f := must(m.Open(ctx, "/f"))
	b.Run("in order", func(b *testing.B) {
		b.SetBytes(256 * miB)
		for b.Loop() {
			must(f.Seek(0, io.SeekStart))
			must(f.WriteTo(io.Discard))
		}
	})
	b.Run("at random", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			must(f.View(ctx, rand.Int64N(64*kiB)*4*kiB, 4*kiB)).Release()
		}
	})
}

func BenchmarkSmallFile(b *testing.B) {
	m, data := onDisk(b), randomBytes(1, 8*kiB)
	for i := 0; b.Loop(); i++ {
		check(b, m.WriteFile(ctx, fmt.Sprint("/f", i), data, 0o644))
	}
}

func BenchmarkAppendAndSync(b *testing.B) {
	f, data := must(onDisk(b).Create(ctx, "/f")), randomBytes(1, 200)
	for b.Loop() {
		must(f.Write(data))
		check(b, f.Sync())
	}
}
