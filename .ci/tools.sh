# Finds the programs that the checks need, and installs the missing ones outside the checkout.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/quittance-ci

# Debian keeps PostgreSQL's server off the PATH.
for folder in /usr/lib/postgresql/*/bin; do
  if [[ -x $folder/postgres ]]; then PATH=$PATH:$folder; fi
done

# Each is PROGRAM, or PROGRAM=PACKAGE where the two names differ.
need() {
  local wanted
  for wanted; do
    PATH=$PATH:$tools/${wanted#*=}/bin
    command -v "${wanted%=*}" >/dev/null || install_program "${wanted#*=}"
  done
}

need_from_debian() {
  dpkg --status "$@" &>/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@"
}

install_program() {
  echo "Installing $1"
  if [[ $1 == postgres ]]; then
    # Root runs the server as another user, who could not reach it in root's cache.
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes postgresql
    PATH=$PATH:$(dirname /usr/lib/postgresql/*/bin/postgres | tail -n 1)
  else
    micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "$1"
  fi
}
