#!/bin/bash
# As in the official image: flags and .conf files go to the server, which does not stay root.
set -euo pipefail
[[ $1 != -* && $1 != *.conf ]] || set -- redis-server "$@"
if [[ $1 == redis-server && $UID == 0 ]]; then
    chown -R redis .
    exec setpriv --reuid=redis --regid=redis --clear-groups "$0" "$@"
fi
# The official build has protected mode off.
[[ $1 != redis-server ]] || set -- "$@" --protected-mode no
exec "$@"
