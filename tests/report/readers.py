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


def own_by(key: str) -> dict[int, int]:
    """The samples that `annotate` gives each `address` or `line` of `divide`."""
    annotation = json.loads(run("cpuperf", "annotate", "--json", "divide", "divide.rec"))
    rows = annotation["instructions" if key == "address" else "lines"]
    return {row[key]: row["self"] for row in rows if row["self"]}


class Pprof(unittest.TestCase):
    def test_each_counter_is_a_sample_type(self):
        path = export("hostile", "pprof")
        samples = pprof_top(path, "samples")
        self.assertEqual([samples[name] for name in ("main", "hot", "touch")], [(0, 1000), (600, 600), (200, 200)])
        self.assertEqual(list(samples.values()).count((25, 25)), 8)
        self.assertEqual(pprof_top(path, "cpu-clock")["main"], (0, 10**9))
        self.assertEqual(pprof_top(path, "instructions")["main"], (0, 1_500_000))
        self.assertEqual(pprof_top(path, "page-faults")["touch"], (1000, 1000))
        self.assertIn("caveat: cpu-clock: 3 samples were lost", run("go", "tool", "pprof", "-comments", path))

    def test_waits(self):
        path = export("waiting", "pprof")
        self.assertEqual(pprof_top(path, "wall-time")["main"], (0, 1_225_000_000))
        self.assertEqual(pprof_top(path, "blocked")["take_lock"], (0, 800_000_000))
        self.assertEqual(pprof_top(path, "preempted")["[preempted]"], (5_000_000, 5_000_000))
        self.assertIn("Type: wall-time", run("go", "tool", "pprof", "-top", path))

    def test_a_real_recording(self):
        path, expected = export("real", "pprof"), report("real")
        samples = pprof_top(path, "samples")
        self.assertEqual(sum(own for own, _ in samples.values()), expected["samples"])
        spin = next(it for it in expected["functions"] if it["name"] == "spin")
        self.assertEqual(samples["spin"], (spin["self"], spin["total"]))
        tags = run("go", "tool", "pprof", "-tags", path)
        self.assertIn(r'=1+1;a,"b"\n 7', tags)
        self.assertNotIn("\x1b", tags)

    def test_its_disassembly_has_our_counts(self) -> None:
        options = ["-disasm=divide", "-sample_index=samples"]
        text = run("go", "tool", "pprof", *options, export("divide", "pprof"))
        rows = re.findall(r"^ +(\d+) +\S+ +([0-9a-f]+): ", text, re.MULTILINE)
        self.assertEqual({int(address, 16): int(own) for own, address in rows}, own_by("address"))


class PprofAsASource(unittest.TestCase):
    """Go's own profiles, which `profiled.go` wrote."""

    def ours(self, path, counter):
        functions = json.loads(run("cpuperf", "report", "--json", path))["functions"]
        return {it["name"]: (it["counters"][counter]["self"], it["counters"][counter]["total"]) for it in functions}

    def test_every_function_has_pprofs_figures(self):
        self.assertEqual(self.ours("cpu.pprof", "cpu"), pprof_top("cpu.pprof", "cpu"))
        objects = {name: pair for name, pair in self.ours("heap.pprof", "alloc_objects").items() if pair[1]}
        self.assertEqual(objects, pprof_top("heap.pprof", "alloc_objects"))

    def test_the_top_ten_have_pprofs_shares(self):
        theirs = re.findall(r"^ *\S+ +(\S+)% +\S+% +\S+ +(\S+)%  (\S+)", run("go", "tool", "pprof", "-top", "-nodefraction=0", "cpu.pprof"), re.M)
        theirs = [(name, float(own), float(total)) for own, total, name in theirs if name != "Name" and own != "flat"]
        rows = [line.split() for line in run("cpuperf", "report", "--limit", "10", "cpu.pprof").splitlines()]
        ours = [(it[-1], float(it[0][:-1]), float(it[1][:-1])) for it in rows if it and it[0].endswith("%")]
        self.assertEqual([it[0] for it in ours], [it[0] for it in theirs[:10]])
        for got, expected in zip(ours, theirs):
            for place in (1, 2):
                self.assertAlmostEqual(got[place], expected[place], delta=0.06, msg=got[0])

    def test_our_export_reads_back(self):
        path = export("real", "pprof")
        back, first = json.loads(run("cpuperf", "report", "--json", path)), report("real")
        # The export escapes the line end in the program's name.
        tables = [[{**it, "library": it["library"].replace("\n", r"\n")} for it in one["functions"]] for one in (back, first)]
        self.assertCountEqual(*tables)
        self.assertEqual([it for it in back["gaps"] if it["kind"] != "not-in-format"], first["gaps"])

    def test_an_export_that_pprof_cut_down_loses_our_totals(self):
        run("go", "tool", "pprof", "-proto", "-focus=hot", "-output=hot.pb.gz", export("hostile", "pprof"))
        cut = json.loads(run("cpuperf", "report", "--json", "hot.pb.gz"))
        self.assertEqual((cut["samples"], cut["lost"], cut["coverage"]), (600, None, None))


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
        self.assertIn("caveat: cpu-clock: 3 samples were lost", run("profiler-cli", "thread", "markers", "--list"))
        samples = self.self_samples()
        self.assertEqual((samples.total(), samples["hot"], samples["größe 名前 🔥"]), (1000, 600, 25))
        faults = [it for it in self.ask("counter", "list")["counters"] if it["name"] == "page-faults"]
        self.assertAlmostEqual(sum(sum(it["graph"]) for it in faults), 1000)

    def test_source_and_assembly_views_get_lines_and_symbols(self) -> None:
        self.load("divide")
        functions = self.ask("thread", "functions")["functions"]
        handle = next(it["functionHandle"] for it in functions if it["name"] == "divide")
        # With no server for the files, the views still say what they would ask one for.
        views = self.ask("function", "annotate", handle, "--mode", "all", "--symbol-server", "none:")
        lines = {it["lineNumber"]: it["selfSamples"] for it in views["srcAnnotation"]["lines"]}
        self.assertEqual(lines[14], own_by("line")[14])
        symbols = re.findall(r"^(\w+) (\w+) T divide$", run("nm", "-S", "divide"), re.MULTILINE)
        self.assertEqual(
            [(it["symbolAddress"], it["functionSize"]) for it in views["asmAnnotations"]],
            [(int(address, 16), int(size, 16)) for address, size in symbols],
        )

    def test_a_profile_with_merged_samples_and_no_times(self):
        run("cpuperf", "export", "--format", "pprof", "-o", "merged.rec", "hostile.rec")
        self.load("merged")
        # The profiler drops weights when it merges threads, so this asks about one.
        first = self.ask("thread", "functions", "--thread", "t-0")["functions"][0]
        self.assertEqual((first["name"], first["selfSamples"]), ("hot", 600))

    def test_waits_are_milliseconds_off_the_cpu_and_markers_with_stacks(self):
        self.load("waiting")
        functions = self.ask("thread", "functions", "--thread", "t-0", "--limit", "0")["functions"]
        totals = {it["name"]: it["totalSamples"] for it in functions}
        for name, milliseconds in (("take_lock", 800), ("read_pipe", 400), ("compute", 25), ("[preempted]", 5)):
            self.assertAlmostEqual(totals[name], milliseconds, places=3)
        self.assertAlmostEqual(self.ask("thread", "list")["threads"][0]["cpuMs"], 25, delta=1)
        markers = self.ask("thread", "markers", "--thread", "t-0", "--search", "blocked", "--list")["flatMarkers"]
        waits = [(it["name"], it["start"], it["duration"], it["category"]) for it in markers if it["markerType"] == "wait"]
        self.assertEqual(waits[:2], [("[blocked: futex]", 0, 800, "Blocked"), ("[blocked: read]", 800, 200, "Blocked")])
        handle = next(it["handle"] for it in markers if it["name"] == "[blocked: futex]")
        self.assertIn("take_lock", run("profiler-cli", "marker", "stack", handle))

    def test_a_real_recording(self):
        self.load("real")
        self.assertAlmostEqual(self.self_samples().total(), report("real")["samples"])
        self.assertIn("</script><b>", [it["name"] for it in self.ask("thread", "list")["threads"]])


unittest.main()
