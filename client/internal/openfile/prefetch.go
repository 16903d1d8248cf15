package openfile

import "dfs/client/internal/prefetch"

func (t *Table) startPrefetch(neighbours prefetch.Neighbours) {
	if neighbours != nil {
		t.prefetch = new(prefetch.Cache)
	}
}

// PrefetchStats counts the small files that were fetched before they were read.
func (t *Table) PrefetchStats() prefetch.Stats { return t.prefetch.Stats() }
