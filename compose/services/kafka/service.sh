# Apache Kafka.

kafka_install() { install_jvm_service kafka; }

kafka_launch() {
  render "$COMPOSE/services/kafka/server.properties.in" >server.properties \
    VOTERS="$(list_nodes kafka "N@$NETWORK.N:$KAFKA_CONTROLLER_PORT")" QUORUM=$((REPLICAS / 2 + 1))
  if "$HAS_SITES"; then render "$COMPOSE/services/kafka/site.properties.in" >>server.properties; fi
  java_command kafka
  if [[ ! -f data/meta.properties ]]; then
    # A cluster id is 16 bytes in URL-safe Base64, which any 22 hex digits are. These are
    # the same for the nodes of a stack, and differ between stacks.
    "${JAVA_COMMAND[@]}" kafka.tools.StorageTool format --config server.properties \
      --cluster-id "$(sha256sum "$DIR/tls/ca.pem" | head --bytes=22)" \
      --add-scram "SCRAM-SHA-256=[name=spillway,password=$PASSWORD]" \
      --add-scram "SCRAM-SHA-512=[name=spillway,password=$PASSWORD]" >>log 2>&1 ||
      die_with_log "$NODE" "could not format its storage"
  fi
  daemonize "${JAVA_COMMAND[@]}" kafka.Kafka server.properties
}

kafka_answers() {
  # Length 10; ApiVersions, version 0; correlation id 1; no client id.
  replies "$KAFKA_PORT" '\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff'
}
