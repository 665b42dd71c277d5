# Scrapes `memspan collect`. Run it with: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: memspan
    static_configs:
      - targets: ["127.0.0.1:4318"]
    # If the collector has a token, put it in a file and name the file here.
    # authorization:
    #   credentials_file: memspan-token
