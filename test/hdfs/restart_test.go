package hdfs

import (
	"syscall"
	"testing"

	"dfs/gateway/hdfs/wire"
	"dfs/internal/require"
	"dfs/test/activation"
	"dfs/test/cluster"
)

func TestWritersOutliveTheGateway(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1})
	c.Shell("mkdir folder; mkdir -m 777 $M/d")
	other := connect(t, addressOf(c.Status().HDFS), root, "root")
	service := activation.Start(t, c, "gateway", "hdfs", "--folder", "folder")
	p := connect(t, service.Address, root, "nobody")
	out, unstarted := p.create("/d/f").addBlock().flush(0, "one "), p.create("/d/unstarted")
	c.Shell("chmod 444 $M/d/f") // its owner goes on writing

	// A planned restart keeps the connection for calls, and whom it acts for.
	c.Shell("truncate -s 1G $M/d/large")
	_, _, err := p.transfer(wire.OpRead, &wire.ReadBlock{Header: headerOf(p.locate("/d/large")[0]), Offset: new(uint64(0)), Length: new(uint64(1 << 30))})
	require.OK(t, err) // this reader takes no more, and the gateway must stop all the same
	service.Restart(syscall.SIGTERM)
	equal(t, "the last word", out.ack(), wire.Status_RESTARTING)
	require.OK(t, out.resume())
	out.flush(0, "one two ")
	require.OK(t, unstarted.addBlock().flush(0, "started").complete())
	p.write("/d/new", "text")
	equal(t, "the owner", p.status("/d/new").GetOwner(), "nobody")

	// After a crash the file has bytes whose ack was lost.
	out.flush(0, "one two three ").block.Block.Length = new(uint64(len("one two ")))
	fenced, overtaken := p.create("/d/fenced").addBlock().flush(0, "old"), p.create("/d/overtaken").addBlock().flush(0, "old ")
	service.Restart(syscall.SIGKILL)
	p.socket = connect(t, service.Address, root, "nobody").socket
	require.OK(t, out.resume())
	require.OK(t, out.flush(0, "one two three four").complete())
	equal(t, "the file", other.read("/d/f"), "one two three four")

	other.do("recoverLease", at("/d/fenced"))
	fails(t, fenced.resume(), "LeaseExpiredException")
	require.OK(t, other.append("/d/overtaken").addBlock().flush(0, "theirs").complete())
	require.OK(t, overtaken.resume())
	equal(t, "after another's append", overtaken.tryFlush(0, "old mine, and more"), wire.Status_FAILED)
	equal(t, "the file", other.read("/d/overtaken"), "old theirs")
}
