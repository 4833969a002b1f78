"""commands.py [PAGE...]: runs the commands of the README and the manual, as they are printed.

Each page gets a folder with stand-ins for the programs and files that it names. Run it as root, with
cpuperf, perf and Python 3.12 or later on the PATH.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# What is not run here, and why.
LEFT_OUT = {
    r"^(cargo|tools/|CPUPERF_SIMULATE|duckdb)": "another step of CI does that",
    r"^ffx |run\.cpsession|skylake_core": "it needs another machine",
    r"sudo (useradd|groupadd|install|tee|systemctl|cpu-trace)": "it changes the machine",
    r"DEBUGINFOD_URLS": "it uses the network",
}
# With no PMU these must fail as having nothing to count, or no baseline, and not as bad usage.
NEEDS_PMU = r"-e instructions|-M topdown"
# These go on for long, and get Ctrl-C.
ENDLESS = r"--duration|--last|monitor|\./server|sleep 10|-a --per-cgroup"
SET_UP = """
workloads=$1/tests/fixtures/workloads
cc -O2 -g $workloads/stand_in.c -o app
cc -O2 -g -DSERVE $workloads/stand_in.c -o server
for name in old new program; do cp app $name; done
for name in known_work scenes divide controlled waits; do cc -O2 -g -pthread $workloads/$name.c -o $name -ldl; done
cp -r $1/examples .
seq 1000 >data
printf 'all:\\n\\t./app\\n' >Makefile
mkdir -p build/debug fleet recordings release-1.3 release-1.4 web
cpuperf record -q ./app
for name in old new a b recordings/a release-1.3/a release-1.4/a web/a-20250602T0 web/a-20250603T0; do
    cp cpuperf.rec $name.rec
done
for name in profile.pb old.pprof new.pprof; do cpuperf export --format pprof -o $name; done
for name in first second; do perf record -q --no-bpf-event -N -g -o perf.data ./app; done
"""


def commands(page: Path) -> Iterator[str]:
    """Each line of a block of `sh`, and each after a prompt. One in the background takes the next too."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "sh":
            lines = iter(re.findall(r"^\S.*(?:\n +.*)*", block, re.MULTILINE))
        else:
            lines = iter(re.findall(r"^\$ (.*)", block, re.MULTILINE))
        for line in lines:
            yield f"{line} sleep 1; {next(lines)} && kill $! && ! wait $!" if line.endswith("&") else line


def start_service(stack: ExitStack, folder: Path) -> tuple[str, int]:
    """Starts a process in a unit's cgroup. Gives the name of both, and its id."""
    mount = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.MULTILINE)
    assert mount, "cgroup2 is not mounted"
    name = f"manual{os.getpid()}"
    group = Path(mount[1]) / f"{name}.service"
    group.mkdir()
    stack.callback(group.rmdir)
    process = stack.enter_context(subprocess.Popen([shutil.copy(folder / "server", folder / name)]))
    stack.callback(process.kill)
    (group / "cgroup.procs").write_text(str(process.pid))
    return name, process.pid


def failure(command: str, folder: Path) -> str | None:
    """What the command printed, if it failed."""
    is_endless = bool(re.search(ENDLESS, command)) and " & " not in command
    # bash leaves Ctrl-C to the command, and gives its status.
    words = ["bash", "-o", "pipefail", "-c", f"PATH=$PATH:.; trap : INT; {command}"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            process.wait(1 if is_endless else 300)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGINT if is_endless else signal.SIGKILL)
        status = process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        printed = log.read().decode(errors="replace")
    lacks_pmu = re.search(NEEDS_PMU, command) and re.search(r"PMU|main\.json", printed)
    if status == 0 or (is_endless and status == 130) or lacks_pmu:
        return None
    return f"status {status}\n{printed[-2000:]}"


def main(pages: list[Path]) -> int:
    failed = 0
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (files := scratch / "files").mkdir()
        subprocess.run(["sh", "-ec", SET_UP, "sh", ROOT], cwd=files, check=True)
        service, pid = start_service(stack, files)
        for page in pages:
            folder = shutil.copytree(files, scratch / page.stem)
            for printed in commands(page):
                if reason := next((why for it, why in LEFT_OUT.items() if re.search(it, printed)), None):
                    print(f"left out, as {reason}: {printed}")
                    continue
                command = re.sub(r"nginx|postgresql", service, printed.replace("sudo ", ""))
                why = failure(re.sub(r"-p \d+", f"-p {pid}", command), folder)
                print(f"FAILED in {page.name}: {printed}\n{why}" if why else f"ok: {printed}", flush=True)
                failed += bool(why)
    return min(failed, 1)


sys.exit(main([Path(it) for it in sys.argv[1:]] or [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]))
