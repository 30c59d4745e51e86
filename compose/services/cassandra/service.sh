# Apache Cassandra.

cassandra_install() { install_jvm_service cassandra; }

cassandra_launch() {
  local jamm=("$(jar_folder cassandra)"/jamm-*.jar)
  render "$COMPOSE/services/cassandra/cassandra.yaml.in" >cassandra.yaml
  cp "$COMPOSE/services/cassandra/logback.xml" .
  mkdir -p triggers
  java_command cassandra
  daemonize "${JAVA_COMMAND[@]}" "-javaagent:${jamm[0]}" org.apache.cassandra.service.CassandraDaemon
}

cassandra_answers() {
  # Protocol 4; no flags; stream 0; OPTIONS; an empty body.
  replies "$CASSANDRA_PORT" '\x04\x00\x00\x00\x05\x00\x00\x00\x00'
}
