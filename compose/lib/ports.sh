# A stack owns one block of ports, chosen once and kept in DIR/ports.

# Each name starts with its service's.
readonly PORT_NAMES=(
  KAFKA_PORT KAFKA_CONTROLLER_PORT KAFKA_SECURE_PORT
  S3_PORT S3_GRPC_PORT
  S3_MASTER_PORT S3_MASTER_GRPC_PORT
  S3_VOLUME_PORT S3_VOLUME_GRPC_PORT
  S3_FILER_PORT S3_FILER_GRPC_PORT
  CASSANDRA_PORT CASSANDRA_STORAGE_PORT
  MEMCACHED_PORT
)

# Linux gives outgoing connections ports from 32768 up, and one of those could take the port of a
# service while it is stopped.
readonly LOWEST_PORT=12000 HIGHEST_PORT=32000 BLOCK_SIZE=20

# ports_are_free FIRST LAST [ADDRESS]
ports_are_free() {
  [[ -z $(ss --no-header --listening --tcp --numeric "sport >= :$1 and sport <= :$2${3:+ and ( src $3 or src 0.0.0.0 )}") ]]
}

# The block is random because the first free one may belong to a stack that is stopped or starting.
choose_ports() {
  local file=$1 port name
  [[ ! -f $file ]] || return 0
  for port in $(seq "$LOWEST_PORT" "$BLOCK_SIZE" "$HIGHEST_PORT" | shuf); do
    if ports_are_free "$port" $((port + BLOCK_SIZE - 1)); then
      for name in "${PORT_NAMES[@]}"; do
        echo "$name=$((port++))"
      done >"$file"
      return
    fi
  done
  die "found no $BLOCK_SIZE free ports in a row from $LOWEST_PORT to $HIGHEST_PORT"
}

load_ports() {
  local name port
  for name in "${PORT_NAMES[@]}"; do
    port=$(sed -n "s/^$name=\([0-9]\+\)$/\1/p" "$DIR/ports")
    [[ -n $port ]] || die "$DIR/ports gives no number for $name"
    printf -v "$name" %s "$port"
  done
}

# Otherwise whatever holds the port could be mistaken for the service.
require_free_ports() {
  local name service
  service=$(service_of "$1")
  for name in "${PORT_NAMES[@]}"; do
    if [[ $name == "${service^^}"_* ]] && ! ports_are_free "${!name}" "${!name}" "$(address_of "$1")"; then
      die "$1 needs port ${!name}, which is taken; free it, or make a stack in another folder"
    fi
  done
}

# replies PORT REQUEST: whether the request, written with \x escapes, gets any reply from the node.
# An open port proves less: a server may listen well before it serves.
replies() {
  (
    exec 3<>"/dev/tcp/$ADDRESS/$1" && printf %b "$2" >&3 &&
      (($(timeout 2 head --bytes=1 <&3 | wc --bytes) == 1))
  ) 2>/dev/null
}
