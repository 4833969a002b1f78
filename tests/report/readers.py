"""Reads exports back with pprof, DuckDB and the Firefox Profiler. `.ci/exports` runs it, in a
directory that has `hostile.rec`, whose answers are in `synthetic.rs`, and a real `real.rec`."""

import collections
import json
import os
import re
import subprocess
import time
import unittest

import duckdb


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def export(recording, kind):
    path = f"{recording}.{kind}"
    run("cpuperf", "export", "--format", kind, "-o", path, f"{recording}.rec")
    return path


def report(recording, *options):
    return json.loads(run("cpuperf", "report", "--json", *options, f"{recording}.rec"))


def pprof_top(path, counter):
    """Each function's self and total."""
    options = ["-top", "-nodefraction=0", "-unit=ns", f"-sample_index={counter}"]
    rows = re.findall(
        r"^ *(\d+)n?s? +\S+% +\S+% +(\d+)n?s? +\S+%  (.*?)(?: \((?:partial-)?inline\))?$",
        run("go", "tool", "pprof", *options, path),
        re.MULTILINE,
    )
    return {name: (int(own), int(total)) for own, total, name in rows}


class Pprof(unittest.TestCase):
    def test_each_counter_is_a_sample_type(self):
        path = export("hostile", "pprof")
        samples = pprof_top(path, "samples")
        self.assertEqual([samples[name] for name in ("main", "hot", "touch")], [(0, 1000), (600, 600), (200, 200)])
        self.assertEqual(list(samples.values()).count((25, 25)), 8)
        self.assertEqual(pprof_top(path, "cpu-clock")["main"], (0, 10**9))
        self.assertEqual(pprof_top(path, "instructions")["main"], (0, 1_500_000))
        self.assertEqual(pprof_top(path, "page-faults")["touch"], (1000, 1000))
        self.assertIn("caveat: 3 samples were lost", run("go", "tool", "pprof", "-comments", path))

    def test_a_real_recording(self):
        path, expected = export("real", "pprof"), report("real")
        samples = pprof_top(path, "samples")
        self.assertEqual(sum(own for own, _ in samples.values()), expected["samples"])
        spin = next(it for it in expected["functions"] if it["name"] == "spin")
        self.assertEqual(samples["spin"], (spin["self"], spin["total"]))
        tags = run("go", "tool", "pprof", "-tags", path)
        self.assertIn(r'=1+1;a,"b"\n 7', tags)
        self.assertNotIn("\x1b", tags)


class DuckDb(unittest.TestCase):
    def test_csv(self):
        query = f"""select count(*), sum(self), max(total), sum("self:page-faults"), min(lost),
            bool_and(complete), count(run) from '{export("hostile", "csv")}'"""
        self.assertEqual(duckdb.execute(query).fetchone(), (11, 1000, 1000, 1000, 3, True, 1))

    def test_csv_and_json_of_a_real_recording(self):
        expected = report("real")
        query = f"select sum(self), count(*) from '{export('real', 'csv')}'"
        self.assertEqual(duckdb.execute(query).fetchone(), (expected["samples"], len(expected["functions"])))
        with open("real.json", "w", encoding="utf-8") as file:
            file.write(run("cpuperf", "report", "--json", "--by", "thread", "real.rec"))
        query = "select sum(it.self) from (select unnest(rows) as it from 'real.json')"
        self.assertEqual(duckdb.execute(query).fetchone(), (expected["samples"],))


class Firefox(unittest.TestCase):
    """Mozilla's `profiler-cli` loads a file with the profiler's own code."""

    def load(self, recording):
        os.environ["PROFILER_CLI_SESSION_DIR"] = os.path.abspath(f"{recording}.session")
        # On a busy machine `load` stops waiting for its daemon, which goes on starting.
        subprocess.run(["profiler-cli", "load", export(recording, "firefox")], capture_output=True)
        self.addCleanup(run, "profiler-cli", "stop")
        for _ in range(60):
            if subprocess.run(["profiler-cli", "status"], capture_output=True).returncode == 0:
                break
            time.sleep(0.5)

    def ask(self, *command):
        return json.loads(run("profiler-cli", *command, "--json"))

    def self_samples(self):
        threads = ",".join(it["threadHandle"] for it in self.ask("thread", "list")["threads"])
        answer = self.ask("thread", "functions", "--thread", threads, "--limit", "0")
        return collections.Counter({it["name"]: it["selfSamples"] for it in answer["functions"]})

    def test_samples_counters_and_caveats(self):
        self.load("hostile")
        self.assertIn("caveat: 3 samples were lost", run("profiler-cli", "thread", "markers", "--list"))
        samples = self.self_samples()
        self.assertEqual((samples.total(), samples["hot"], samples["größe 名前 🔥"]), (1000, 600, 25))
        faults = [it for it in self.ask("counter", "list")["counters"] if it["name"] == "page-faults"]
        self.assertAlmostEqual(sum(sum(it["graph"]) for it in faults), 1000)

    def test_a_real_recording(self):
        self.load("real")
        self.assertEqual(self.self_samples().total(), report("real")["samples"])
        self.assertIn("</script><b>", [it["name"] for it in self.ask("thread", "list")["threads"]])


unittest.main()
