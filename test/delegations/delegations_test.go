// Package delegations tests, through real mounts, what delegations save and what they must never cost.
// Their rules are tested one by one in client/internal/dircache.
package delegations

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// mount is a mount that serves its metrics.
type mount struct {
	*cluster.Mount
	t       testing.TB
	address string
}

func newMount(t testing.TB, c *cluster.Cluster, flags ...string) mount {
	address := cluster.FreeAddress(t)
	return mount{c.NewMount(append(flags, "--metrics", address)...), t, address}
}

func (m mount) metric(name string) int { return scrape(m.t, "http://"+m.address, name) }

// scrape returns the sum of the samples whose lines begin with a prefix.
func scrape(t testing.TB, site, prefix string) (sum int) {
	t.Helper()
	response, err := http.Get(site + "/metrics")
	require.OK(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.OK(t, err)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			require.OK(t, err)
			sum += int(value)
		}
	}
	return sum
}
