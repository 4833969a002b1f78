#!/bin/bash
# Attaches the cpuperf in $1, as root, to a PostgreSQL backend that waits for a row lock.
set -euo pipefail

cpuperf=$(realpath "$1")
programs=$(find /usr/lib/postgresql -name initdb -printf '%h\n' | sort -V | tail -1)
data=$(mktemp -d)
chown postgres "$data"
cd "$data"
as_postgres() { setpriv --reuid postgres --regid postgres --init-groups "$programs/$1" "${@:2}"; }
sql() { as_postgres psql -h "$data" -qAt -c "$1"; }
trap 'as_postgres pg_ctl -D db -m immediate stop >/dev/null; rm -rf "$data"' EXIT
as_postgres initdb --no-sync -D db >/dev/null
as_postgres pg_ctl -D db -l log -o "-k $data -c listen_addresses=" -w start >/dev/null

# waiter EVENT: the pid of the backend that waits for it, once one does.
waiter() {
    for _ in $(seq 600); do
        sql "select pid from pg_stat_activity where wait_event = '$1'" | grep . && return
        sleep 0.1
    done
    return 1
}

sql 'create table t as select 1 as n'
sql 'begin; update t set n = 2; select pg_sleep(600)' &>/dev/null &
waiter PgSleep >/dev/null
sql 'update t set n = 3' &>/dev/null &
"$cpuperf" record --wall -p "$(waiter transactionid)" --duration 1

"$cpuperf" export --format folded -e blocked | tee folded
grep -q '^.*_start;.*;heap_update;XactLockTableWait;.*;ProcSleep;.*\[blocked: epoll_p\?wait\] [0-9]\{9,\}$' folded
