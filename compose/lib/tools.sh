# What the build, the linters and the tests need besides Rust and the services.

readonly VENV=$CACHE/venv
# The same as in services/spark/pom.xml.
readonly SPARK_VERSION=4.3.0

install_build_tools() {
  need cc gcc
  need c++ g++
  need make make
  need pkg-config pkg-config
  pkg-config --exists openssl zlib || apt_install libssl-dev zlib1g-dev ||
    die "the headers of OpenSSL or zlib are missing; on Debian or Ubuntu: sudo apt-get install libssl-dev zlib1g-dev"
}

# Leaves every program on PATH, and the npm packages on NODE_PATH.
install_test_tools() {
  need curl curl
  need pastebinit pastebinit
  need faketime faketime
  [[ -x /usr/bin/time ]] || apt_install time || die "GNU time is missing; on Debian or Ubuntu: sudo apt-get install time"
  need xz xz-utils
  need dpkg-shlibdeps dpkg-dev
  need systemd-analyze systemd
  need_daemon haproxy haproxy
  need socat socat
  need openssl openssl
  install_postgres
  install_jdbc
  install_promtool
  install_syslog_ng
  install_browser
  install_node_packages
  install_venv
}

install_sites_tools() {
  need python3 python3
  need ip iproute2
  need unshare util-linux
  need pkill procps
  need_daemon haproxy haproxy
  need socat socat
}

install_bench_tools() {
  need wrk wrk
  need_daemon nginx nginx
  install_spark
}

# It stays out of the venv, since the tests need none of its 500 MB.
install_spark() {
  local folder=$CACHE/pyspark-$SPARK_VERSION
  install_venv
  cached "$folder" "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --target "$folder" \
    "pyspark==$SPARK_VERSION"
  install_jvm_service spark
  SPARK_BENCH_JARS=$(jar_folder spark)
  export SPARK_BENCH_JARS PYTHONPATH=$folder PYSPARK_PYTHON=$VENV/bin/python SPARK_LOCAL_IP=127.0.0.1
}

# The tests start a server of their own, from the programs that Debian keeps off PATH.
install_postgres() {
  local programs
  if ! have initdb && ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
    need_daemon pg_ctlcluster postgresql
  fi
  for programs in /usr/lib/postgresql/*/bin; do PATH=$PATH:$programs; done
  have initdb || die "PostgreSQL's initdb is missing; install PostgreSQL 14 or later, and put it on PATH"
}

# The test's client is a source file, which only a JDK can run.
install_jdbc() {
  need javac openjdk-17-jdk-headless
  install_jvm_service jdbc
  SPILLWAY_TEST_JDBC=$(jar_folder jdbc)
  export SPILLWAY_TEST_JDBC
}

# Installing the package would also set up a Prometheus server.
install_promtool() {
  local folder=$CACHE/prometheus
  have promtool && return
  have apt-get || die "promtool is missing; it comes with Prometheus"
  cached "$folder" apt_unpack "$folder" prometheus
  PATH=$PATH:$folder/usr/bin
}

# Installing syslog-ng would remove the system's own syslog daemon, so it is only unpacked.
install_syslog_ng() {
  local folder=$CACHE/syslog-ng
  [[ $(syslog-ng --version 2>&1) != *Available-Modules:*http* ]] || return 0
  have apt-get || die "syslog-ng is missing; install it with its http and json modules"
  cached "$folder" unpack_syslog_ng "$folder"
  PATH=$folder/wrapper:$PATH
}

unpack_syslog_ng() {
  apt_unpack "$1" syslog-ng-core syslog-ng-mod-http
  mkdir "$1/wrapper"
  cat >"$1/wrapper/syslog-ng" <<END
#!/bin/sh
export LD_LIBRARY_PATH="$(find "$1" -name 'lib*.so*' -printf '%h\n' | sort --unique | paste --serial --delimiters=:)"
exec "$1/usr/sbin/syslog-ng" --module-path="$(find "$1" -name libhttp.so -printf %h)" "\$@"
END
  chmod +x "$1/wrapper/syslog-ng"
}

install_browser() {
  local language
  need chromium chromium
  need fc-list fontconfig
  for language in hi ko zh-cn ar; do
    [[ -n $(fc-list ":lang=$language") ]] || apt_install fonts-noto-core fonts-noto-cjk ||
      die "no font covers '$language'; on Debian or Ubuntu: sudo apt-get install fonts-noto-core fonts-noto-cjk"
  done
}

install_node_packages() {
  local list=$COMPOSE/test-packages.json folder
  folder=$CACHE/node-$(sha256sum <"$list" | head --bytes=12)
  need npm npm
  cached "$folder" npm_install "$list" "$folder"
  export NODE_PATH=$folder/node_modules
  PATH=$NODE_PATH/.bin:$PATH
}

npm_install() {
  install -D --mode=644 "$1" "$2/package.json"
  npm install --prefix "$2" --loglevel=error --ignore-scripts --no-audit --no-fund
}

install_venv() {
  locked "$CACHE/install.lock" update_venv "$COMPOSE/test-requirements.txt"
  PATH=$PATH:$VENV/bin
}

update_venv() {
  "$VENV/bin/python" -c 'import pip' 2>/dev/null || make_venv
  cmp -s "$1" "$VENV/requirements.txt" && return
  say "installing Python packages into $VENV"
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --requirement "$1" >&2
  cp "$1" "$VENV/requirements.txt"
}

make_venv() {
  need python3 python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "the tests need Python 3.11 or later; put one first on PATH as python3"
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ||
    die "Python cannot make a venv; on Debian or Ubuntu: sudo apt-get install python3-venv"
  python3 -m venv --clear "$VENV"
}
