package rpc

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Traits say how the namenode and the client treat a kind of request. A request without
// any is a query whose permissions the namenode checks in full.
type Traits uint16

const (
	// Change is logged, and applies once however often it is sent. In safe mode it is
	// refused, unless one of the next three traits says otherwise.
	Change Traits = 1 << iota
	// InAnySafeMode is for what readers need.
	InAnySafeMode
	// FinishesAWrite is allowed in safe mode, because a program has been told that its write
	// succeeded. The exception is a restore that has not been accepted.
	FinishesAWrite
	// FreesSpace is allowed while the namenode's disk is nearly full.
	FreesSpace

	// KernelChecks says that a mount sends it for a system call whose permissions the kernel has
	// checked. The namenode then skips its own checks, if it trusts that mount. For a change,
	// this trait is part of what the edit log means, so it is never added or removed.
	KernelChecks
	// Tidies is served even if the bearer token that it comes with is no longer valid, so that
	// a web server can always look after its own session.
	Tidies

	// EndsWithSession has no meaning under another session. The client sends any other change
	// again under a new session, if the old one had expired before the change was made.
	EndsWithSession
	// ChangesHoldings changes the locks, leases or unnamed files that a session has.
	ChangesHoldings
	// UsesCommittedBytes works on the stored contents of its subject. The client first
	// commits what it has written to that file. The row's Description must name the Subject.
	UsesCommittedBytes
)

// Operation is what is known about one kind of request. operations.go has the table.
type Operation struct {
	// Name is that of its field in Request, such as "set_attr".
	Name   string
	traits Traits

	message  reflect.Type
	describe func(proto.Message) Description // may be nil
}

// Description says what a request asks for, in the words of the audit log.
type Description struct {
	// Op is empty for a request that is not audited.
	Op          string
	Subject, To *Ref
	Detail      string
}

func query[M proto.Message](traits Traits) *Operation { return described[M](traits, nil) }

func change[M proto.Message](traits Traits, describe func(M) Description) *Operation {
	return described(traits|Change, describe)
}

func described[M proto.Message](traits Traits, describe func(M) Description) *Operation {
	operation := &Operation{traits: traits, message: reflect.TypeFor[M]()}
	if describe != nil {
		operation.describe = func(message proto.Message) Description { return describe(message.(M)) }
	}
	return operation
}

// Operations lists every kind of request.
func Operations() []*Operation { return slices.Clone(operations) }

// OperationFor returns the row of a request's message, such as *Stat, or nil.
func OperationFor[M proto.Message]() *Operation { return operationOf(reflect.TypeFor[M]()) }

func operationOf(message reflect.Type) *Operation {
	for _, operation := range operations {
		if operation.message == message {
			return operation
		}
	}
	return nil
}

// operationsByField finds a row by the type of Request.Op.
var operationsByField = map[reflect.Type]*Operation{}

func init() {
	request := new(Request)
	fields := request.ProtoReflect().Descriptor().Oneofs().ByName("op").Fields()
	for i := range fields.Len() {
		request.ProtoReflect().Mutable(fields.Get(i))
		operation := operationOf(reflect.TypeOf(request.Message()))
		if operation == nil {
			panic("rpc/operations.go has no row for " + fields.Get(i).FullName())
		}
		operation.Name = string(fields.Get(i).Name())
		operationsByField[reflect.TypeOf(request.Op)] = operation
	}
}

// Operation returns nil for a request that this program does not know.
func (r *Request) Operation() *Operation { return operationsByField[reflect.TypeOf(r.GetOp())] }

// Message returns what Op holds, such as a *Stat, or nil.
func (r *Request) Message() proto.Message {
	if r.GetOp() == nil {
		return nil
	}
	return reflect.ValueOf(r.Op).Elem().Field(0).Interface().(proto.Message)
}

// Has says whether an operation has a trait. A nil one has none.
func (o *Operation) Has(trait Traits) bool { return o != nil && o.traits&trait != 0 }

// Is says whether a request's operation has a trait.
func (r *Request) Is(trait Traits) bool { return r.Operation().Has(trait) }

// IsChange tells a request that is logged from a query.
func (r *Request) IsChange() bool { return r.Is(Change) }

// Describe returns what a request asks for, as far as the table says.
func (r *Request) Describe() Description {
	if operation := r.Operation(); operation != nil && operation.describe != nil {
		return operation.describe(r.Message())
	}
	return Description{}
}
