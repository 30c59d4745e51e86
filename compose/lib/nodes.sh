# A service runs as one node or several. Its nodes share port numbers, and node N binds NETWORK.N.
# A lone node has its service's name; others are numbered, as in memcached-2.

readonly SERVICES=(kafka s3 cassandra memcached)

node_count() {
  case $1 in
    kafka | cassandra) echo "$REPLICAS" ;;
    memcached) if "$HAS_SITES"; then echo 3; else echo 2; fi ;;
    *) echo 1 ;;
  esac
}

# Prints the nodes of the named services.
nodes_of() {
  local service count
  for service; do
    count=$(node_count "$service")
    if ((count == 1)); then echo "$service"; else seq --format="$service-%g" "$count"; fi
  done
}

service_of() { echo "${1%-*}"; }
number_of() { if [[ $1 == *-* ]]; then echo "${1#*-}"; else echo 1; fi; }
is_in_a_site() { "$HAS_SITES" && [[ $1 != s3 ]]; }

address_of() {
  if "$HAS_SITES" && ! is_in_a_site "$1"; then echo "$NETWORK.$HUB_NUMBER"; else echo "$NETWORK.$(number_of "$1")"; fi
}

# list_nodes SERVICE FORMAT: the format once for each node, with its number for N, joined by commas.
list_nodes() {
  local number
  for number in $(seq "$(node_count "$1")"); do
    echo "${2//N/$number}"
  done | paste --serial --delimiters=,
}

# call NODE STEP: runs a step of the node's service, which finds NODE, NUMBER and ADDRESS set.
call() {
  local NODE=$1 NUMBER ADDRESS
  NUMBER=$(number_of "$NODE")
  ADDRESS=$(address_of "$NODE")
  "$(service_of "$NODE")_$2"
}
