# memcached.

memcached_install() { need_daemon memcached memcached; }

memcached_launch() {
  # The default item size, 1 MiB, is just short of a full paste. --user matters only to root.
  daemonize memcached --listen="$ADDRESS" --port="$MEMCACHED_PORT" --user="$(id -un)" \
    --memory-limit=256 --max-item-size=2m --threads=1 --conn-limit=1000
}

memcached_answers() { replies "$MEMCACHED_PORT" 'version\r\n'; }
