package pages_test

import (
	"fmt"
	"testing"

	"dfs/client"
	"dfs/internal/health"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/test/cluster"
)

// simulateDatanodes attaches datanodes that hold nothing, report their disks once, and fall silent.
func simulateDatanodes(t *testing.T, c *cluster.Cluster, first, count int) {
	t.Helper()
	c.Run("dfs", "admin", "config", "dead_after=2h", "heartbeat_interval=1m")
	config, err := client.LoadConfig(c.ClientFile())
	if err != nil {
		t.Fatal(err)
	}
	for number := first; number < first+count; number++ {
		conn, err := transport.ConnectNamenode(nil, config.Namenodes[0])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		stream, err := rpc.NewDatanodesClient(conn).Attach(t.Context())
		if err == nil {
			err = stream.Send(firstReport(number))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	c.WaitForStatus("the simulated datanodes", func(s health.Status) bool { return len(s.Datanodes) == first-1+count })
}

func firstReport(number int) *rpc.Report {
	const capacity, perRack = 8 << 40, 25
	name, rack := fmt.Sprint("dn", number), fmt.Sprint("/rack", 1+(number-1)/perRack)
	report := &rpc.Report{Number: 1, Complete: true, Registration: &rpc.Registration{
		Protocol: rpc.Protocol, Identity: uint64(number), Version: "simulated",
		Node: &rpc.Datanode{Name: name, Place: &rpc.Place{Rack: rack, Host: name + ".example"}, Endpoint: &rpc.Endpoint{Socket: name}},
	}}
	for i := range 4 {
		used := uint64(capacity / 100 * (35 + (number*number*7+i)%45))
		disk := &rpc.Disk{
			Path: fmt.Sprint("/srv/disk", i+1), CapacityBytes: capacity, UsedBytes: used, FreeBytes: capacity - used,
			Replicas: used >> 27, Scrubbed: 0.4,
		}
		if number == 77 && i == 2 {
			disk = &rpc.Disk{Path: disk.Path, Failure: "input/output error"}
		}
		if number == 78 && i == 3 {
			disk.Pace = rpc.Disk_HUNG
		}
		if number == 77 && i == 1 {
			disk.Removal = rpc.Disk_DRAINING
		}
		report.Disks = append(report.Disks, disk)
	}
	return report
}
