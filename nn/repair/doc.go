// Package repair is the namenode's knowledge of datanodes and replicas. Its Keeper takes
// in datanodes' reports and the namespace's changes. It tells clients where to read and
// write, and orders the copies, deletions and conversions that bring every block to its target.
//
// # Invariants
//
//   - A copy of a live block is deleted only on proof (see proven) that the block has its
//     target without it. Any other copy is deleted only if the namespace says that the block
//     was freed, or if the admin has given up the unknown blocks.
//   - Nothing is done to a block until it is sealed.
//   - An unreachable node is not an empty one. Its blocks are not copied until it is dead,
//     and its copies are never proof for a deletion.
//   - No call holds the lock for more than a bounded batch of work.
//   - The package has no goroutine, clock or I/O, so its tests simulate whole clusters.
//
// # Parts
//
// The Keeper is the lock and the entry points. That one lock guards every part, because a
// deletion must be decided on one consistent view of the nodes, the replicas and the orders.
// Each part lists what it uses in its fields, and wiring.go connects them.
//
//   - Datanodes: the registry lists them, the livenessMonitor says which are live, and a
//     Stream carries a node's orders. The reportHandler applies what a node reports.
//   - Replicas: the replicaMap says where they are. unconfirmedReplicas adds those that
//     only a commit has named.
//   - One block: the surveyor gathers the facts into a survey, whose methods judge them.
//     Every event ends in the examiner, which records the block's condition and queues it.
//   - All blocks: the scanner examines them when a whole node has changed.
//   - Work: on each Tick the dispatcher takes blocks from the workQueue to the copier, the
//     deleter, the converter and the balancer. The taskTable tracks what they have ordered.
//   - Writers: the chainPicker chooses their datanodes, and bookings promises them space.
//   - Compaction: the assembler orders the new blocks that package nn/compaction asks for.
package repair
