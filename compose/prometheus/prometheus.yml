# For compose.yaml, where each service's name resolves to all of its containers.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: spillway
    dns_sd_configs:
      - { names: [read, write, worker], type: A, port: 9180 }

  - job_name: haproxy
    static_configs:
      - targets: ["haproxy:8404"]
