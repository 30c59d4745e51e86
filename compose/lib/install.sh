# Installs what is missing, or says what is missing and how to get it.

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spillway
readonly VENV=$CACHE/venv

# Debian keeps rsyslogd here, off an ordinary user's PATH.
PATH=$PATH:/usr/sbin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
have() { command -v "$1" >/dev/null; }

die() {
  say "$@"
  exit 1
}

# locked FILE COMMAND...: runs the command in a subshell that holds FILE's lock on descriptor 9.
locked() {
  mkdir -p "$(dirname "$1")"
  (
    flock 9
    "${@:2}"
  ) 9>"$1"
}

# Never prompts for a password, since there may be nobody to type it.
as_root() {
  if ((EUID == 0)); then "$@"; else have sudo && sudo -n "$@"; fi
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  have apt-get || return 1
  say "installing $*"
  as_root "${apt[@]}" update >&2 && as_root "${apt[@]}" install --no-install-recommends "$@" >/dev/null
}

# need COMMAND DEBIAN_PACKAGE
need() {
  have "$1" || apt_install "$2" || die "$1 is missing; on Debian or Ubuntu: sudo apt-get install $2"
}

# cached FOLDER COMMAND...: has the command fill FOLDER, unless it has once run to its end there.
cached() {
  [[ -e $1/.complete ]] || locked "$CACHE/install.lock" fill_folder "$@"
}

fill_folder() {
  # Another process may have filled it while this one waited for the lock.
  [[ ! -e $1/.complete ]] || return 0
  say "downloading into $1"
  rm -rf "$1"
  "${@:2}" >&2
  touch "$1/.complete"
}

# conda_tool COMMAND PACKAGE VERSION CURE: puts the command on PATH, from conda-forge if need be.
conda_tool() {
  local prefix=$CACHE/$2-$3
  have "$1" && return
  cached "$prefix" conda_create "$prefix" "$2=$3" "$4"
  PATH=$PATH:$prefix/bin
}

conda_create() {
  local prefix=$1 package=$2 cure=$3 conda
  for conda in micromamba mamba conda; do
    if have "$conda"; then
      "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" ||
        die "$conda could not install $package; $cure"
      return
    fi
  done
  die "$package is missing; $cure, or install micromamba, mamba or conda and run this again"
}

install_venv() {
  locked "$CACHE/install.lock" update_venv "$COMPOSE/test-requirements.txt"
}

update_venv() {
  cmp -s "$1" "$VENV/requirements.txt" && "$VENV/bin/python" -c '' && return
  need python3 python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "the tests need Python 3.11 or later; put one first on PATH as python3"
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ||
    die "Python cannot make a venv; on Debian or Ubuntu: sudo apt-get install python3-venv"
  say "installing Python packages into $VENV"
  python3 -m venv --clear "$VENV"
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --requirement "$1" >&2
  cp "$1" "$VENV/requirements.txt"
}

# A test runs its own rsyslogd as a log shipper. The package would also start one for the system.
install_rsyslog() {
  have rsyslogd && return
  if [[ -d /run/systemd/system ]]; then
    say "masking rsyslog.service, so that installing rsyslog starts nothing"
    as_root systemctl --quiet mask rsyslog.service ||
      die "rsyslogd is missing; run: sudo systemctl mask rsyslog.service && sudo apt-get install rsyslog"
  fi
  need rsyslogd rsyslog
}
