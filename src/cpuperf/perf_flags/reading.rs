//! The flags of `perf report`, `perf diff` and `perf script`.

use super::Table;

#[rustfmt::skip]
pub const REPORT_AND_DIFF: Table = &[
    ("-S --symbol-filter", "--focus FUNCTION keeps the stacks that pass through a function."),
    ("--field-separator", "For other programs, give --json, or use `cpuperf export --format csv`."),
    ("-D --dump-raw-trace", "`cpuperf script` prints every sample."),
    ("-v --verbose", "--all-notes lists all that a run missed, and `report --by address` has addresses."),
    ("--percentage", "Shares are always of what the filters select, and the summary says how much that is."),
    ("--symfs", "Give --debug-dir DIR for a perf.data, or run `cpuperf symbolize --debug-dir DIR` on a recording."),
    ("-k --vmlinux --ignore-vmlinux -m --modules", "A recording has the kernel's names. For a perf.data from another boot, give --kallsyms FILE."),
];

#[rustfmt::skip]
pub const REPORT: Table = &[
    ("--tui --gtk", "`cpuperf export -o profile.html` makes a page to explore, and `cpuperf top` is live."),
    ("--hierarchy", "Keys combine in one table, as in --by command,library,function."),
    ("-F --fields", "--by chooses the columns of names, and every counter has one. --json has all the fields."),
    ("--parent -x --exclude-other", "--focus FUNCTION keeps the stacks that pass through a function, and --callees shows what it calls."),
    ("--ignore-callees", "--callers FUNCTION shows the paths to a function, with all that it calls as one."),
    ("--max-stack", "Stacks are kept whole. --depth N limits --callers and --bottom-up."),
    ("-T --threads", "Give --by thread."),
    ("--tasks", "--by process lists the processes, with their command lines."),
    ("--mmaps", "--by library lists the files in which samples fell."),
    ("--stats -I --show-info", "--header-only shows the run's totals, and --json has its machine and events."),
    ("-U --hide-unresolved", "Code with no name keeps its row, so that shares add up. `cpuperf symbolize` adds names."),
    ("--no-demangle --demangle-kernel", "Names are always demangled."),
    ("--show-cpu-utilization", "--by command,library sets the kernel apart, and --library kernel selects it."),
    ("--socket-filter", "Give -C with that socket's CPUs."),
    ("--group-sort-idx", "-e NAME orders by a counter."),
    ("--no-group", "Every counter has a column, and -e NAME orders by one."),
    ("-w --column-widths", "Columns fit the terminal, and in a pipe names are whole."),
    ("--stdio-color", "Set NO_COLOR=1 or CLICOLOR_FORCE=1."),
    ("--source --no-source --asm-raw -M --disassembler-style --objdump --percent-type --prefix --prefix-strip", "`cpuperf annotate FUNCTION` shows source and instructions."),
    ("--time-quantum --ns", "--time FROM..TO selects seconds, and the page from `cpuperf export -o profile.html` has a timeline."),
    ("--switch-on --switch-off --show-on-off-events", "Select with --time FROM..TO, or record with --control."),
    ("--branch-history --total-cycles --stitch-lbr", "--branches shows the branch records. They are not joined to stacks."),
    ("--mem-mode", "The addresses of data are not kept. `cpuperf record -e mem:VARIABLE` finds who touches one."),
    ("--itrace", "Instruction traces are not decoded. `perf inject --itrace` turns one into samples."),
    ("--pretty --samples --show-ref-call-graph --skip-empty --disable-order", "--json has every figure, and `cpuperf script` prints every sample."),
    ("--raw-trace", "Tracepoints' fields are not kept. `cpuperf record --filter` selects by them."),
];

#[rustfmt::skip]
pub const DIFF: Table = &[
    ("--compute -o --order -F --formula --period", "Each row has both amounts, their difference and their ratio; the largest real change is first."),
    ("-s --sort", "Rows are functions. Narrow them with --library, -t or --focus."),
    ("-b --baseline-only", "Functions of either recording are shown, marked `new` or `gone`."),
    ("-q --quiet", "The notes say how far the figures can be trusted. For other programs, give --json."),
    ("--stream --cycles-hist", "Branch records are not compared. --html shows which call paths changed."),
];

#[rustfmt::skip]
pub const SCRIPT: Table = &[
    ("--no-inline --no-demangle --full-source-path --reltime --deltatime", "The text has one form. -F chooses its fields, and --ns its precision."),
    ("--show-mmap-events --show-task-events --show-switch-events --show-lost-events --show-cgroup-events -D --dump-raw-trace", "Only samples are printed. --header says what was lost, and `cpuperf report --by process` lists the processes."),
    ("-v --verbose -I --show-info --header-only", "Give --header, or run `cpuperf report --header-only`."),
    ("-s --script -g --gen-script -l --list", "Pipe the text to your script, or query `cpuperf export --format parquet` with SQL."),
    ("--itrace --insn-trace --call-trace --xed", "Instruction traces are not decoded."),
];
