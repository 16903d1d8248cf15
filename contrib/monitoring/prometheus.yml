# Scrapes every node and mount of a cluster that `dfs up` runs on this machine.
# docs/monitoring.md has the changes for a cluster of several machines.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dfs
    http_sd_configs:
      - url: http://127.0.0.1:9870/targets
