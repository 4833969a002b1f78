"""usage: queries.py [--time] ENGINE...

Records a small fleet, and holds the manual's queries to cpuperf's own figures in each engine:
DuckDB, ClickHouse or Spark. With --time, it only times them on the files under ./fleet.
"""

import importlib
import json
import math
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manual import ROOT, statements

Rows = list[tuple[Any, ...]]
# Each host has its own rate, and each release its own build.
HOSTS = [("web-1", "1.3", 199), ("web-2", "1.3", 499), ("web-3", "1.4", 299)]


def connect(engine: str) -> Callable[[str], Rows]:
    if engine == "DuckDB":
        database = importlib.import_module("duckdb").connect()
        return lambda sql: list(database.execute(sql).fetchall())
    if engine == "Spark":
        builder = importlib.import_module("pyspark.sql").SparkSession.builder.master("local[*]")
        for key in ["spark.driver.bindAddress", "spark.driver.host"]:
            builder = builder.config(key, "127.0.0.1")
        spark = builder.config("spark.ui.enabled", "false").getOrCreate()
        return lambda sql: [tuple(row) for row in spark.sql(sql).collect()]
    session = importlib.import_module("chdb.session").Session()
    session.query("SET output_format_json_quote_64bit_integers = 0")
    return lambda sql: [
        tuple(json.loads(line))
        for line in session.query(sql, "JSONCompactEachRow").bytes().splitlines()
    ]


def cpuperf(words: str) -> str:
    done = subprocess.run(["cpuperf", *words.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def record_fleet() -> None:
    for host, release, rate in HOSTS:
        flags = {"1.3": ["-O2"], "1.4": ["-O1", "-Dlight=added"]}[release]
        source = ROOT / "tests/fixtures/workloads/shares.c"
        subprocess.run(["cc", *flags, source, "-o", "checkout"], check=True)
        options = f"--host {host} --label release={release} -F {rate} -e page-faults --every 0.4"
        cpuperf(f"monitor --profiles rec/{release}/{host} {options} -- ./checkout 1")
        Path(f"fleet/{host}").mkdir(parents=True)
        cpuperf(f"export rec/{release}/{host} -o fleet/{host}/all.parquet")


def assert_close(found: dict[Any, float], expected: dict[Any, float]) -> None:
    assert found and found.keys() == expected.keys(), (found, expected)
    assert all(math.isclose(found[key], expected[key]) for key in found), (found, expected)


def check(run: Callable[[str], Rows], queries: list[str]) -> None:
    top, by_host, grew, missed, folded = map(run, queries)

    report = json.loads(cpuperf("report --json rec"))
    own = {(it["name"], it["library"]): it for it in report["functions"] if it["self"]}
    assert len(top) == min(len(own), 20) and top[0][0] == "heavy"
    for function, library, seconds, samples in top:
        expected = own[function, library]
        assert samples == expected["self"]
        assert math.isclose(seconds * 1e9, expected["counters"]["cpu-clock"]["self"])

    hosts: dict[Any, float] = {}
    for host, release, _ in HOSTS:
        rows = json.loads(cpuperf(f"report --json -t checkout rec/{release}/{host}"))["functions"]
        hosts[host] = sum(it["counters"]["cpu-clock"]["self"] for it in rows) / 1e9
    assert_close(dict((host, seconds) for host, seconds in by_host), hosts)

    diff = json.loads(cpuperf("diff --json --per-second rec/1.3 rec/1.4"))["functions"]
    changes = {it["name"]: it["self"]["time"] for it in diff}
    for function, before, after in (row for row in grew if row[0] in ("heavy", "added")):
        expected = {side: changes[function][side] / 1e9 for side in ("before", "after")}
        assert_close({"before": before, "after": after}, expected)
    assert "added" in [row[0] for row in grew[:2]], grew

    total = next(it["total"] for it in report["events"] if it["name"] == "cpu-clock")
    parts = {part: seconds for part, seconds in missed}
    assert math.isclose(sum(parts.values()), total / 1e9), (parts, total)

    stacks: Counter[str] = Counter()
    for line in cpuperf("export --format folded -e cpu-clock rec").splitlines():
        stack, weight = line.rsplit(" ", 1)
        if not line.startswith("#") and "+0x" not in stack:
            stacks[stack.split(";", 1)[1]] += int(weight)
    assert stacks and {stack: weight for stack, weight in folded if "+0x" not in stack} == stacks
    assert sum(weight for _, weight in folded) == round(parts["in samples"] * 1e9)


def main(words: list[str]) -> None:
    if "--time" not in words:
        record_fleet()
    for engine in (word for word in words if word != "--time"):
        run, (view, *queries) = connect(engine), statements(engine)
        run(view)
        if "--time" not in words:
            check(run, queries)
            print(f"{engine} gives the report's figures")
            continue
        for sql in queries:
            began, used = time.monotonic(), time.process_time()
            rows = len(run(sql))
            took, used = time.monotonic() - began, time.process_time() - used
            print(f"{engine}: {rows} rows in {took:.1f} s, with {used:.1f} s of this process's CPU")


if __name__ == "__main__":
    main(sys.argv[1:])
