package main

import (
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
)

func TestACertificateNearItsEndIsMarked(t *testing.T) {
	now := time.Now()
	for left, want := range map[time.Duration]string{-time.Second: "expired", time.Hour: "expires soon", 2 * health.ExpiryWarning: ""} {
		expires := now.Add(left).UnixNano()
		date, warning := describeExpiry(expires, now)
		if got, _, _ := strings.Cut(warning, ":"); got != want || date != localTime(expires) {
			t.Errorf("with %v left: %q, %q", left, date, warning)
		}
	}
}
