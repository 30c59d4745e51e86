# Three sites on one machine, for `drill sites`. Site N is the network namespace site-N, with the address 192.0.2.N and
# node N of each service. S3, the balancer and the clients are in a fourth, the hub. All packets go through relay.py.

readonly SITES_NETWORK=192.0.2 HUB_NUMBER=100
# Large packets keep the relay's work small.
readonly SITES_MTU=65000

# isolated COMMAND...: runs it with a network, mounts and processes of its own, and sets ISOLATED while it runs.
# The kernel ends all that it started, and frees its namespaces, once it or this script has ended in whatever way.
isolated() {
  setpriv --pdeathsig KILL unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc "$@" &
  ISOLATED=$!
  local status=0
  wait "$ISOLATED" || status=$?
  ISOLATED=
  return "$status"
}

# Makes the current namespace the hub, and lays out the sites.
make_sites() {
  local number
  # Only the first process of `isolated` may hide /run and change the network.
  (($$ == 1)) || die "sites are made only by: compose/stack drill sites"
  mount --types tmpfs none /run
  coproc RELAY { exec python3 "$COMPOSE/relay.py" "$DIR/relay.sock" 1 2 3 "$HUB_NUMBER"; }
  read -ru "${RELAY[0]}" || die "the relay did not start; it needs to open /dev/net/tun"
  link_commands "$HUB_NUMBER" | ip -batch -
  for number in 1 2 3; do
    ip netns add "site-$number"
    ip link set "link-$number" netns "site-$number"
    link_commands "$number" | nsenter "--net=/run/netns/site-$number" ip -batch -
  done
}

link_commands() {
  echo "link set lo up"
  echo "address add $SITES_NETWORK.$1/24 dev link-$1"
  echo "link set link-$1 mtu $SITES_MTU txqueuelen 10000 up"
}
