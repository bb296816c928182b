#!/bin/bash
# What the official image's entry point is documented to do, for the variables that this project sets.
set -euo pipefail
[[ $1 == postgres && ${2:-} != --version ]] || exec "$@"
mkdir -p "$PGDATA"
chmod 700 "$PGDATA"
if [[ $UID == 0 ]]; then
    chown -R postgres "$PGDATA" /var/run/postgresql
    exec setpriv --reuid=postgres --regid=postgres --clear-groups "$0" "$@"
fi
if [[ ! -s $PGDATA/PG_VERSION ]]; then
    initdb --username=postgres --encoding=UTF8 --pwfile=<(echo "${POSTGRES_PASSWORD:?}")
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
    pg_ctl --wait --options="-c listen_addresses=''" start
    [[ ${POSTGRES_DB:=postgres} == postgres ]] || createdb "$POSTGRES_DB"
    shopt -s nullglob
    for file in /docker-entrypoint-initdb.d/*.sql; do
        psql --set=ON_ERROR_STOP=1 --dbname="$POSTGRES_DB" --file="$file"
    done
    pg_ctl --wait --mode=fast stop
fi
exec "$@"
