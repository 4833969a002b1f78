"""deep.py CPUPERF: records programs whose stacks are deeper than the copy, with no options.

It prints a row for each, and fails unless 98% of the stacks are whole or inferred. Where two callers
take turns above a 200 KiB frame, it fails if over 1% of the samples go to the wrong one. Run it as root.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
QUERY = "select count(*) from generate_series(1, 1500000) i where md5(i::text) ~ '^(a|b)+.*[0-9]{3}f'"
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]


def run(*command: str | Path, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def record(cpuperf: str, *command: str | Path, text: str = "") -> tuple[float, float, float]:
    """The percentages of the samples that are inferred, cut short, and under the wrong caller."""
    run(cpuperf, "record", "--", *command, text=text)
    report = json.loads(run(cpuperf, "report", "--json"))
    inferred = sum(gap["amount"] for gap in report["gaps"] if gap["kind"] == "inferred-callers")
    folded = run(cpuperf, "export", "--format", "folded", "-e", "samples").splitlines()
    crossed = ("left;huge;right_leaf", "right;huge;left_leaf")
    wrong = sum(int(line.split()[-1]) for line in folded if any(it in line for it in crossed))
    share = 100 / report["samples"]
    return inferred * share, report["cut_short"] * share, wrong * share


def check(title: str, shares: tuple[float, float, float], most_cut: float) -> bool:
    inferred, cut, wrong = shares
    is_right = cut <= most_cut and wrong <= 1
    cells = " | ".join(f"{it:.1f}%" for it in (max(100 - inferred - cut, 0), inferred, cut, wrong))
    print(f"| {title} | {cells} |{'' if is_right else ' FAILED'}", flush=True)
    return is_right


def main() -> int:
    cpuperf = os.path.abspath(sys.argv[1])
    metadata = run("cargo", "metadata", "--locked", "--format-version=1", f"--manifest-path={ROOT}/Cargo.toml")
    crate = next(it for it in json.loads(metadata)["packages"] if it["name"] == "regex-syntax")
    # A long job, as a busy machine can delay the first reading of a thread's stack by 150 ms.
    rustc = ["rustc", "-O", "-g", "--edition=2021", "--crate-type=lib", "--cap-lints=allow"]
    rustc += ['--cfg=feature="std"', crate["targets"][0]["src_path"]]
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        run("chown", "postgres", ".")
        run(*AS_POSTGRES, programs / "initdb", "--no-sync", "data")
        postgres = [*AS_POSTGRES, str(programs / "postgres"), "--single", "-D", "data", "postgres"]
        turns = ROOT / "tests/fixtures/workloads/turns.c"
        run("gcc", "-O2", "-fno-stack-clash-protection", "-o", "turns", turns)
        results = [
            check("`rustc -O -g`, on the `regex-syntax` crate", record(cpuperf, *rustc), 2),
            check("PostgreSQL, a regex query", record(cpuperf, *postgres, text=QUERY), 2),
        ]
        for turn, most_cut in [(1, 100), (10, 100), (300, 15)]:
            shares = record(cpuperf, "./turns", "3", str(turn / 1000))
            results.append(check(f"Turns of {turn} ms", shares, most_cut))
    return int(not all(results))


sys.exit(main())
