package fuseops

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const recentEntries = 4096

// recent is a bounded map that forgets its entries after a while.
type recent[K comparable, V any] struct {
	lifetime time.Duration
	entries  *lru.Cache[K, dated[V]]
}

type dated[V any] struct {
	value   V
	expires time.Time
}

func newRecent[K comparable, V any](lifetime time.Duration) *recent[K, V] {
	entries, _ := lru.New[K, dated[V]](recentEntries) // fails only for a size below 1
	return &recent[K, V]{lifetime: lifetime, entries: entries}
}

func (r *recent[K, V]) put(key K, value V) {
	r.entries.Add(key, dated[V]{value, time.Now().Add(r.lifetime)})
}

// get returns a value and the time that it has left, which is 0 if there is none.
func (r *recent[K, V]) get(key K) (value V, left time.Duration) {
	if entry, ok := r.entries.Get(key); ok {
		if left := time.Until(entry.expires); left > 0 {
			return entry.value, left
		}
	}
	return value, 0
}

func (r *recent[K, V]) remove(key K) { r.entries.Remove(key) }
