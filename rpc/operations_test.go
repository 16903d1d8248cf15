package rpc

import (
	"slices"
	"strings"
	"testing"
)

func TestEmptyRequestsAreDescribed(t *testing.T) {
	for _, operation := range Operations() {
		request := new(Request)
		field := request.ProtoReflect().Descriptor().Fields().ByTextName(operation.Name)
		request.ProtoReflect().Mutable(field)
		if request.Operation() != operation || request.Describe().Op != "" && !request.IsChange() {
			t.Errorf("%s has the row %+v", operation.Name, request.Operation())
		}
	}
	if unknown := new(Request); unknown.IsChange() || unknown.Is(KernelChecks) || unknown.Describe() != (Description{}) {
		t.Error("an unknown request has traits")
	}
}

// A change to this list lets a mount's users past the namenode's checks, or changes what old logs mean.
func TestWhichChangesSkipThePermissionChecks(t *testing.T) {
	var skipping []string
	for _, operation := range Operations() {
		if operation.Has(Change) && operation.Has(KernelChecks) {
			skipping = append(skipping, operation.Name)
		}
	}
	slices.Sort(skipping)
	const want = "clear commit create hold keep_contents lease link remove rename set_acl set_attr set_lock set_xattr"
	if got := strings.Join(skipping, " "); got != want {
		t.Errorf("got %s", got)
	}
}
