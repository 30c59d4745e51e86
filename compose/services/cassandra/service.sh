# Apache Cassandra.

cassandra_install() { install_jvm_service cassandra; }

cassandra_launch() {
  local jamm=("$(jar_folder cassandra)"/jamm-*.jar)
  local authenticator=PasswordAuthenticator snitch=SimpleSnitch paxos=v1 third_of_the_ring=6148914691236517205
  # Cassandra keeps one copy of each password, so losing that node would lock clients out of all.
  ((REPLICAS == 1)) || authenticator=AllowAllAuthenticator
  if "$HAS_SITES"; then
    snitch=GossipingPropertyFileSnitch
    paxos=v2
    printf 'dc=site-%s\nrack=rack-1\n' "$NUMBER" >cassandra-rackdc.properties
  fi
  render "$COMPOSE/services/cassandra/cassandra.yaml.in" >cassandra.yaml \
    SEEDS="$(list_nodes cassandra "$NETWORK.N:$CASSANDRA_STORAGE_PORT")" \
    TOKEN=$(((NUMBER - 2) * third_of_the_ring)) AUTHENTICATOR=$authenticator SNITCH=$snitch PAXOS=$paxos
  cp "$COMPOSE/services/cassandra/logback.xml" .
  mkdir -p triggers
  java_command cassandra
  # A lone node need not listen for peers. One of several would evict from gossip any peer that has yet to name its token.
  ((REPLICAS > 1)) || JAVA_COMMAND+=(-Dcassandra.ring_delay_ms=0)
  daemonize "${JAVA_COMMAND[@]}" "-javaagent:${jamm[0]}" org.apache.cassandra.service.CassandraDaemon
}

cassandra_answers() {
  # The port opens a moment before there is a user to log in as.
  ((REPLICAS > 1)) || grep --quiet 'Created default superuser' "$DIR/$NODE/log" || return 1
  # Protocol 4; no flags; stream 0; OPTIONS; an empty body.
  replies "$CASSANDRA_PORT" '\x04\x00\x00\x00\x05\x00\x00\x00\x00'
}
