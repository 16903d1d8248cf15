package up

import (
	"context"
	"os"

	"dfs/internal/child"
	"dfs/internal/config"
	"dfs/internal/printable"
	"dfs/rpc"
)

func (c *cluster) gatewayArgs(clientFile string) []string {
	return []string{"gateway", "hdfs", "--cluster", clientFile, "--folder", c.folder.gatewayFolder(), "--spare-port"}
}

// startGateway does not wait, so that the gateway and the mount start together.
func (c *cluster) startGateway(clientFile string) (err error) {
	if dir := c.folder.gatewayFolder(); config.InUse(dir) {
		c.say("the hdfs gateway is running already (pid %d), and is kept", config.Pid(dir))
		return nil
	}
	c.gateway, err = child.Start(child.Options{
		Args: c.gatewayArgs(clientFile), Output: c.options.Log, StopPipe: c.mountPipe.read, KeepOpen: []*os.File{c.lock.Folder, c.nodePipe.write},
	})
	return err
}

// awaitGateway finds the gateway's URI. The cluster goes on without a gateway that cannot start.
func (c *cluster) awaitGateway(ctx context.Context, admin rpc.AdminClient, clientFile string) error {
	if c.gateway != nil {
		if err := c.gateway.Ready(ctx); err != nil {
			if ctx.Err() == nil {
				c.say("going on without the hdfs gateway, which cannot start: %v", err)
			}
			return ctx.Err()
		}
		c.watch(c.gateway, "the hdfs gateway", "dfs "+printable.Shell(c.gatewayArgs(clientFile)...))
	}
	status, err := c.await(ctx, admin, func(*rpc.ClusterStatus) string { return "" })
	c.hdfs = status.GetHdfs()[rpc.Machine()]
	return err
}

func (c *cluster) stopGateway() {
	if c.gateway != nil && !c.gateway.Stop(c.options.Kill) {
		c.say("the hdfs gateway was killed")
	}
	c.stopIfStartedByHand("the hdfs gateway", c.folder.gatewayFolder())
}
