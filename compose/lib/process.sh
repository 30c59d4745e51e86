# Starts, watches and stops nodes. Each keeps its data, `log` and `pid` in DIR/NODE.

# Generous, since a compiler may be holding every core.
readonly START_SECONDS=300 KILL_SECONDS=60
# Short, since every service survives a kill and SeaweedFS may wait 30 s on its own connections.
readonly GRACE_SECONDS=10

# Prints what tells a live process from any other that gets its pid; fails once it has ended.
identity() {
  local stat fields
  { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  local state=${fields[0]} threads=${fields[17]} started=${fields[19]}
  # A zombie keeps its ports and file locks until its last thread is gone.
  [[ $state != Z || $threads -gt 1 ]] || return 1
  echo "$started $(</proc/sys/kernel/random/boot_id)"
}

is_running() {
  local pid recorded current
  [[ -f $DIR/$1/pid ]] && read -r pid recorded <"$DIR/$1/pid" &&
    current=$(identity "$pid") && [[ $current == "$recorded" ]]
}

launch() {
  is_running "$1" && return
  cd "$DIR/$1" || exit
  call "$1" launch
}

# Runs a command as the node of the current folder. It shares no terminal, lock or pipe with
# the caller, who may be waiting for the end of this script's output.
daemonize() {
  if is_in_a_site "$NODE"; then set -- nsenter "--net=/run/netns/site-$NUMBER" "$@"; fi
  setsid "$@" </dev/null >>log 2>&1 9>&- &
  echo "$! $(identity $!)" >pid
}

die_with_log() {
  say "the end of $DIR/$1/log:"
  tail --lines=40 "$DIR/$1/log" >&2
  die "$1 $2"
}

# await_launches PID...: waits for all even if one fails, or a node could start after the clean-up.
await_launches() {
  local pid status=0
  for pid; do
    wait "$pid" || status=$?
  done
  return "$status"
}

await_answers() {
  local began=$SECONDS node waiting
  while (($#)); do
    waiting=()
    for node; do
      is_running "$node" || die_with_log "$node" "exited while starting"
      if call "$node" answers; then
        say "$node answers after $((SECONDS - began)) s"
      else
        ((SECONDS - began < START_SECONDS)) || die_with_log "$node" "did not answer in $START_SECONDS s"
        waiting+=("$node")
      fi
    done
    set -- "${waiting[@]}"
    (($# == 0)) || sleep 0.3
  done
}

send_signal() {
  local signal=$1 node=$2 pid
  is_running "$node" || return 0
  read -r pid _ <"$DIR/$node/pid"
  # It may end by itself between the check and the signal.
  kill -s "$signal" "$pid" 2>/dev/null || ! is_running "$node" || die "cannot signal $node (pid $pid)"
}

# await_exit NODE DEADLINE
await_exit() {
  while is_running "$1"; do
    ((SECONDS < $2)) || return 1
    sleep 0.1
  done
}

# stop_nodes SIGNAL NODE...
stop_nodes() {
  local signal=$1 deadline=$((SECONDS + GRACE_SECONDS)) node
  shift
  for node; do
    send_signal "$signal" "$node"
    # A process that a fault test has frozen acts on no SIGTERM until it is woken.
    send_signal CONT "$node"
  done
  for node; do
    [[ -f $DIR/$node/pid ]] || continue
    if ! await_exit "$node" "$deadline"; then
      send_signal KILL "$node"
      await_exit "$node" $((SECONDS + KILL_SECONDS)) || die "$node outlived SIGKILL"
    fi
    if have "$(service_of "$node")_tidy"; then call "$node" tidy; fi
    rm -f "$DIR/$node/pid"
  done
}
