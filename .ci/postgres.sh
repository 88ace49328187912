# Starts a PostgreSQL server for this script's lifetime, and names it in QUITTANCE_TEST_POSTGRES.

as_owner() (
  cd "$postgres_folder"
  if ((EUID == 0)); then setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; else "$@"; fi
)

start_postgres() {
  postgres_folder=$(mktemp -d)
  trap stop_postgres EXIT
  if ((EUID == 0)); then chown nobody "$postgres_folder"; fi
  as_owner initdb --pgdata=data --username=postgres --auth=trust --no-locale --encoding=UTF8 --no-sync >/dev/null

  # It need not sync, since nothing crashes it. The tests that crash a database start their own.
  echo 'fsync = off' >>"$postgres_folder/data/postgresql.conf"

  local port
  for port in {11000..11019}; do
    if as_owner pg_ctl start --silent --pgdata=data --log=log --options="-h 127.0.0.1 -k '' -N 500 -p $port"; then
      export QUITTANCE_TEST_POSTGRES=postgres://postgres@127.0.0.1:$port/postgres
      return
    fi
  done
  cat "$postgres_folder/log" >&2
  return 1
}

stop_postgres() {
  as_owner pg_ctl stop --silent --pgdata=data --mode=immediate || true
  rm -rf "$postgres_folder"
}
