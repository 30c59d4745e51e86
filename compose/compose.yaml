# NOT RUN: this file is checked with `docker compose config` and no further.
# `compose/stack` runs the same services as plain processes, and is what the tests use.
name: spillway

x-spillway: &spillway
  build:
    context: ..
    dockerfile: compose/Dockerfile
  environment:
    SPILLWAY_PROFILE: cluster
    SPILLWAY_PUBLIC_URL: http://127.0.0.1:8080
    SPILLWAY_KAFKA__BROKERS: kafka:19092
    SPILLWAY_S3__ENDPOINT: http://s3:8333
    SPILLWAY_S3__REGION: us-east-1
    SPILLWAY_S3__ACCESS_KEY_ID: spillway
    SPILLWAY_S3__SECRET_ACCESS_KEY: spillway-local-only
    SPILLWAY_CASSANDRA__NODES: cassandra:9042
    SPILLWAY_MEMCACHED__NODES: memcached-1:11211,memcached-2:11211
    SPILLWAY_TRUSTED_PROXIES: &haproxy-address 172.29.80.2
    SPILLWAY_API__DRAIN_NOTICE: 3s
    SPILLWAY_OPS__LISTEN: 0.0.0.0:9180
    SPILLWAY_OPS__AGENT_LISTEN: 0.0.0.0:8180
    SPILLWAY_OPS__LOG_FORMAT: json

x-node: &node
  <<: *spillway
  restart: unless-stopped
  # Time to drain; Docker's default is 10 s.
  stop_grace_period: 1m
  depends_on:
    init: { condition: service_completed_successfully }

x-memcached: &memcached
  image: memcached:1.6
  # The default item size, 1 MiB, is just short of a full paste.
  command: [memcached, --memory-limit=256, --max-item-size=2m]
  restart: unless-stopped

x-patience: &patience
  interval: 5s
  timeout: 20s
  start_period: 3m

services:
  init:
    <<: *spillway
    command: [init]
    # SeaweedFS reports health a moment before it can store an object.
    restart: on-failure:5
    depends_on:
      kafka: { condition: service_healthy }
      s3: { condition: service_healthy }
      cassandra: { condition: service_healthy }

  haproxy:
    image: haproxy:2.6
    command: [haproxy, -f, /etc/spillway/haproxy.cfg, -f, /etc/spillway/containers.cfg]
    restart: unless-stopped
    environment:
      LB_LISTEN: 0.0.0.0:8080
      LB_STATS_LISTEN: 0.0.0.0:8404
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8404:8404"]
    volumes: ["./haproxy:/etc/spillway:ro"]
    networks:
      default: { ipv4_address: *haproxy-address }

  read:
    <<: *node
    command: [api, --role, read, --listen, "0.0.0.0:8080"]
    scale: 2

  write:
    <<: *node
    command: [api, --role, write, --listen, "0.0.0.0:8080"]

  worker:
    <<: *node
    command: [worker]

  prometheus:
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  memcached-1: *memcached
  memcached-2: *memcached

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # A broker tells clients its address, and that differs for containers and for the host.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_MESSAGE_MAX_BYTES: 4194304
      KAFKA_HEAP_OPTS: -Xmx768m
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=10000
      - -s3
      - -s3.port.iceberg=0
      - -s3.config=/etc/seaweedfs/identities.json
    ports: ["127.0.0.1:8333:8333"]
    volumes:
      - s3:/data
      - ./services/s3/identities.json:/etc/seaweedfs/identities.json:ro
      - ./services/s3/master.toml:/etc/seaweedfs/master.toml:ro
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  cassandra:
    image: cassandra:5.0.9
    # The image syncs its commit log every 10 s and has no variable to change that, but a write
    # must be on disk before it is acknowledged.
    entrypoint:
      - sh
      - -ec
      - |
        sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period/d' \
          /etc/cassandra/cassandra.yaml
        exec docker-entrypoint.sh cassandra -f
    environment:
      MAX_HEAP_SIZE: 1G
      HEAP_NEWSIZE: 256M
    ports: ["127.0.0.1:9042:9042"]
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      <<: *patience
      test: [CMD, cqlsh, --execute, "SELECT now() FROM system.local"]

# HAProxy has a fixed address, outside the range of the others, since the nodes trust it alone.
networks:
  default:
    ipam:
      config: [{ subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25 }]

volumes:
  kafka:
  s3:
  cassandra:
