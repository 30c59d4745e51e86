# Installs what is missing, or says what is missing and how to get it.

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spillway

# Debian keeps daemons here, off an ordinary user's PATH.
PATH=$PATH:/usr/sbin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
have() { command -v "$1" >/dev/null; }

die() {
  say "$@"
  exit 1
}

# render TEMPLATE [NAME=VALUE...]: prints it with each @NAME@ replaced by that value or variable.
render() {
  local text "${@:2}"
  text=$(<"$1")
  while [[ $text =~ @([A-Z0-9_]+)@ ]]; do
    text=${text//"${BASH_REMATCH[0]}"/"${!BASH_REMATCH[1]}"}
  done
  printf '%s\n' "$text"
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
  local apt=(env DEBIAN_FRONTEND=noninteractive ${RUNLEVEL:+"RUNLEVEL=$RUNLEVEL"} apt-get -qq -o DPkg::Lock::Timeout=300)
  have apt-get || return 1
  say "installing $*"
  as_root "${apt[@]}" update >&2 && as_root "${apt[@]}" install --no-install-recommends "$@" >/dev/null
}

# apt_unpack FOLDER PACKAGE...: unpacks them there, with what they need and the system lacks.
apt_unpack() (
  local lacking archive
  as_root apt-get -qq update || say "going on with the package lists as they are"
  mapfile -t lacking < <(apt-get --simulate install --no-install-recommends "${@:2}" | awk '$1 == "Inst" { print $2 }')
  mkdir -p "$1"
  cd "$1" || exit
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}" "${lacking[@]}"
  for archive in ./*.deb; do
    dpkg-deb --extract "$archive" .
    rm "$archive"
  done
)

# need COMMAND DEBIAN_PACKAGE
need() {
  have "$1" || apt_install "$2" || die "$1 is missing; on Debian or Ubuntu: sudo apt-get install $2"
}

# need_daemon COMMAND DEBIAN_PACKAGE: as `need`, for a package that would start a system service.
need_daemon() {
  local cure="sudo systemctl mask $2.service && sudo apt-get install $2"
  have "$1" && return
  if [[ -d /run/systemd/system ]]; then
    say "masking $2.service, so that installing $2 starts nothing"
    as_root systemctl --quiet mask "$2.service" || die "$1 is missing; on Debian or Ubuntu: $cure"
  fi
  # Without systemd, a service starts only in its own runlevels, and 1 is none of them.
  RUNLEVEL=1 need "$1" "$2"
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
