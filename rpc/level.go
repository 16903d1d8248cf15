package rpc

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Level is a feature level: it says which edits a cluster's log may hold.
//
// Every namenode applies every edit, and again at each replay. So what an edit
// does never changes. New behaviour is a new request or field, marked in its .proto
// file with a level that is not yet released, as in [(since) = 2]. The cluster's level
// is logged too. It rises once every node supports the next one, and never falls.
type Level uint32

const (
	// FirstLevel is that of a log that has no RaiseLevel edit.
	FirstLevel Level = 1
	// LatestLevel is the highest that this program supports. Once a release has it,
	// nothing may be added to it: raise it instead.
	LatestLevel Level = 2
)

// LevelOf reads a level from a message. A program that sends none has the first.
func LevelOf(field uint32) Level { return max(Level(field), FirstLevel) }

// Since returns the level from which a field may be logged.
func Since(field protoreflect.FieldDescriptor) Level {
	return LevelOf(proto.GetExtension(field.Options(), E_Since).(uint32))
}

// Check refuses a message that may not be logged at this level, because it has a
// field of a later one, or anything that this program does not know.
func (l Level) Check(message proto.Message) *Error { return l.check(message.ProtoReflect()) }

func (l Level) check(message protoreflect.Message) *Error {
	if len(message.GetUnknown()) > 0 {
		return errUnknown(message.Descriptor())
	}
	for _, field := range fieldsToCheck(message.Descriptor()) {
		if set := field.setIn(message); set != nil {
			if refusal := l.checkField(set, field.since[set.Number()], message.Get(set)); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

func (l Level) checkField(field protoreflect.FieldDescriptor, since Level, value protoreflect.Value) (refusal *Error) {
	if since > l {
		return Errorf(Code_UNSUPPORTED, "%s needs feature level %d, and the cluster is at level %d: dfs status says what to upgrade",
			field.FullName(), since, l)
	}
	switch {
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool {
			refusal = l.checkValue(field.MapValue(), element)
			return refusal == nil
		})
	case field.IsList():
		for i, list := 0, value.List(); i < list.Len() && refusal == nil; i++ {
			refusal = l.checkValue(field, list.Get(i))
		}
	default:
		refusal = l.checkValue(field, value)
	}
	return refusal
}

func (l Level) checkValue(field protoreflect.FieldDescriptor, value protoreflect.Value) *Error {
	switch {
	case field.Message() != nil:
		return l.check(value.Message())
	case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) == nil:
		return errUnknown(field.Enum())
	}
	return nil
}

func errUnknown(in protoreflect.Descriptor) *Error {
	return Errorf(Code_UNSUPPORTED, "the client uses a feature, in %s, that is newer than the namenodes: upgrade them", in.FullName())
}

// checkedField is a field, or all the fields of a oneof, that Check must look at.
type checkedField struct {
	field protoreflect.FieldDescriptor
	oneof protoreflect.OneofDescriptor
	since map[protoreflect.FieldNumber]Level
}

// setIn returns the field if the message has it, and else nil.
func (c checkedField) setIn(message protoreflect.Message) protoreflect.FieldDescriptor {
	if c.oneof != nil {
		return message.WhichOneof(c.oneof)
	}
	if message.Has(c.field) {
		return c.field
	}
	return nil
}

var checkedFields sync.Map // from a message's descriptor to its []checkedField

// fieldsToCheck leaves out the plain values of the first level, which are most
// fields. Check runs on every change, so the answer is kept.
func fieldsToCheck(message protoreflect.MessageDescriptor) []checkedField {
	if known, ok := checkedFields.Load(message); ok {
		return known.([]checkedField)
	}
	var checked []checkedField
	since := map[protoreflect.FieldNumber]Level{}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		since[field.Number()] = Since(field)
		if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			if field == oneof.Fields().Get(0) {
				checked = append(checked, checkedField{oneof: oneof, since: since})
			}
		} else if Since(field) > FirstLevel || field.Message() != nil || field.Enum() != nil {
			checked = append(checked, checkedField{field: field, since: since})
		}
	}
	checkedFields.Store(message, checked)
	return checked
}
