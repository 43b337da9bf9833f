#!/usr/bin/env python3
"""Times the whole `lakereflex convert` process beside its peers or at two sizes, or measures its peak memory.

See docs/benchmarks.md. Build with `cargo build --release --workspace` first, and run nothing else meanwhile.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import workloads
from inputs import ROOT, SHAPES, workload
from peers import PEERS

LAKEREFLEX = ROOT / "target" / "release" / "lakereflex"
# A peer this much slower than the fastest in its first run is not run again.
OUT_OF_THE_RACE = 1.6
GIVE_UP = "20s"
SET_ASIDE = 3


@dataclass
class Run:
    seconds: float
    peak_mb: float
    size: int = 0


def measure(
    command: list[str | Path], folder: str, env: dict[str, str] | None = None, statuses: tuple[int, ...] = (0,)
) -> tuple[Run, dict]:
    """A child's peak memory counts from this process's, which is why nothing large is imported here."""
    start = time.perf_counter()
    warnings = subprocess.DEVNULL if SET_ASIDE in statuses else None
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=warnings) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in statuses:
        raise RuntimeError(f"{command} failed")
    return Run(seconds, usage.ru_maxrss * 1024 / 1e6), json.loads(output)


def size_of(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def run_ours(source: Path | str, records: int, *options: str, to: str = "t", env: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        run, report = measure(
            [LAKEREFLEX, "convert", source, "--to", to, "--table", Path(to).name, "--json", *options], folder, env
        )
        run.size = size_of(folder)
    if (report["records"], report["rejected"]) != (records, 0):
        raise RuntimeError(f"{source} has {records} records, but the report is {report}")
    return run


def run_peer(peer: str, source: Path, *options: str) -> Run | None:
    """`None` if it fails, or is so slow that it is stopped."""
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = ["timeout", GIVE_UP, sys.executable, ROOT / "benches" / "peers.py", peer]
        try:
            run, report = measure([*command, source, "out.parquet", *options], folder)
        except RuntimeError:
            return None
        return Run(report["seconds"], run.peak_mb, size_of(folder)) if "seconds" in report else None


def median(runs: list[Run]) -> Run:
    return Run(statistics.median(run.seconds for run in runs), max(run.peak_mb for run in runs), runs[0].size)


def speed(names: list[str], mib: int, seed: int, rounds: int) -> None:
    print("| Workload | lakereflex | Fastest peer | Speed | Output size | Peak memory, ours and the peer's |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names:
        source, records = workload(name, mib, seed)
        options, layout = (shape.options, shape.layout) if (shape := SHAPES.get(name)) else ([], "lines")
        for_peers = [*options, "--layout", layout]
        first = {peer: run for peer in PEERS if (run := run_peer(peer, source, *for_peers))}
        print(name, {peer: round(run.seconds, 3) for peer, run in first.items()}, file=sys.stderr)
        if not first:
            print(f"| {name} | {run_ours(source, records, *options).seconds * 1000:.0f} ms | all fail | | | |")
            continue
        fastest = min(run.seconds for run in first.values())
        rivals: dict[str, list[Run]] = {p: [] for p, run in first.items() if run.seconds < fastest * OUT_OF_THE_RACE}
        own = []
        for _ in range(rounds):
            own.append(run_ours(source, records, *options))
            for peer, runs in rivals.items():
                runs.extend(filter(None, [run_peer(peer, source, *for_peers)]))
        ours, peer = median(own), min(rivals, key=lambda peer: median(rivals[peer]).seconds)
        theirs = median(rivals[peer])
        ratios.append(theirs.seconds / ours.seconds)
        print(
            f"| {name} | {ours.seconds * 1000:.0f} ms | {peer}, {theirs.seconds * 1000:.0f} ms | {ratios[-1]:.1f}x "
            f"| {ours.size / theirs.size:.2f}x | {ours.peak_mb:.0f} MB, {theirs.peak_mb:.0f} MB |",
            flush=True,
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}x")


def growth(names: list[str], mib: int, seed: int, rounds: int) -> None:
    print(f"| Input | {mib // 10} MiB | {mib // 10 * 10} MiB | Growth |")
    print("|---|--:|--:|--:|")
    for name in names:
        inputs = [workload(name, mib // 10 * times, seed) for times in (1, 10)]
        options = SHAPES[name].options if name in SHAPES else []
        runs = [[run_ours(*one, *options) for one in inputs] for _ in range(rounds)]
        small, large = (median(list(of_size)).seconds for of_size in zip(*runs, strict=True))
        print(f"| {name} | {small * 1000:.0f} ms | {large * 1000:.0f} ms | {large / small:.1f}x |", flush=True)


def repeated_on_disk_and_s3(source: Path) -> Iterator[tuple[str, str, dict[str, str] | None, int]]:
    """The source once and ten times over: where it is, where its tables go, the environment, and the times."""
    sys.path.insert(0, str(ROOT / "tests" / "rig"))
    from stack import Aws

    for times in (1, 10):
        with tempfile.NamedTemporaryFile() as repeated, Aws() as aws:
            for _ in range(times):
                with source.open("rb") as once:
                    shutil.copyfileobj(once, repeated)
            repeated.flush()
            upload = "import boto3, sys; s3 = boto3.client('s3'); s3.create_bucket(Bucket='b00'); "
            upload += "s3.upload_file(sys.argv[1], 'b00', 'in')"
            subprocess.run([sys.executable, "-c", upload, repeated.name], env=aws.env, check=True)
            yield repeated.name, "", None, times
            yield "s3://b00/in", "s3://b00/", aws.env, times


def memory(names: list[str], mib: int, seed: int) -> None:
    print(f"| Workload | {mib} MiB, disk | {mib} MiB, S3 | {mib * 10} MiB, disk | {mib * 10} MiB, S3 |")
    print("|---|--:|--:|--:|--:|")
    for name in names:
        source, records = workload(name, mib, seed)
        peaks = [
            run_ours(repeated, records * times, to=f"{lake}t", env=env).peak_mb
            for repeated, lake, env, times in repeated_on_disk_and_s3(source)
        ]
        print(f"| {name} | {' | '.join(f'{peak:.0f} MB' for peak in peaks)} |", flush=True)


def command_line(
    description: str | None,
    kind: str,
    names: Iterable[str],
    memory: Callable[[list[str], int, int], None],
    **timings: Callable[[list[str], int, int, int], None],
) -> None:
    """`names` are what `--only` chooses from, and `kind` is what the help calls them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("what", choices=[*timings, "memory"])
    parser.add_argument("--only", default=",".join(names), help=f"{kind}, with commas between")
    parser.add_argument("--mib", type=int, default=128)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if args.what == "memory":
        memory(args.only.split(","), args.mib, args.seed)
    else:
        timings[args.what](args.only.split(","), args.mib, args.seed, args.rounds)


if __name__ == "__main__":
    kind = f"workloads, or any of the shapes {', '.join(SHAPES)}"
    command_line(__doc__, kind, workloads.WORKLOADS, memory, speed=speed, growth=growth)
