"""Checks against other people's work: upstream's specs and capture, and Perfetto's FXT reader.

It needs cpuperf on PATH, CPUPERF_CORPUS, and PERFETTO_ENGINE (the path of engine_bundle.js).
"""

import collections
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORPUS = Path(os.environ["CPUPERF_CORPUS"]).resolve() / "cpspec"
RAW_TEST = CORPUS / "raw-test/raw-test.cpsession"


def run(*command, cwd=None):
    done = subprocess.run(command, capture_output=True, cwd=cwd)
    assert done.returncode == 0, (command, done.stderr.decode())
    return done.stdout


def later_spelling(cell):
    """The events that a cell of SOURCES.md lists, as `cpuperf check` should give them."""
    events = []
    for name, rate, flags in re.findall(r"`([\w:]+)@(\d+)\[(.*?)\]`", cell):
        name = name.replace("arch:branches_retired", "arch:branch_instructions_retired")
        events.append((name, int(rate), flags.replace("timebase0", "").replace(",", " ").split()))
    if "timebase0" in cell:
        events[0][2].append("timebase")
    return events


class Corpus(unittest.TestCase):
    def test_the_capture_prints_byte_for_byte(self):
        expected = RAW_TEST.with_name("raw-expected-output.txt").read_bytes()
        self.assertEqual(run("cpuperf_print", f"--session={RAW_TEST}", "--quiet"), expected)

    def test_every_spec_passes_check_as_listed(self):
        table = (CORPUS / "SOURCES.md").read_text().split("## Expected parse")[1]
        rows = [[cell.strip() for cell in row.split("|")] for row in re.findall(r"\| (`.*\.cpspec.*) \|", table)]
        self.assertCountEqual([CORPUS / row[0].strip("`") for row in rows], CORPUS.glob("*/*.cpspec"))
        for file, _, model, name, mode, events, size, duration, iterations, prefix in rows:
            with self.subTest(file):
                path, prefix = CORPUS / file.strip("`"), prefix.strip("`")
                checked = json.loads(run("cpuperf", "check", "--json", "--model", model, path))
                seen = [(it["name"], it["rate"], it["flags"]) for it in checked.pop("events")]
                self.assertEqual(seen, later_spelling(events))
                expected = {
                    "config_name": name.strip("`"),
                    "model_name": model,
                    "mode": mode,
                    "buffer_size_in_mb": int(size),
                    "duration": int(duration),
                    "num_iterations": int(iterations),
                    "output_path_prefix": prefix,
                    "session_result_spec_path": prefix + ".cpsession",
                }
                self.assertEqual(checked, expected)
                run("cpuperf", "check", path)


class Perfetto(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def tracks(self, source):
        """Each track's (nanoseconds, value) points, as Perfetto reads the export of `source`."""
        run("cpuperf", "export", "--format", "fxt", "-o", self.dir / "out.fxt", source)
        engine = os.environ["PERFETTO_ENGINE"]
        trace = json.loads(run("node", HERE / "perfetto.js", engine, self.dir / "out.fxt"))
        self.assertEqual((trace["errors"], trace["processes"]), ([], ["cpu"]))
        self.marks = trace["marks"]
        tracks = collections.defaultdict(list)
        for name, time, value in trace["points"]:
            tracks[name].append((time, value))
        return tracks

    def test_upstreams_capture_has_a_point_for_each_record(self):
        expected = {"package_temperature:value:1": 40}
        for counter_id, samples in enumerate([39, 137, 14, 54], 1):
            points = {"pc": samples, "aspace": samples, "samples/s": samples - 1, "rate": 1}
            expected |= {f"instructions_retired:{key}:{counter_id}": n for key, n in points.items()}
        self.assertEqual({name: len(it) for name, it in self.tracks(RAW_TEST).items()}, expected)
        self.assertIn("fixed:instructions_retired: the rate was not saved", " ".join(self.marks))

    def test_the_known_capture_has_its_times_and_rates(self):
        self.assertEqual(
            self.tracks(HERE / "../fixtures/released/capture/known.cpsession")["llc_misses:rate:1"],
            [(1_002_000_000, 5000), (1_004_000_000, 7500), (1_008_000_000, 1000)],
        )

    def test_a_capture_made_here_adds_up_to_what_it_prints(self):
        spec = HERE.parents[1] / "examples/specs/faults-over-time.cpspec"
        run("cpuperf", f"--spec-file={spec}", cwd=self.dir)
        session = self.dir / "faults.cpsession"
        tracks = self.tracks(session)
        printed = run("cpuperf_print", f"--session={session}").decode()
        self.assertIn(": PC: ", printed)
        for cpu, records in re.findall(r"Trace (\d+)\n-+\n(.*?)\n\n", printed, re.DOTALL):
            counter_id = int(cpu) + 1
            self.assertEqual(len(tracks[f"cpu-clock:pc:{counter_id}"]), records.count(": PC: "))
            # The first count has no interval, and the last interval ends at the last time record.
            counts = [int(it) for it in re.findall(r"Count: Event 0x2801, (\d+)", records)]
            rates = tracks[f"page-faults:rate:{counter_id}"]
            ends = [time for time, _ in rates[1:]] + [int(re.findall(r"Time: (\d+)", records)[-1])]
            area = sum(rate * (end - time) / 1e9 for (time, rate), end in zip(rates, ends))
            self.assertAlmostEqual(area, sum(counts[1:]), delta=0.01)

    def test_a_recording_has_a_point_for_each_sample(self):
        recording, busy = self.dir / "out.rec", "sum(range(10_000_000))"
        hostile = "</script>\x1b[2J\n名前" + "é" * 40_000
        run("cpuperf", "record", "-e", "cpu-clock", "-c", "1000000", "-o", recording, "--", "python3", "-c", busy, hostile)
        samples = json.loads(run("cpuperf", "report", "--json", recording))["samples"]
        total = self.tracks(recording)["cpu-clock:count:0"]
        self.assertEqual((len(total), total[-1][1]), (samples, samples * 1_000_000))
        self.assertTrue(any(f"samples: {samples} kept" in mark for mark in self.marks))
        self.assertTrue(any(r"</script>\u{1b}[2J\n名前" in mark for mark in self.marks))

    def test_a_wall_recording_has_the_reports_states(self) -> None:
        recording, fxt = self.dir / "out.rec", self.dir / "out.fxt"
        program = "import time; sum(range(5_000_000)); time.sleep(0.5); sum(range(5_000_000))"
        run("cpuperf", "record", "--wall", "-o", recording, "--", "python3", "-c", program)
        run("cpuperf", "export", "-o", fxt, recording)
        trace = json.loads(run("node", HERE / "perfetto.js", os.environ["PERFETTO_ENGINE"], fxt))
        self.assertEqual(trace["errors"], [])
        thread = json.loads(run("cpuperf", "report", "--json", recording))["threads"][0]
        states = {state: time for tid, state, time in trace["states"] if tid == thread["tid"]}
        for state, name in (("Running", "running"), ("R", "preempted"), ("S", "blocked")):
            self.assertAlmostEqual(states.get(state, 0), thread[name], delta=0.02 * thread["wall-time"], msg=name)
        waits = [it for it in trace["waits"] if it[0] == "[blocked: clock_nanosleep]"]
        self.assertGreater(sum(length for _, length, _ in waits), 0.49e9)
        self.assertIn("clock_nanosleep < ", waits[0][2])


unittest.main()
