"""Prometheus scrapes a monitor of cgroups with hostile names. It needs root and ./known_work."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from manual import blocks

PAGES = 40_000
HOSTILE = [b'a"} 1 #', b"back\\slash\\n", b"\x1b[2J\t", b"\xff\xfe", b"\xff\xfd", "名前 {}".encode()]
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str) -> bytes:
    with LOCAL.open(url) as answer:
        return bytes(answer.read())


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_for(what: str, find: Callable[[], list[Any]]) -> list[Any]:
    for _ in range(1200):
        try:
            if found := find():
                return found
        except OSError:
            pass
        time.sleep(0.1)
    raise TimeoutError(what)


def start(stack: ExitStack, words: list[str]) -> None:
    process = stack.enter_context(subprocess.Popen(words))
    stack.callback(process.terminate)


def make_cgroups(stack: ExitStack) -> Path:
    mounts = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.MULTILINE)
    assert mounts, "cgroup2 is not mounted"
    outer = Path(mounts[1]) / f"cpuperf-scrape-{os.getpid()}"
    for group in [outer, outer / "load", *(outer / os.fsdecode(name) for name in HOSTILE)]:
        group.mkdir()
        stack.callback(group.rmdir)
    return outer


def check_scrapes(stack: ExitStack) -> None:
    outer, ours, theirs = make_cgroups(stack), free_address(), free_address()
    options = f"--listen {ours} -G /{outer.name} --per-cgroup --profiles scraped --every 2"
    start(stack, ["cpuperf", "monitor", *options.split()])
    job = {"job_name": "cpuperf", "static_configs": [{"targets": [ours]}]}
    config = {"global": {"scrape_interval": "100ms"}, "scrape_configs": [job]}
    Path("prometheus.yml").write_text(json.dumps(config))
    options = "--config.file=prometheus.yml --storage.tsdb.path=data --log.level=error"
    start(stack, ["prometheus", f"--web.listen-address={theirs}", *options.split()])

    def query(text: str, at: float | None = None) -> list[Any]:
        fields = urllib.parse.urlencode({"query": text, "time": at or time.time()})
        return list(json.loads(get(f"http://{theirs}/api/v1/query?{fields}"))["data"]["result"])

    faults = f'cpuperf_events_total{{event="page-faults",cgroup="/{outer.name}/load"}}'
    wait_for("a scrape", lambda: query(faults))
    load = f"echo $$ >{outer}/load/cgroup.procs; exec ./known_work bursts {PAGES}"
    subprocess.run(["sh", "-c", load], check=True, stdout=subprocess.DEVNULL)
    ended = time.time()
    # increase() extrapolates past the first and last scrapes, which matters less over many.
    latest = f"timestamp({faults}) > {ended + 6}"
    at = float(wait_for("later scrapes", lambda: query(latest))[0]["value"][1])
    increase = float(query(f"increase({faults}[5m])", at)[0]["value"][1])
    print(f"increase() gives {increase:.0f} faults for {PAGES} pages")
    assert abs(increase / PAGES - 1) < 0.02

    text = get(f"http://{ours}/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    groups = {it["metric"]["cgroup"] for it in query('cpuperf_events_total{event="page-faults"}')}
    for name in ['a"} 1 #', "back\\slash\\n", "\\u{1b}[2J\\t", "\ufffd\ufffd", "名前 {}"]:
        assert f"/{outer.name}/{name}" in groups, (name, groups)
    assert not query('resets({__name__="cpuperf_events_total"}[5m]) > 0')
    for selector in re.findall(r"cpuperf_\w+\{[^}]*\}", blocks("monitor.md", "yaml")[1]):
        assert query(selector), f"an alert needs {selector} from the start"


def check_manual() -> None:
    """This machine may have no PMU and loses no samples, so these run on made-up series."""
    Path("scrape.yml").write_text(blocks("monitor.md", "yaml")[0])
    subprocess.run(["promtool", "check", "config", "scrape.yml"], check=True)
    Path("rules.yml").write_text(blocks("monitor.md", "yaml")[1])
    series = {
        'cpuperf_events_total{event="cycles",cgroup="/a"}': "0+100x20",
        'cpuperf_events_total{event="instructions",cgroup="/a"}': "0+250x20",
        'cpuperf_gaps_total{kind="lost-samples",instance="lossy"}': "0 0 0 0 0 0 0 0 7 7 7",
        'cpuperf_gaps_total{kind="lost-samples",instance="fine"}': "0+0x20",
    }
    ipc = [{"labels": '{cgroup="/a"}', "value": 2.5}]
    alerts = [{"exp_labels": {"kind": "lost-samples", "instance": "lossy"}}]
    test = {
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "interval": "1m",
        "promql_expr_test": [
            {"expr": blocks("monitor.md", "promql")[0], "eval_time": "10m", "exp_samples": ipc}
        ],
        "alert_rule_test": [
            {"alertname": "CpuperfLostSamples", "eval_time": "10m", "exp_alerts": alerts}
        ],
    }
    Path("test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", "test.yml"], check=True)


if __name__ == "__main__":
    with ExitStack() as started:
        check_scrapes(started)
    check_manual()
