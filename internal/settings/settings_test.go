package settings

import (
	"strings"
	"testing"
	"time"
)

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for assignment, want := range map[string]int64{
		"block_size=128MiB":      128 << 20,
		"block_size=128m":        128 << 20,
		"block_size = 128 MB\n":  128 << 20,
		"block_size=134217728":   128 << 20,
		"block_size=1.5g":        1536 << 20,
		"dead_after=90s":         int64(90 * time.Second),
		"dead_after=7d":          int64(7 * day),
		"dead_after=7 days":      int64(7 * day),
		"repair_bandwidth=5MB/s": 5 << 20,
		"trash_retention=0":      0,
		"replication=010":        10,
	} {
		values, err := Parse([]string{assignment})
		name, _, _ := strings.Cut(assignment, "=")
		if got, ok := values[strings.TrimSpace(name)]; err != nil || !ok || got != want {
			t.Errorf("%q gave %v, %v; want %d", assignment, values, err, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for assignment, want := range map[string]string{
		"replicaton=2":         `unknown setting "replicaton"`,
		"replication":          "KEY=VALUE",
		"replication=0":        "replication: 0 is not between 1 and 512",
		"replication=three":    `replication: "three" is not a whole number`,
		"replication=33":       "more than max_replication",
		"block_size=4k":        "block_size: 4KiB is not between 1MiB and 2GiB",
		"block_size=1e30":      "block_size",
		"repair_bandwidth=0.5": "not a size",
		"dead_after=10":        `dead_after: "10" is not a duration`,
	} {
		values, err := Parse([]string{assignment})
		if err == nil {
			err = values.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", assignment, err, want)
		}
	}
}

func TestDefaultsReadBack(t *testing.T) {
	for _, setting := range All() {
		if got, err := setting.Parse(setting.Format(nil)); err != nil || got != setting.byDefault {
			t.Errorf("%s: got %d, %v", setting.Name, got, err)
		}
	}
}
