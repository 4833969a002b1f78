"""beside_perf.py CPUPERF: checks real programs' profiles against perf's, and their size.

Both tools watch the same run, so they can differ only by sampling error.
"""

import collections
import json
import os
import re
import subprocess
import sys
import tempfile

TOLERANCE = 3.0  # percentage points
CPUPERF = os.path.abspath(sys.argv[1])
PYTHON = """
import json, re, time, zlib
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
while time.process_time() < 5:
    text = json.dumps([{"key": i, "text": str(i) * 9} for i in range(20000)])
    sorted(json.loads(text), key=lambda row: row["text"])
    re.findall(r"\\d{5}", text), zlib.compress(text.encode(), 9), fib(26)
"""
CRATE = "use std::collections::*;\n" + "".join(
    f"pub fn f{n}(a: Vec<[u8; {n}]>) -> String {{ let mut m = BTreeMap::new();"
    f' for x in a {{ *m.entry(x).or_insert(0) += 1 }} format!("{{m:?}}") }}\n'
    for n in range(1, 25)
)


def run(*words, **options):
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def key(name):
    """Demanglers disagree about spaces, crate hashes, parameters and symbol versions."""
    name = name.replace("(anonymous namespace)", "{anonymous}")
    return re.sub(r"\[[0-9a-f]+\]|::h[0-9a-f]{16}|\.llvm\.\d+|@@?GLIBC.*|\(.*|\s", "", name)


def perf_shares():
    """The share of each function, over every process but cpuperf."""
    lines = run("perf", "script", "-i", "perf.data", "-G", "--no-inline", "--no-demangle", "-F", "pid,ip,sym")
    rows = [line.split(None, 2) for line in lines.splitlines()]
    # cpuperf was started first, and so has the first sample.
    names = [row[2] for row in rows if row[0] != rows[0][0]]
    counts = collections.Counter(map(key, run("c++filt", input="\n".join(names)).splitlines()))
    del counts["[unknown]"]
    return {name: 100 * count / len(names) for name, count in counts.most_common(10)}


def compare(*command):
    perf = "perf record -q -o perf.data --no-bpf-event -N -m 8M -e cpu-clock -F 997 --call-graph dwarf --"
    run(*perf.split(), CPUPERF, "record", "-e", "cpu-clock", "--", *command)
    report = json.loads(run(CPUPERF, "report", "--json"))
    ours = collections.Counter()
    for function in report["functions"]:
        ours[key(function["name"])] += 100 * function["self"] / report["samples"]
    theirs = perf_shares()
    print("  perf  cpuperf")
    for name, share in theirs.items():
        print(f"{share:6.2f} {ours[name]:8.2f}  {name[:90]}")
    assert len(theirs) == 10 and report["samples"] > 1000
    assert all(abs(ours[name] - share) <= TOLERANCE for name, share in theirs.items())
    # A small share would be within the tolerance of nothing at all.
    assert sum(ours[name] for name in theirs) >= 0.75 * sum(theirs.values())
    return os.path.getsize("cpuperf.rec") / report["samples"]


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    size = compare("/usr/bin/python3", "-c", PYTHON)
    print(f"python3: {size:.1f} bytes a sample")
    assert size <= 100

    run("cargo", "init", "-q", "--lib", "--vcs=none", "--name=small")
    with open("src/lib.rs", "w") as source:
        source.write(CRATE)
    os.environ.update(RUSTC_WRAPPER="", CARGO_TARGET_DIR="target")
    print(f"cargo build: {compare('cargo', 'build', '-q', '--release'):.1f} bytes a sample")
