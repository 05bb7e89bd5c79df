global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: glyphgate
    static_configs:
      - targets: ["glyphgate:9090"]
