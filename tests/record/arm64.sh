#!/bin/sh
# Runs inside the Arm guest, beside cpuperf and the workloads: unwinding on arm64, and
# sampling on a PMU.
set -eu

# expect PERCENT LEAF STACK WORDS...: of the stacks that match LEAF, that many match STACK too.
expect() {
    percent=$1 leaf=$2 stack=$3
    shift 3
    ./cpuperf record "$@" 2>summary >/dev/null || { cat summary; exit 1; }
    ./cpuperf export --format folded 2>/dev/null | awk -v leaf="$leaf" -v stack="$stack" -v percent="$percent" -v run="$*" '
        $0 ~ leaf { all += $NF; if ($0 ~ stack) right += $NF; else wrong = $0 }
        END {
            printf "%s: %d of %d\n", run, right, all
            if (all < 5 || right * 100 < all * percent) { print wrong; exit 1 }
        }'
}

# three_to_one: `heavy` and `light` lead the latest recording at 75% and 25%, within 3 points.
three_to_one() {
    ./cpuperf export --format folded 2>/dev/null | awk '
        /^#/ { next }
        { all += $NF }
        /heavy/ { heavy += $NF }
        /light/ { light += $NF }
        END {
            heavy *= 100 / all; light *= 100 / all
            printf "heavy %.1f%%, light %.1f%%\n", heavy, light
            if (heavy < 72 || heavy > 78 || light < 22 || light > 28) exit 1
        }'
}

expect 99 ';heavy' '_start;.*;main;outer;heavy' ./gnu shares 0.5
three_to_one
grep 'cycles at 999 Hz' summary
grep -E 'CPU time \((9[5-9]|100)\.' summary
./cpuperf annotate heavy >annotated
grep 'skid .*cycles is not precise' annotated
grep -E '%.* [0-9a-f]+ (┌|│|└)' annotated
expect 99 '::heavy' '_start;.*;shares::outer;shares::heavy' ./rust 0.5
three_to_one
expect 99 'main.heavy' 'goexit;runtime.main;main.main;main.outer;main.heavy' ./go 0.5
three_to_one
for layout in gnu lld; do
    expect 99 'labs@plt' '_start;.*;main;call_libc;labs@plt' "./$layout" plt 0.1
    expect 99 ';worker' '_start;.*;main;sort;.*;compare;work;worker' "./$layout" sort 0.05
done
expect 99 'clock_gettime' '_start;.*;main;read_clock;' ./gnu vdso 0.05
expect 99 ';worker' '_start;.*;main;interrupted;.*signal.;handler;work;worker' ./gnu signal 0.05
expect 99 ';vfs_read' '_start;.*;main;enter_kernel;.*;vfs_read' ./gnu kernel 0.05
./cpuperf record -e cycles:u ./gnu kernel 0.05 2>&1 | grep -E '(9.|100)\..%. has no samples.*kernel is hidden'
expect 99 'generated' '_start;.*;main;jit;generated' ./gnu jit 0.05 early
expect 99 ';worker' '_start;.*;main;(descend;)+work;worker' ./gnu deep 0.05 100
expect 99 ';touch' ';main;faults;touch' -e cycles,instructions,page-faults ./gnu faults 0.01
cat summary
grep -q 'counters  cycles [1-9].*instructions [1-9].*page-faults 20,' summary

# blocked USER PROGRAM STACK...: 0.3 s or more of the scene `three` is blocked in each STACK.
blocked() {
    user=$1 program=$2
    shift 2
    rm -f /tmp/wall.rec
    ./become user "$user" -- ./cpuperf record -q --wall -e cpu-clock -o /tmp/wall.rec "./$program" three >/dev/null
    ./cpuperf export --format folded -e blocked /tmp/wall.rec 2>/dev/null >folded
    for stack in "$@"; do
        echo "--wall ./$program as $user: $stack"
        awk -v stack="$stack" '$0 ~ stack { sum += $NF } END { exit sum < 3e8 }' folded || { cat folded; exit 1; }
    done
}

echo 2 >/proc/sys/kernel/perf_event_paranoid
for user in 0 65534; do
    blocked $user waits '_start;.*;main;on_mutex;.*blocked: futex' '_start;.*;main;on_pipe;.*blocked: read'
    blocked $user waits_in_rust '_start;.*::on_mutex;.*blocked: futex' '_start;.*::on_pipe;.*blocked: read'
done
