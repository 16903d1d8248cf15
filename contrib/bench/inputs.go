package main

import (
	"errors"
	"math/rand/v2"
	"os"
)

// inputs is what the workloads write. Each part is made when it is first needed.
type inputs struct {
	scale           float64
	random, scratch []byte
	folders         map[string]string // on the local disk, by name
}

func newInputs(scale float64) *inputs { return &inputs{scale: scale, folders: map[string]string{}} }

// local returns the local folder of that name. The first call fills it. The folder outlasts
// a change of scale, so a name must hold the size of whatever scales.
func (in *inputs) local(name string, fill func(dir string) error) (string, error) {
	if dir, ok := in.folders[name]; ok {
		return dir, nil
	}
	dir, err := os.MkdirTemp("", "bench-"+name+"-")
	if err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	in.folders[name] = dir
	return dir, nil
}

func (in *inputs) remove() (err error) {
	for _, dir := range in.folders {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

func (in *inputs) scaled(n int) int { return max(int(float64(n)*in.scale), 1) }

// data returns the start of a fixed stream of incompressible bytes.
func (in *inputs) data(size int) []byte {
	if len(in.random) < size {
		in.random = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(in.random) // It cannot fail.
	}
	return in.random[:size]
}

// buffer returns zeros to read into, whose pages have been touched.
func (in *inputs) buffer(size int) []byte {
	if len(in.scratch) < size {
		in.scratch = make([]byte, size)
	}
	clear(in.scratch[:size])
	return in.scratch[:size]
}
