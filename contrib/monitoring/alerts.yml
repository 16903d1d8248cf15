# Prometheus alert rules for dfs. A critical alert means that data cannot be read or written.
groups:
  - name: dfs-data
    rules:
      - alert: DfsBlocksMissing
        expr: dfs_cluster_missing_blocks > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} blocks cannot be read"
          description: "dfs status says what to bring back, and dfs fsck names the files."

      - alert: DfsBlocksUnderReplicated
        expr: dfs_cluster_under_replicated_blocks > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} blocks are still short of replicas"
          description: "Repair is slow, or has nowhere to copy to. dfs status says which."

      - alert: DfsReplicasCorrupt
        expr: dfs_cluster_corrupt_replicas > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} corrupt replicas have not been replaced"
          description: "dfs fsck names the files. Check the disks of their datanodes."

      - alert: DfsSafeMode
        expr: dfs_cluster_safe_mode == 1
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The cluster is in safe mode, and takes no changes"
          description: "dfs status gives the reason, and what to do."

      - alert: DfsSpaceLow
        expr: dfs_cluster_free_bytes / dfs_cluster_capacity_bytes < 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the disks is free"
          description: "Delete files, empty the trash, or add disks or datanodes."

  - name: dfs-nodes
    rules:
      - alert: DfsNoLeader
        expr: max by (job) (dfs_namenode_leader) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No namenode leads"
          description: "Start a majority of the namenodes, and see that they reach each other."

      - alert: DfsNamenodesUnreachable
        expr: absent(dfs_namenode_leader)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus reaches no namenode"
          description: "Start the namenodes. If they are running, check the scrape configuration."

      - alert: DfsNamenodeDown
        expr: dfs_cluster_namenode_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Namenode {{ $labels.node }} is not answering"
          description: "Start it. The cluster stops if it loses a majority of its namenodes."

      - alert: DfsNamenodeDiverged
        expr: dfs_cluster_namenode_diverged == 1
        labels:
          severity: warning
        annotations:
          summary: "The state of namenode {{ $labels.node }} differed from the majority's"
          description: "It takes their image by itself. Check the memory and the disk of that machine."

      - alert: DfsStatesSplit
        expr: dfs_cluster_states_split == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The namenodes hold different states, and no majority agrees on one"
          description: "Start the namenodes that are down. dfs status says what to do if none is."

      - alert: DfsDatanodeDead
        expr: dfs_cluster_datanode_state{state="dead"} == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Datanode {{ $labels.node }} on {{ $labels.rack }} is dead"
          description: "Its blocks are being copied. Start it or, if it is gone for good, run dfs admin forget."

      - alert: DfsDiskFailed
        expr: dfs_cluster_datanode_failed_disks > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A disk of datanode {{ $labels.node }} has failed"
          description: "dfs status names it. Mend or replace it, and send the node SIGHUP."

      - alert: DfsDiskHung
        expr: dfs_cluster_datanode_hung_disks > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A disk of datanode {{ $labels.node }} does not answer"
          description: "dfs status names it. Check the disk and the kernel's log. It is taken back when it answers."

      - alert: DfsDiskSlow
        expr: avg_over_time(dfs_cluster_datanode_slow_disks[10m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A disk of datanode {{ $labels.node }} is far slower than the others"
          description: "dfs status names it. It gets no blocks while it is slow. Check it, and what else uses it."

      - alert: DfsClockWrong
        expr: abs(dfs_cluster_clock_offset_seconds) > 60
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The clock of {{ $labels.role }} {{ $labels.node }} is off by {{ $value | humanizeDuration }}"
          description: "Set that machine's clock, and keep it right with NTP."

      - alert: DfsCertificateExpiring
        expr: dfs_cluster_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The certificate of {{ $labels.role }} {{ $labels.node }} has less than 30 days left"
          description: "A running node renews it by itself. dfs status says what to do."

      - alert: DfsDatanodeUnreachable
        expr: dfs_cluster_datanode_state{state="unreachable"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Datanode {{ $labels.node }} runs, but cannot be reached at its address"
          description: "Check its firewall. If its address has changed, dfs status says how to join it again."

  - name: dfs-clients
    rules:
      - alert: DfsChangesSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(dfs_namenode_request_duration_seconds_bucket{op=~"create|commit|remove|rename"}[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One change in a hundred takes over {{ $value | humanizeDuration }}"
          description: "Check the disks of the namenodes, and look for a busy client with dfs top."

      - alert: DfsMountErrors
        expr: increase(dfs_mount_io_errors_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Programs got I/O errors from the mount at {{ $labels.instance }}"
          description: "The mount's log gives the file and the reason."
