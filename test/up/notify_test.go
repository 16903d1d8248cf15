package up_test

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"dfs/test/cluster"
)

func TestNodesTellSystemdWhenTheyAreReady(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1})
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(c.Dir, "notify")}
	systemd, err := net.ListenUnixgram(address.Net, address)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	for name, role := range map[string]string{"nn1": "namenode", "dn1": "datanode"} {
		c.Stop(name)
		command := c.Command("dfs", role, c.Folder(name))
		command.Env = append(command.Env, "NOTIFY_SOCKET="+address.Name)
		c.Background(name, command)
		message := make([]byte, 100)
		_ = systemd.SetReadDeadline(time.Now().Add(cluster.Patience))
		if n, err := systemd.Read(message); err != nil || string(message[:n]) != "READY=1" {
			t.Errorf("the %s said %q: %v", role, message[:n], err)
		}
	}
}
