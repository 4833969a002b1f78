"""matrix.py CPUPERF [--perf] [PYTHON...]: records one 3:1 split in every language, with no options.

It prints a row for each, and fails unless 99% of the stacks are whole and the two functions lead
the report at 75% and 25%. With --perf, a last column says how much of the same perf gets right.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[1] / "fixtures" / "workloads"
SECONDS = "2"
# A runtime's start is in neither function, so it needs a longer run to be negligible.
RUNTIME_SECONDS = 12
# The JVM has one name for every method that it still interprets, as it does `outer`.
CALLED = re.compile(r"(outer|Interpreter)[^;]*;(?:[^;]*;)*?[^;]*\b(heavy|light)\b")


def run(command: str) -> str:
    done = subprocess.run(shlex.split(command), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def programs(pythons: list[str]) -> Iterator[tuple[str, str]]:
    """Builds each program, and gives its title and its command."""
    for title, compiler in [
        ("C, gcc", "gcc"),
        ("C, clang", "clang"),
        ("C, musl", "musl-gcc"),
        ("C++, gcc", "g++ -x c++"),
        ("C++, clang", "clang++ -x c++"),
    ]:
        for suffix, flag in [("", ""), (", static", "-static")]:
            run(f"{compiler} -O2 {flag} -o shares {WORKLOADS}/shares.c")
            yield title + suffix, f"./shares {SECONDS}"
    run(f"rustc -O --edition=2021 -o shares {WORKLOADS}/shares.rs")
    yield "Rust", f"./shares {SECONDS}"
    for title, flag in [("Go", ""), ("Go, stripped", "'-ldflags=-s -w'")]:
        run(f"go build {flag} -o goshares {WORKLOADS}/shares.go")
        yield title, f"./goshares {SECONDS}"
    for python in pythons:
        version = run(f"{python} -V").rsplit(".", 1)[0]
        yield f"C{version}", f"{python} {WORKLOADS}/shares.py {RUNTIME_SECONDS / 4}"
    yield "Node", f"node {WORKLOADS}/shares.cjs {RUNTIME_SECONDS}"
    run(f"javac -d . {WORKLOADS}/Shares.java")
    yield "Java", f"java Shares {RUNTIME_SECONDS}"


def called_share(stacks: list[tuple[str, int]]) -> float:
    """The percentage of samples that are in `heavy` or `light`, by name, below their caller."""
    right = sum(count for stack, count in stacks if CALLED.search(stack))
    return 100 * right / sum(count for _, count in stacks)


def by_perf(command: str) -> float:
    run(f"perf record -q -N -F 199 --call-graph dwarf -o perf.data {command}")
    samples = run("perf script -i perf.data --no-inline -F ip,sym").strip().split("\n\n")
    return called_share([(";".join(reversed(sample.splitlines())), 1) for sample in samples])


def check_diff(cpuperf: str, runtime: str, script: str) -> None:
    """The same script in two folders has the same functions."""
    for folder in ("one", "two"):
        run(f"install -D {WORKLOADS}/{script} {folder}/{script}")
        run(f"{cpuperf} record -o {folder}.rec -- {runtime} {Path(folder, script).resolve()} 0.3")
    rows = [row for row in run(f"{cpuperf} diff --limit 0 one.rec two.rec").splitlines() if "heavy (" in row]
    if len(rows) != 1 or re.search(r"\b(new|gone)\b", rows[0]):
        sys.exit(f"diff does not match {script} across folders: {rows}")


def main() -> int:
    cpuperf, *rest = sys.argv[1:]
    cpuperf, failed = os.path.abspath(cpuperf), False
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        pythons = [word for word in rest if word != "--perf"]
        check_diff(cpuperf, "node", "shares.cjs")
        for python in pythons[:1]:
            check_diff(cpuperf, python, "shares.py")
        for title, command in programs(pythons):
            run(f"{cpuperf} record -- {command}")
            report = json.loads(run(f"{cpuperf} report --json"))
            whole = 100 - 100 * report["cut_short"] / report["samples"]
            first, second = report["functions"][:2]
            heavy, light = (100 * row["self"] / report["samples"] for row in (first, second))
            folded = run(f"{cpuperf} export --format folded -e samples").splitlines()
            lines = (line.rsplit(" ", 1) for line in folded if not line.startswith("#"))
            called = called_share([(stack, int(count)) for stack, count in lines])
            is_right = (
                whole >= 99
                and called >= 94
                and "heavy" in first["name"]
                and "light" in second["name"]
                and max(abs(heavy - 75), abs(light - 25)) <= 3
            )
            failed |= not is_right
            shares = [whole, heavy, light, called] + ([by_perf(command)] if "--perf" in rest else [])
            cells = " | ".join(f"{share:.1f}%" for share in shares)
            print(f"| {title} | {cells} |{'' if is_right else ' FAILED'}", flush=True)
    return int(failed)


sys.exit(main())
