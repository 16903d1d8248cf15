package fuseops

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const maxCacheEntries = 4096

// expiringCache is a bounded map whose entries expire after a fixed time. It is safe for concurrent use.
type expiringCache[K comparable, V any] struct {
	lifetime time.Duration
	entries  *lru.Cache[K, expiringValue[V]]
}

type expiringValue[V any] struct {
	value   V
	expires time.Time
}

func newExpiringCache[K comparable, V any](lifetime time.Duration) *expiringCache[K, V] {
	entries, _ := lru.New[K, expiringValue[V]](maxCacheEntries) // fails only for a size below 1
	return &expiringCache[K, V]{lifetime: lifetime, entries: entries}
}

func (r *expiringCache[K, V]) put(key K, value V) {
	r.entries.Add(key, expiringValue[V]{value, time.Now().Add(r.lifetime)})
}

// get returns a value and the time until it expires. That time is 0 if there is no value.
func (r *expiringCache[K, V]) get(key K) (value V, left time.Duration) {
	if entry, ok := r.entries.Get(key); ok {
		if left := time.Until(entry.expires); left > 0 {
			return entry.value, left
		}
	}
	return value, 0
}

func (r *expiringCache[K, V]) remove(key K) { r.entries.Remove(key) }
