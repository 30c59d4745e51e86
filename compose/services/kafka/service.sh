# Apache Kafka.

kafka_install() { install_jvm_service kafka; }

kafka_launch() {
  render "$COMPOSE/services/kafka/server.properties.in" >server.properties
  java_command kafka
  if [[ ! -f data/meta.properties ]]; then
    # A cluster id is 16 bytes in URL-safe Base64, which any 22 hex digits are.
    "${JAVA_COMMAND[@]}" kafka.tools.StorageTool format --config server.properties \
      --cluster-id "$(tr -d - </proc/sys/kernel/random/uuid | head --bytes=22)" >>log 2>&1 ||
      die_with_log kafka "could not format its storage"
  fi
  daemonize "${JAVA_COMMAND[@]}" kafka.Kafka server.properties
}

kafka_answers() {
  # Length 10; ApiVersions, version 0; correlation id 1; no client id.
  replies "$KAFKA_PORT" '\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff'
}
