// Package parallel runs tasks side by side, and collects their first error.
package parallel

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Group is an errgroup.Group whose Wait does not return if a task panics. The Wait of
// errgroup then returns nil, and its caller may report success before the process has died.
type Group struct {
	tasks      *errgroup.Group
	unfinished sync.WaitGroup
}

// New returns a group that runs any number of tasks at a time.
func New() *Group { return &Group{tasks: new(errgroup.Group)} }

// Limited returns a group whose Go waits while limit tasks are running.
func Limited(limit int) *Group {
	group := New()
	group.tasks.SetLimit(limit)
	return group
}

// WithContext returns a group, and a context that ends at its first error or when Wait returns.
func WithContext(ctx context.Context) (*Group, context.Context) {
	tasks, ctx := errgroup.WithContext(ctx)
	return &Group{tasks: tasks}, ctx
}

// Go starts a task.
func (g *Group) Go(task func() error) {
	g.unfinished.Add(1)
	g.tasks.Go(func() error {
		err := task()
		g.unfinished.Done()
		return err
	})
}

// Wait returns the first error, once every task has returned.
func (g *Group) Wait() error {
	g.unfinished.Wait()
	return g.tasks.Wait()
}
