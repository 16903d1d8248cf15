package scale

import (
	"fmt"
	"time"

	"dfs/rpc"
)

const (
	trees          = 10
	filesInDay     = 100
	daysInTable    = 100
	replicas       = 3
	rackSize       = 20
	generatedEpoch = 0x5ca1ab1e
)

// shape says all that a generated cluster holds, as functions of a file's number.
//
// Its files lie in ten equal trees, a hundred to a directory, at paths such as
// /warehouse/team-03/table-0317/date=2026-02-11/part-00042-9f3a61c2.parquet. Each has
// one block of 1 KiB to 64 MiB, with three replicas on two racks. The first datanode
// is a dense one, with a replica of every tenth block.
type shape struct{ files, datanodes int }

func (s shape) treeFiles() int { return s.files / trees }

func treePath(tree int) string { return fmt.Sprintf("/warehouse/team-%02d", tree) }

func (s shape) directory(file int) string {
	day := file / filesInDay
	date := time.Date(2026, time.January, 1+day%daysInTable, 0, 0, 0, 0, time.UTC)
	return fmt.Sprintf("%s/table-%04d/date=%s", treePath(file/s.treeFiles()), day/daysInTable, date.Format(time.DateOnly))
}

func fileName(file int) string {
	return fmt.Sprintf("part-%05d-%08x.parquet", file%filesInDay, uint32(scramble(file)))
}

func (s shape) path(file int) string { return s.directory(file) + "/" + fileName(file) }

func blockOf(file int) uint64 { return generatedEpoch<<32 + uint64(file) + 1 }

// sizeOf is as likely to fall between any two neighbouring powers of two.
func sizeOf(file int) uint64 {
	random := scramble(file)
	least := uint64(1024) << (random >> 60)
	return least + random>>32%least
}

func (s shape) holders(file int) [replicas]int {
	random, racks := int(scramble(^file)>>1), s.datanodes/rackSize
	pick := func(choices int) int {
		choice := random % choices
		random /= choices
		return choice
	}
	first := pick(s.datanodes)
	if file%10 == 0 {
		first = 0
	}
	rack, slot := (first/rackSize+1+pick(racks-1))%racks, pick(rackSize)
	return [replicas]int{first, rack*rackSize + slot, rack*rackSize + (slot+1+pick(rackSize-1))%rackSize}
}

func describeDatanode(index int) *rpc.DatanodeRecord {
	name := fmt.Sprint("dn", index+1)
	return &rpc.DatanodeRecord{Identity: uint64(index + 1), Node: &rpc.Datanode{
		Name:     name,
		Place:    &rpc.Place{Rack: fmt.Sprint("/rack", 1+index/rackSize), Host: name + ".invalid", Machine: name},
		Endpoint: &rpc.Endpoint{Address: name + ".invalid:9866"},
	}}
}

// scramble is the finalizer of SplitMix64.
func scramble(number int) uint64 {
	x := uint64(number) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
