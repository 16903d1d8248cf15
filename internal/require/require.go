// Package require fails a test at once if a call returned the wrong error.
package require

import "dfs/rpc"

// T is a test, a benchmark or a property.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// OK requires that there is no error.
func OK(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Code requires an error of a kind.
func Code(t T, err error, want rpc.Code) {
	t.Helper()
	if rpc.CodeOf(err) != want {
		t.Fatalf("got %v (%v), want %v", rpc.CodeOf(err), err, want)
	}
}
