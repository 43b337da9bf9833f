"""Seeded histories written by the `deltalake` package."""

import datetime
import os
import random
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from published import OnDisk, both, comparable, read_by_deltalake

TEXTS = ["a", "a b", "a/", "a?", "A", "50%", "%20", "x=y", "東京", "#1", "_u", "a+b", "'", "null", "", None]
DAYS = [datetime.date(2027, 1, 4), datetime.date(1999, 12, 31), None]
TIMES = [datetime.datetime(2027, 1, 4, 9, 30, 0, micros, datetime.UTC) for micros in (0, 500_000, 123_456)]
KEYS = [[], ["text"], ["text"], ["day", "text"], ["number"], ["time"]]


class History:
    def __init__(self, rng, root):
        self.rng, self.root, self.next_id = rng, root, 0
        self.create()

    def batch(self):
        ids = range(self.next_id, self.next_id + self.rng.randint(1, 6))
        self.next_id = ids.stop
        pools = {"text": (TEXTS, pa.string()), "day": (DAYS, pa.date32()), "number": ([-1, 0, 7, None], pa.int32())}
        pools |= {"time": (TIMES, pa.timestamp("us", "UTC"))} | {
            name: ([1.5, None], pa.float64()) for name in self.extra
        }
        columns = {name: pa.array([self.rng.choice(pool) for _ in ids], kind) for name, (pool, kind) in pools.items()}
        return pa.table({"id": list(ids), **columns})

    def some_rows(self):
        return self.rng.choice([f"id % {self.rng.randint(2, 4)} = 0", f"id < {self.next_id // 2}", "text = 'a b'"])

    def create(self):
        self.keys, self.extra, self.oldest = self.rng.choice(KEYS), [], 0
        write_deltalake(self.root, self.batch(), partition_by=self.keys)

    def append(self):
        write_deltalake(self.root, self.batch(), mode="append", schema_mode="merge")

    def add_column(self):
        self.extra.append(f"Extra{self.next_id}")
        self.append()

    def update(self):
        DeltaTable(self.root).update(new_values={"text": self.rng.choice(["c d", "a"])}, predicate=self.some_rows())

    def delete(self):
        DeltaTable(self.root).delete(self.rng.choice([self.some_rows(), self.some_rows(), None]))

    def overwrite(self):
        self.extra = self.extra[: self.rng.randint(0, len(self.extra))]
        write_deltalake(self.root, self.batch(), mode="overwrite", schema_mode="overwrite", partition_by=self.keys)

    def optimize(self):
        DeltaTable(self.root).optimize.compact()

    def restore(self):
        table = DeltaTable(self.root)
        if table.version() > self.oldest:
            table.restore(self.rng.randrange(self.oldest, table.version()))

    def checkpoint(self):
        DeltaTable(self.root).create_checkpoint()

    def vacuum_and_clean_log(self):
        DeltaTable(self.root).vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False, full=True)
        self.checkpoint()
        self.oldest = DeltaTable(self.root).version()
        for file in (self.root / "_delta_log").glob("0*"):
            if int(file.name[:20]) < self.oldest:
                file.unlink()

    def make_anew(self):
        """Our own files stay, as they do when only the log and the data are deleted."""
        for path in self.root.iterdir():
            if path.name not in ("_lakereflex", "_symlink_format_manifest"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.create()

    def step(self):
        steps = [self.append] * 5 + [self.update, self.delete] * 3 + [self.optimize, self.restore] * 2
        steps += [self.add_column, self.overwrite, self.checkpoint, self.vacuum_and_clean_log, self.make_anew]
        self.rng.choice(steps)()


def manifests(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("_symlink_format_manifest/**/manifest")}


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAKEREFLEX_SEEDS", 8))))
def test_incremental_equals_full_equals_deltalake(cli, seed):
    rng, root, modes = random.Random(seed), cli.folder / "t", set()
    history = History(rng, root)
    for step in range(20):
        modes.add(cli.report("sync", "t", "--grace-minutes", "0")["tables"][0]["mode"])
        # From nothing, under another name, so that it cannot repair what the incremental runs left.
        cli("sync", "t", "--full", "--table", f"full{step}", "--manifests", f"full{step}")
        incremental, full = both(OnDisk, cli), both(OnDisk, cli, f"full{step}")
        assert incremental.files() == full.files() and manifests(root) == manifests(cli.folder / f"full{step}")
        assert (incremental.storage["columns"], incremental.keys) == (full.storage["columns"], full.keys)
        assert incremental.state("version") == str(DeltaTable(root).version())
        # Delta's protocol says that an empty partition value is null. deltalake gives it back as empty.
        expected = [row | {key: None for key in history.keys if row[key] == ""} for row in read_by_deltalake(root)]
        assert comparable(incremental.rows()) == comparable(expected)
        for _ in range(rng.choice([1, 1, 1, 3])):
            history.step()
    assert "incremental" in modes
    cli("sync", "t")
    assert cli.report("sync", "t", "--full")["tables"][0]["manifests_written"] == 0
