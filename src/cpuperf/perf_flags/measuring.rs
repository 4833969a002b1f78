//! The flags of `perf stat`, `perf record` and `perf top`.

use super::Table;

#[rustfmt::skip]
pub const ALL: Table = &[
    ("-v --verbose", "--all-notes lists all that a run missed, and `cpuperf info` says what can be counted here."),
    ("--group", "Put the events in braces, as in -e '{cycles,instructions}'."),
];

#[rustfmt::skip]
pub const STAT: Table = &[
    ("-g", "Put the events in braces, as in -e '{cycles,instructions}'."),
    ("-B --big-num --no-big-num", "The table always separates thousands, and --json and --csv never do."),
    ("-n --null", "Give -e duration_time, or time commands with `cpuperf compare`."),
    ("-S --sync", "Give --pre sync."),
    ("--append --log-fd", "Give -o /dev/stdout, and redirect that with >>."),
    ("--topdown --td-level", "Give -M topdown; `cpuperf list metric` shows the deeper levels."),
    ("--for-each-cgroup", "Give -G CGROUP,... with --per-cgroup."),
    ("--per-die --per-cache --per-cluster --percore-show-thread", "Give -A, --per-core, --per-socket or --per-node. With --json, a core's line has its die."),
    ("--cputype --hybrid-merge --no-merge", "Each event has its total, and a row for each core type. Name one as in -e cpu_core/cycles/."),
    ("--interval-clear", "`cpuperf top` shows a live table."),
    ("--metric-only --no-csv-summary", "With --json or --csv, each metric is a line whose kind is `metric`. Totals follow intervals only with --summary."),
    ("--metric-no-group --metric-no-merge --metric-no-threshold", "A metric's events are grouped as far as the PMU has room, and a note says if they took turns."),
    ("--scale --no-scale", "A multiplexed count is always scaled, and marked. With --json, value times running is the raw count."),
    ("--table", "`cpuperf compare --save FILE` keeps every run's values."),
    ("-q --quiet", "Give -o /dev/null."),
    ("-T --transaction --smi-cost --iostat", "Name the events with -e; `cpuperf list` shows them."),
    ("-b --bpf-prog --bpf-counters --bpf-attr-map", "cpuperf uses no BPF. --per-cgroup counts many cgroups without it."),
];

#[rustfmt::skip]
pub const RECORD_AND_TOP: Table = &[
    ("-j --branch-filter", "`cpuperf record -b` keeps branches of every kind."),
    ("-r --realtime --affinity", "As root the recorder raises its own priority. If samples are lost, give `record` a larger -m."),
    ("--all-cgroups --namespaces", "Each sample always has its cgroup, for --by cgroup."),
    ("--vmlinux --kcore --kallsyms", "The kernel's names are read from /proc/kallsyms during the run. Its code is not kept."),
    ("--no-bpf-event --num-thread-synthesize --proc-map-timeout --synth --tail-synthesize", "Leave it out: start-up has no such step to tune."),
];

#[rustfmt::skip]
pub const RECORD: Table = &[
    ("-T --timestamp -P --period --sample-cpu --sample-identifier --timestamp-boundary", "Leave it out: each sample always has its time, weight, event and CPU."),
    ("-z --compression-level", "Leave it out: a recording is always compressed."),
    ("-B --no-buildid -N --no-buildid-cache --buildid-all --buildid-mmap", "Leave it out: a recording holds its own names and build ids, and copies no file."),
    ("-k --clockid", "Leave it out: times are always on CLOCK_MONOTONIC, as a jitdump needs."),
    ("--switch-events", "--wall records each switch, and where each thread waits."),
    ("--overwrite -S --snapshot", "--last SECONDS keeps only the latest samples, and writes them on SIGUSR2."),
    ("--switch-output --switch-output-event --switch-max-files --timestamp-filename", "`cpuperf monitor --profiles DIR --every SECONDS` writes a file each period. With --last, SIGUSR2 writes one."),
    ("--max-size", "Limit the run with --duration or --last. A sample takes about 14 bytes."),
    ("-s --stat -n --no-samples --running-time", "`cpuperf stat --per-thread` counts without samples, and `cpuperf report --by thread` splits a recording."),
    ("--per-thread", "-i leaves out the threads that start later, and -t TID measures one."),
    ("-d --data -W --weight --phys-data --data-page-size --code-page-size --transaction", "The addresses and latencies of data are not kept. -e mem:VARIABLE finds who touches one."),
    ("-R --raw-samples", "Tracepoints' fields are not kept. --filter selects by them."),
    ("-I --intr-regs --user-regs", "Registers are used for unwinding, and are not kept."),
    ("--kernel-callchains --user-callchains", "Stacks have both parts. --all-user or --all-kernel samples one mode."),
    ("--aio --threads --no-buffering --mmap-flush", "Leave it out: a thread of its own empties the kernel's buffers, and the file is written ten times a second."),
    ("--strict-freq", "A note says if the rate was lowered."),
    ("--exclude-perf", "Give --filter 'comm != \"cpuperf\"' after the tracepoint."),
    ("--debuginfod", "Run `cpuperf symbolize` afterwards, with DEBUGINFOD_URLS set."),
    ("--aux-sample", "Instruction traces, such as Intel PT and Arm SPE, are not recorded."),
    ("--clang-path --clang-opt", "cpuperf uses no BPF. --filter selects a tracepoint's hits."),
    ("--dry-run", "Record `true`."),
    ("--timeout", "Give --duration SECONDS."),
];

#[rustfmt::skip]
pub const TOP: Table = &[
    ("--call-graph --children --max-stack", "Stacks are always taken. Enter opens a function's callers, and t orders by total."),
    ("--hierarchy", "Give --by function, process, cgroup, thread or library."),
    ("-d", "--window SECONDS sets how much is shown. The screen is redrawn twice a second."),
    ("-K --hide_kernel_symbols -U --hide_user_symbols", "Give an event one mode, as in -e cycles:u."),
    ("--comms --dsos --symbols", "Press / to filter the rows, or choose processes with --name."),
    ("-z --zero", "Leave it out: only the last seconds are ever shown."),
];
