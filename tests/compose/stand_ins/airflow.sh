#!/bin/bash
# What the official image's entry point is documented to do, without its optional set-up steps.
set -euo pipefail
if [[ $(id -g) != 0 && $UID != 50000 ]]; then
    echo "ERROR! You should run the image with GID=0" >&2
    exit 1
fi
umask 0002
if ! whoami &>/dev/null; then
    echo "default:x:$UID:0::$AIRFLOW_USER_HOME_DIR:/sbin/nologin" >>/etc/passwd
    export HOME=$AIRFLOW_USER_HOME_DIR
fi
if [[ $UID == 0 ]]; then
    PYTHONPATH=$(echo "$AIRFLOW_USER_HOME_DIR"/.local/lib/python*/site-packages):${PYTHONPATH:-}
    export PYTHONPATH
fi
for ((left = ${CONNECTION_CHECK_MAX_COUNT:-20}; left > 0; left--)); do
    airflow db check && break
    ((left > 1)) || exit 1
    sleep "${CONNECTION_CHECK_SLEEP_TIME:-3}"
done
case ${1:-} in
bash | python | airflow) exec "$@" ;;
*) exec airflow "$@" ;;
esac
