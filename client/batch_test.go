package client_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func TestSmallWritesOfManyFilesOutliveADatanode(t *testing.T) {
	// Each fault strikes at a sync, so the datanode has a batch that it has not answered.
	faults := map[string]func(t *testing.T) error{
		"whose disk fails": func(*testing.T) error { return syscall.EIO },
		"whose disk hangs": func(t *testing.T) error {
			<-t.Context().Done()
			return nil
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c, m := setUp(t, 3)
			const files, rounds = 100, 3
			sizeOf := func(file int) int { return []int{100, 5000, rpc.MaxSmallWrite}[file%3] }
			var syncs atomic.Int32
			c.nodes["dn2"].disk.Inject(func(op faultdisk.Op) error {
				if op.Kind == faultdisk.Sync && syncs.Add(1) > 5 {
					return fault(t)
				}
				return nil
			})
			var opened sync.WaitGroup
			var writing errgroup.Group
			opened.Add(files)
			for i := range files {
				writing.Go(func() error {
					f, data := must(m.Create(ctx, fmt.Sprint("/", i))), randomBytes(uint64(i), rounds*sizeOf(i))
					opened.Done()
					opened.Wait()
					for round := range rounds {
						must(f.Write(data[round*sizeOf(i):][:sizeOf(i)]))
						if err := f.Sync(); err != nil {
							return err
						}
					}
					return f.Close()
				})
			}
			check(t, writing.Wait())
			if !c.warned.Load() {
				t.Fatal("no write met the fault")
			}
			c.restart("dn1")
			c.restart("dn3")
			for i := range files {
				c.expect(fmt.Sprint("/", i), randomBytes(uint64(i), rounds*sizeOf(i)))
			}
		})
	}
}
