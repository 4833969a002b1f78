#!/bin/sh
# usage: guest.sh CAPABILITIES
#
# The service on Debian's kernel at perf_event_paranoid 3, with a PMU. This changes the machine, so
# it is only for the guest that .ci/service boots. CAPABILITIES is the unit's, as a mask.
set -u
[ "$PWD" = /files ] || { echo "guest.sh: run this through .ci/service" >&2; exit 2; }
capabilities=$1
failures=0

# expect STATUS PATTERN COMMAND...
expect() {
    status=$1 pattern=$2
    shift 2
    "$@" >/tmp/said 2>&1
    if [ $? = "$status" ] && tr -s '\n ' ' ' </tmp/said | { cat; echo; } | grep -Eq -- "$pattern"; then
        echo "ok: $*"
    else
        echo "FAILED: $*; wanted status $status and: $pattern"
        cat /tmp/said
        failures=$((failures + 1))
    fi
}

# start MASK
start() {
    ./become capable "$1" -- ./cpu-trace --group cpuperf --system-group cpuperf-system 2>/tmp/log &
    service=$!
    for _ in $(seq 100); do grep -q listening /tmp/log && return; sleep 0.1; done
    cat /tmp/log
    exit 1
}

stop() {
    kill "$service"
    wait "$service"
}

stranger() { ./become user 1000 -- "$@"; }
member() { ./become user 1000 900 -- "$@"; }
watcher() { ./become user 1000 901 -- "$@"; }

mkdir -p /etc /run
printf 'cpuperf:x:900:\ncpuperf-system:x:901:\n' >/etc/group
echo 3 >/proc/sys/kernel/perf_event_paranoid
cp known_work roots_work && chmod 4755 roots_work
count='./cpuperf stat -e instructions:u,cycles:u,page-faults -- ./known_work pages 1000'
counted='[1-9][0-9,]+ +instructions:u .* 1,0[0-9][0-9] +page-faults'
through='through the service at /run/cpu-trace.sock'

echo "With no service, a user is refused, with advice."
expect 125 'perf_event_paranoid is 3.*cpu-trace service' member $count

echo "A socket there that root does not run is ignored."
chmod 777 /run
./become user 1001 -- ./cpu-trace --group cpuperf 2>/tmp/impostor &
service=$!
until grep -q listening /tmp/impostor; do sleep 0.1; done
expect 125 'from using counters; run as root, use the cpu-trace' member $count
stop
chmod 755 /run

echo "This kernel demands CAP_SYS_ADMIN."
start $((capabilities & ~(1 << 21)))
expect 125 'even root' member ./cpuperf --socket /run/cpu-trace.sock stat -e page-faults -- true
stop

start "$capabilities"
expect 0 "^CapPrm:.$(printf %016x "$capabilities") " grep CapPrm /proc/$service/status

echo "A member counts and profiles their own program."
expect 0 "$through.*$counted" member $count
expect 0 "cycles.*service /run/cpu-trace.sock" member ./cpuperf record -o /tmp/own.rec -- ./known_work spin 50
expect 0 'main;[^ ]*spin [0-9]' member ./cpuperf export --format folded /tmp/own.rec
expect 1 '^$' sh -c "./cpuperf export --format folded /tmp/own.rec 2>/dev/null | grep -E 'el0|ffff'"
expect 0 '^ready 1234 $' member ./wire_client /run/cpu-trace.sock faults 1234
expect 0 '/run/cpu-trace.sock' member ./cpuperf info

echo "And nothing else."
expect 125 'does not serve this user' stranger $count
expect 125 'the whole system.*--system-group' member ./cpuperf stat -a -- true
expect 125 "another user's" member ./cpuperf stat -p 1 --duration 0.1
expect 125 "kernel's own work" member ./cpuperf stat -e cycles:k -- true
expect 125 'tracepoints' member ./cpuperf stat -e sched:sched_switch -- true
expect 125 'setuid' member ./cpuperf stat -e page-faults -- ./roots_work pages 1000
expect 0 'setuid' member ./cpuperf stat -e page-faults -- sh -c './roots_work pages 1000; true'
expect 125 'setuid' member sh -c './roots_work naps 3000 >/dev/null &
    sleep 0.5; ./cpuperf stat -p $! --duration 0.1'

echo "The system group measures the system, by either protocol."
expect 0 "$through.*[1-9][0-9,]* +sched:sched_switch" \
    watcher ./cpuperf stat -a -e cycles,sched:sched_switch -- sleep 0.1
expect 0 '^[1-9][0-9]{5,} $' watcher ./wire_client /run/cpu-trace.sock upstream 0x1001
expect 0 'withholds user call stacks' watcher ./cpuperf record --all-notes -a -o /tmp/all.rec -- ./known_work spin 20

echo "Not even root gets a probe, under the name of a tracepoint."
echo "p:planted/entry $PWD/known_work:0x1000" >/sys/kernel/tracing/uprobe_events
expect 125 'for nobody' ./cpuperf --socket /run/cpu-trace.sock stat -a -e planted:entry -- true

echo "Who can do without the service does."
expect 0 "Counts for [^,]* $counted" $count
echo 2 >/proc/sys/kernel/perf_event_paranoid
expect 0 "Counts for [^,]* $counted" member $count
expect 0 "$through" member ./cpuperf stat -e page-faults,context-switches -- true

echo "At level 2 it gives up CAP_SYS_ADMIN."
expect 0 '' stop
expect 1 '' test -e /run/cpu-trace.sock
start "$capabilities"
expect 0 "^CapPrm:.$(printf %016x $((capabilities & ~(1 << 21)))) " grep CapPrm /proc/$service/status
expect 0 "$through" watcher ./cpuperf stat -a -e cycles -- true
stop

echo "$failures failed"
[ $failures = 0 ]
