package up

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dfs/internal/child"
	"dfs/internal/config"
	"dfs/internal/disk"
	"dfs/internal/retry"
	"dfs/rpc"
)

// sharedClientFile is how the nodes of a data folder name its client file.
const sharedClientFile = "../" + config.ClusterName

var prefixes = map[rpc.Role]string{rpc.RoleNamenode: "nn", rpc.RoleDatanode: "dn"}

// folder is what a data folder holds, and what has to be added to it.
type folder struct {
	dir                  string // a config.RealPath
	client               *config.Cluster
	namenodes, datanodes []*config.Node
	missing              []*config.Node // the namenodes and datanodes that have no folder yet
}

// readFolder reads a data folder, which need not exist. It changes nothing.
func readFolder(dir string) (f *folder, err error) {
	f = &folder{dir: dir, client: &config.Cluster{}}
	if f.namenodes, err = readNodes(dir, rpc.RoleNamenode); err != nil {
		return nil, err
	}
	if f.datanodes, err = readNodes(dir, rpc.RoleDatanode); err != nil {
		return nil, err
	}
	client, err := config.LoadCluster(f.clientFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case err != nil:
		return nil, err
	case len(f.namenodes) == 0:
		return nil, fmt.Errorf("%s has a %s but no namenode: put its nn1 folder back, or name another folder with --data", dir, config.ClusterName)
	}
	f.client = client
	return f, nil
}

// nodeFolders returns the paths in a data folder that are named for nodes of a role.
func nodeFolders(dir string, role rpc.Role) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: name another data folder with --data", err)
	}
	for _, entry := range entries {
		if number(role, entry.Name()) != 0 {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// readNodes returns the nodes of a role, in the order of their numbers.
func readNodes(dir string, role rpc.Role) ([]*config.Node, error) {
	paths, err := nodeFolders(dir, role)
	if err != nil {
		return nil, err
	}
	var nodes []*config.Node
	for _, path := range paths {
		node, err := config.LoadNode(path, role)
		if errors.Is(err, fs.ErrNotExist) {
			if halfCreated(path) {
				continue
			}
			return nil, fmt.Errorf("%s has no %s: put it back, or move the folder away", path, config.NodeName)
		}
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b *config.Node) int { return cmp.Compare(number(role, a.Name), number(role, b.Name)) })
	return nodes, nil
}

// halfCreated says whether a node's folder holds only what a crash during its creation leaves.
func halfCreated(dir string) bool {
	names, err := disk.OS.List(dir)
	return err == nil && (len(names) == 0 || slices.Equal(names, []string{config.NodeName + disk.TemporarySuffix}))
}

// number returns the 3 of "dn3", and 0 for a name of another form.
func number(role rpc.Role, name string) int {
	digits, ok := strings.CutPrefix(name, prefixes[role])
	n, err := strconv.ParseUint(digits, 10, 16)
	if !ok || err != nil {
		return 0
	}
	return int(n)
}

func (f *folder) clientFile() string { return filepath.Join(f.dir, config.ClusterName) }

// mountFolder holds the mount's pid file.
func (f *folder) mountFolder() string { return filepath.Join(f.dir, "mount") }

// gatewayFolder holds that of the hdfs gateway.
func (f *folder) gatewayFolder() string { return filepath.Join(f.dir, "gateway") }

func (f *folder) nodes() []*config.Node { return slices.Concat(f.namenodes, f.datanodes) }

// isNew says that the cluster has yet to be created, or its creation was cut short.
func (f *folder) isNew() bool { return f.client.ID == "" }

// plan adds the nodes that the options ask for. It never drops or moves one.
func (f *folder) plan(options Options) error {
	namenodes := cmp.Or(options.Namenodes, len(f.namenodes), 1)
	if namenodes < len(f.namenodes) {
		return fmt.Errorf("%s has %d namenodes: leave --namenodes out, or name another folder with --data", f.dir, len(f.namenodes))
	}
	datanodes := cmp.Or(options.Datanodes, len(f.datanodes), DefaultDatanodes)
	if datanodes < len(f.datanodes) {
		return fmt.Errorf("%s has %d datanodes, which may all hold data: leave --datanodes out, or decommission some and remove their folders", f.dir, len(f.datanodes))
	}
	for len(f.namenodes) < namenodes {
		f.namenodes = append(f.namenodes, f.newNode(rpc.RoleNamenode, f.namenodes))
	}

	racks := options.Racks
	if racks == 0 && len(f.datanodes) <= 1 {
		racks = DefaultRacks
	}
	nodesByRack := f.racks()
	for i := range racks {
		nodesByRack[fmt.Sprintf("/rack%d", i+1)] += 0
	}
	for len(f.datanodes) < datanodes {
		node := f.newNode(rpc.RoleDatanode, f.datanodes)
		node.Rack, node.Disks = emptiest(nodesByRack), []string{"data"}
		nodesByRack[node.Rack]++
		f.datanodes = append(f.datanodes, node)
	}
	if have := len(f.racks()); options.Racks != 0 && have != min(options.Racks, datanodes) {
		return fmt.Errorf("the datanodes in %s are on %d racks: leave --racks out, or change the rack in each %s", f.dir, have, config.NodeName)
	}
	return nil
}

// racks counts the datanodes of each rack.
func (f *folder) racks() map[string]int {
	racks := map[string]int{}
	for _, node := range f.datanodes {
		racks[node.Place().Rack]++
	}
	return racks
}

// emptiest returns the rack with the fewest datanodes. Among equals it returns the first by number.
func emptiest(racks map[string]int) (best string) {
	for rack, nodes := range racks {
		if best == "" || cmp.Or(nodes-racks[best], len(rack)-len(best), cmp.Compare(rack, best)) < 0 {
			best = rack
		}
	}
	return best
}

func (f *folder) newNode(role rpc.Role, others []*config.Node) *config.Node {
	highest := 0
	for _, other := range others {
		highest = max(highest, number(role, other.Name), number(role, filepath.Base(other.Dir)))
	}
	name := prefixes[role] + strconv.Itoa(highest+1)
	node := &config.Node{Role: role, Name: name, Dir: filepath.Join(f.dir, name), ClusterFile: sharedClientFile}
	f.missing = append(f.missing, node)
	return node
}

// write makes the new nodes' folders, and points the client file at the
// namenodes, whose sockets change when the data folder moves.
func (f *folder) write() error {
	for _, node := range f.missing {
		if err := os.MkdirAll(node.Dir, 0o700); err != nil {
			return err
		}
		if err := node.Save(node.Dir); err != nil {
			return err
		}
	}
	if err := cmp.Or(os.MkdirAll(f.mountFolder(), 0o700), os.MkdirAll(f.gatewayFolder(), 0o700)); err != nil {
		return err
	}
	// The parents of the data folder may be new too. A parent that cannot be opened is not new, so its error is ignored.
	for dir := f.dir; len(f.missing) > 0 && dir != "/"; dir = filepath.Dir(dir) {
		if err := disk.OS.SyncDir(dir); err != nil && dir == f.dir {
			return err
		}
	}
	var namenodes []config.Namenode
	for _, node := range f.namenodes {
		namenodes = append(namenodes, namenodeSocket(node))
	}
	if slices.Equal(namenodes, f.client.Namenodes) {
		return nil
	}
	f.client.Namenodes = namenodes
	return f.client.Save(f.clientFile())
}

// awaitFolder refuses a data folder that another `dfs up` is using. If that process was
// killed, its children hold the folder's lock until they have stopped, so it waits for them.
func awaitFolder(ctx context.Context, dir string) error {
	backoff := polling()
	for config.InUse(dir) {
		inUse := &config.InUseError{Dir: dir, Pid: config.Pid(dir)}
		backoff.Limit = 200 * time.Millisecond
		if child.Exited(inUse.Pid) {
			backoff.Limit = 3 * child.StopTimeout
		}
		if backoff.Wait(ctx, inUse) != nil {
			return inUse
		}
	}
	return nil
}

// polling returns the pace at which this package checks a condition that it waits for.
func polling() retry.Backoff {
	const pause = 10 * time.Millisecond
	return retry.Backoff{First: pause, Longest: pause}
}
