package fuseops

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"dfs/internal/monitor"
)

// opNames names the opcodes of <linux/fuse.h> that may call the cluster. The rest count as "other".
var opNames = [...]string{
	1: "lookup", 3: "getattr", 4: "setattr", 5: "readlink", 6: "symlink", 8: "mknod", 9: "mkdir", 10: "unlink",
	11: "rmdir", 12: "rename", 13: "link", 14: "open", 15: "read", 16: "write", 17: "statfs", 18: "release",
	20: "fsync", 21: "setxattr", 22: "getxattr", 23: "listxattr", 24: "removexattr", 25: "flush", 27: "opendir",
	28: "readdir", 31: "getlk", 32: "setlk", 33: "setlkw", 35: "create", 39: "ioctl", 43: "fallocate", 44: "readdir",
	45: "rename", 46: "lseek", 51: "create", 52: "getattr",
}

// metrics counts the kernel's requests.
type metrics struct {
	durations *prometheus.HistogramVec
	byOpcode  [len(opNames)]prometheus.Observer
	ioErrors  prometheus.Counter
	refusals  prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{
		durations: monitor.Latencies("dfs_mount_request_duration_seconds", "Time to answer a request of the kernel."),
		ioErrors:  prometheus.NewCounter(prometheus.CounterOpts{Name: "dfs_mount_io_errors_total", Help: "Requests that failed with EIO."}),
		refusals: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "dfs_mount_refused_writes_total", Help: "Writes, syncs and closes that failed, as by the write-once rule or a quota.",
		}),
	}
	for opcode, name := range opNames {
		m.byOpcode[opcode] = m.durations.WithLabelValues(cmp.Or(name, "other"))
	}
	return m
}

func (m *metrics) timing(opcode uint32) prometheus.Observer {
	if opcode >= uint32(len(m.byOpcode)) {
		opcode = 0
	}
	return m.byOpcode[opcode]
}

// Report has a monitor serve the file system's metrics.
func (fs *FS) Report(to *monitor.Monitor) {
	to.Watch(fs.client.Connected, fs.metrics.durations, fs.metrics.ioErrors, fs.metrics.refusals, monitor.Collector(func(out monitor.Samples) {
		read, written := fs.client.Transferred()
		out.Counter("dfs_mount_read_bytes_total", "Bytes read from datanodes.", read)
		out.Counter("dfs_mount_written_bytes_total", "Bytes sent to datanodes, without replicas.", written)
		cache := fs.client.CacheStats()
		namenode, datanodes := fs.client.RoundTrips()
		out.Counter("dfs_mount_namenode_round_trips_total", "Requests to the namenode whose answer was waited for.", namenode)
		out.Counter("dfs_mount_datanode_round_trips_total", "Reads and writes sent to datanodes, without replicas.", datanodes)
		out.Counter("dfs_mount_delegation_hits_total", "Lookups, listings and opens that were answered from memory.", cache.Hits)
		out.Counter("dfs_mount_delegation_misses_total", "Lookups, listings and opens that no delegation covered.", cache.Misses)
		out.Counter("dfs_mount_recalls_total", "Delegations that the namenode took back.", cache.Recalls)
		out.Gauge("dfs_mount_delegations", "Directories that the mount can answer for from memory.", float64(cache.Directories))
		out.Gauge("dfs_mount_delegation_bytes", "Roughly the memory that those take.", float64(cache.Bytes))
		out.Counter("dfs_mount_prefetch_hits_total", "Reads of small files that had been fetched ahead.", cache.Prefetch.Hits)
		out.Counter("dfs_mount_prefetch_misses_total", "Reads of small files that had to ask a datanode.", cache.Prefetch.Misses)
		out.Counter("dfs_mount_prefetch_unused_bytes_total", "Bytes that were fetched ahead, and dropped unread.", cache.Prefetch.Unused)
		out.Gauge("dfs_mount_open_files", "Open file descriptions.", float64(len(fs.files.all())))
	}))
}
