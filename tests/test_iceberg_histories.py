"""Seeded histories of Iceberg tables. After each step, incremental runs must give what a first one does."""

import datetime
import json
import os
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from iceberg_writers import ByHand, ByPyIceberg, s3_properties
from published import InGlue, OnDisk, both, comparable
from pyiceberg import transforms, types
from pyiceberg.expressions import EqualTo, LessThan

SEEDS = range(int(os.environ.get("LAKEREFLEX_SEEDS", 8)))
TEXTS = ["a", "a b", "a/", "A", "50%", "%20", "x=y", "東京", "_u", "null", None]
TIMES = [datetime.datetime(*parts) for parts in ((2027, 1, 4, 9, 30, 0, 123456), (1969, 12, 31, 23), (2027, 2, 1))]
POOLS = {
    "string": TEXTS,
    "int": [-1, 0, 7, None],
    "long": [-1, 0, 7, 2**40, None],
    "float": [0.1, None],
    "double": [0.1, -2.5, None],
    "boolean": [True, False, None],
    "date": [time.date() for time in TIMES] + [None],
    "timestamp": [*TIMES, None],
    "decimal(5, 2)": [Decimal("-1.50"), Decimal("100.00"), None],
}
TRANSFORMS = {
    "string": [transforms.BucketTransform(3), transforms.TruncateTransform(1)],
    "date": [transforms.YearTransform(), transforms.MonthTransform()],
    "timestamp": [transforms.DayTransform(), transforms.HourTransform()],
    "int": [transforms.TruncateTransform(5)],
}


def check(cli, step, expected):
    """Gives the mode of the run that followed the table."""
    mode = cli.report("sync", "t", "--grace-minutes", "0")["tables"][0]["mode"]
    cli("sync", "t", "--table", f"full{step}", "--manifests", f"full{step}")
    followed, full = both(OnDisk, cli), both(OnDisk, cli, f"full{step}")
    assert comparable(followed.rows()) == comparable(full.rows()) == comparable(expected)
    assert (followed.storage["columns"], followed.keys) == (full.storage["columns"], full.keys)
    assert followed.partitions.keys() == full.partitions.keys()
    return mode


class History:
    def __init__(self, rng, root):
        self.rng, self.next_id = rng, 0
        kinds = {"text": pa.string(), "day": pa.date32(), "at": pa.timestamp("us"), "number": pa.int32()}
        kinds |= {"price": pa.decimal128(5, 2), "flag": pa.bool_(), "share": pa.float32()}
        properties = {
            "format-version": rng.choice("12"),
            "commit.manifest-merge.enabled": rng.choice(["true", "false"]),
        }
        properties |= {"commit.manifest.min-count-to-merge": "3"}
        self.folder = ByPyIceberg(root).create(pa.schema({"id": pa.int64(), **kinds}), properties=properties)
        self.table = self.folder.table
        for _ in range(rng.randint(0, 2)):
            self.add_partition_field()
        self.folder.save()

    def columns(self, is_free=False):
        used = {field.source_id for spec in self.table.specs().values() for field in spec.fields}
        return [field for field in self.table.schema().fields[1:] if not is_free or field.field_id not in used]

    def batch(self):
        ids = range(self.next_id, self.next_id + self.rng.randint(1, 5))
        self.next_id = ids.stop
        pools = {field.name: POOLS[str(field.field_type)] for field in self.columns()}
        # Seldom, since it keeps a column from being a key.
        pools = {name: pool + [""] * (pool is TEXTS and self.rng.random() < 0.2) for name, pool in pools.items()}
        columns = {name: [self.rng.choice(pool) for _ in ids] for name, pool in pools.items()}
        return pa.table({"id": list(ids), **columns}, self.table.schema().as_arrow())

    def append(self):
        self.table.append(self.batch())

    def delete(self):
        some = self.rng.randint(0, self.next_id)
        self.table.delete(self.rng.choice([EqualTo("id", some), LessThan("id", some // 2)]))

    def overwrite(self):
        self.table.overwrite(self.batch(), LessThan("id", self.rng.randint(0, self.next_id)))

    def add_partition_field(self):
        if columns := [field for field in self.columns(is_free=True) if str(field.field_type) != "float"]:
            column = self.rng.choice(columns)
            hidden = TRANSFORMS.get(str(column.field_type), [])
            transform = self.rng.choice([transforms.IdentityTransform()] * 4 + hidden)
            self.table.update_spec().add_field(column.name, transform, f"by_{column.field_id}").commit()

    def drop_partition_field(self):
        if fields := [field for field in self.table.spec().fields if str(field.transform) != "void"]:
            self.table.update_spec().remove_field(self.rng.choice(fields).name).commit()

    def rename(self):
        self.table.update_schema().rename_column(self.rng.choice(self.columns()).name, self.free_name()).commit()

    def free_name(self):
        """At times that of a column which was dropped or renamed."""
        taken = {field.name.lower() for field in self.columns()}
        names = ["text", "day", "number", "flag", f"New{self.rng.getrandbits(20)}"]
        return self.rng.choice([name for name in names if name not in taken])

    def add_column(self):
        kind = self.rng.choice([types.StringType(), types.IntegerType(), types.DoubleType()])
        self.table.update_schema().add_column(self.free_name(), kind).commit()

    def drop_column(self):
        if len(columns := self.columns(is_free=True)) > 1:
            self.table.update_schema().delete_column(self.rng.choice(columns).name).commit()

    def promote(self):
        wider = {"int": types.LongType(), "float": types.DoubleType()}
        for column in [field for field in self.columns(is_free=True) if str(field.field_type) in wider][:1]:
            self.table.update_schema().update_column(column.name, wider[str(column.field_type)]).commit()

    def roll_back(self):
        if snapshots := self.table.snapshots():
            self.table.manage_snapshots().set_current_snapshot(self.rng.choice(snapshots).snapshot_id).commit()

    def write_to_branch(self):
        if self.table.current_snapshot():
            self.table.append(self.batch(), branch="audit")

    def expire(self):
        self.table.maintenance.expire_snapshots().older_than(datetime.datetime(9999, 1, 1)).commit()

    def step(self):
        steps = [self.append] * 8 + [self.delete, self.overwrite] * 2 + [self.roll_back, self.write_to_branch]
        steps += [self.add_partition_field, self.drop_partition_field, self.expire]
        self.rng.choice([*steps, self.rename, self.add_column, self.drop_column, self.promote])()
        self.folder.save()


def as_printed(rows):
    """As `cat` has values that JSON has no type for."""

    def value(value):
        if isinstance(value, datetime.date):
            return value.isoformat()
        return round(float(value), 6) if isinstance(value, Decimal | float) else value

    return comparable({name: value(held) for name, held in row.items()} for row in rows)


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", SEEDS)
def test_each_step_gives_the_rows_that_pyiceberg_reads(cli, seed):
    rng, modes = random.Random(seed), set()
    history = History(rng, cli.folder / "t")
    for step in range(16):
        scan = history.table.scan()
        expected = scan.to_arrow().to_pylist()
        modes.add(check(cli, step, expected))
        assert as_printed(map(json.loads, cli("cat", "t").stdout.splitlines())) == as_printed(expected)
        assert sorted(cli("files", "t").stdout.splitlines()) == sorted(t.file.file_path for t in scan.plan_files())
        for _ in range(rng.choice([1, 1, 1, 3])):
            history.step()
    assert "incremental" in modes
    cli("sync", "t")
    assert cli.report("sync", "t", "--full")["tables"][0]["manifests_written"] == 0


class Deletes:
    """Delete files of every kind, beside a model that marks each row when it goes."""

    def __init__(self, rng, table, has_vectors):
        self.rng, self.table, self.has_vectors = rng, table.create(rng.choice([[], ["p"], ["p"]])), has_vectors
        self.everywhere, self.files, self.vectors, self.next_id = table.add_spec([]), [], {}, 0

    def rows(self):
        return [row for _, rows in self.files for row in rows if row]

    def new_file(self, p, ids):
        rows = [{"id": n, "p": p, "v": self.rng.choice(["x", "y", "z", None])} for n in ids]
        self.files.append((self.table.data(rows), rows))
        return self.files[-1][0]

    def fresh_ids(self):
        start, self.next_id = self.next_id, self.next_id + self.rng.randint(2, 6)
        return range(start, self.next_id)

    def append(self):
        self.table.commit(*(self.new_file(p, self.fresh_ids()) for p in self.rng.sample(["a", "b", None], 2)))

    def peers(self, of):
        return [pair for pair in self.files if self.place(pair[0]) == self.place(of)]

    def place(self, entry):
        return entry["spec"], entry["data_file"]["partition"]

    def strike(self, rows):
        doomed = self.rng.sample(range(len(rows)), self.rng.randint(1, min(2, len(rows))))
        rows[:] = [None if n in doomed else row for n, row in enumerate(rows)]
        return doomed

    def by_position(self):
        entry, rows = self.rng.choice(self.files)
        path = entry["data_file"]["file_path"]
        if path in self.vectors or self.has_vectors and self.rng.random() < 0.5:
            self.strike(rows)
            vector = self.table.vector(entry, [n for n, row in enumerate(rows) if not row])
            self.table.commit(vector, removed=[self.vectors.get(path)])
            self.vectors[path] = vector
            return
        peers = [pair for pair in self.peers(entry) if pair[0]["data_file"]["file_path"] not in self.vectors]
        pairs = [
            (of, self.strike(rows)) for of, rows in self.rng.sample(peers, min(len(peers), self.rng.randint(1, 2)))
        ]
        self.table.commit(self.table.positions(*pairs, has_bounds=self.rng.random() < 0.5))

    def by_equality(self):
        entry, _ = self.rng.choice(self.files)
        spec, partition = (self.everywhere, {}) if self.rng.random() < 0.2 else self.place(entry)
        key = self.rng.choice([{"id": self.rng.randrange(self.next_id)}, {"v": None}, {"p": "a", "v": "x"}])
        for _, rows in self.peers(entry) if partition else self.files:
            rows[:] = [None if row and key.items() <= row.items() else row for row in rows]
        # An upsert: the new row is in the same commit.
        is_upsert = "id" in key and spec == self.table.spec
        new = [self.new_file(partition.get("p"), [key["id"]])] if is_upsert else []
        self.table.commit(self.table.equal([key], partition, spec), *new)

    def compact(self):
        """The new file keeps the sequence number of the old one."""
        pair = entry, rows = self.rng.choice(self.files)
        self.files.remove(pair)
        new = [self.table.data(rows, spec=entry["spec"])] if (rows := [row for row in rows if row]) else []
        self.files += [(file | {"sequence_number": entry["sequence_number"]}, rows) for file in new]
        removed = [entry, self.vectors.pop(entry["data_file"]["file_path"], None)]
        self.table.commit(*(file for file, _ in self.files[-1:] if new), removed=removed)

    def merge_manifests(self):
        self.table.commit(merge=True)

    def change_spec(self):
        self.table.spec = 0 if self.table.spec else self.everywhere
        self.table.save()

    def step(self):
        steps = [self.append, self.by_position, self.by_equality] * 4 + [self.compact] * 2
        self.rng.choice([*steps, self.merge_manifests, self.change_spec] if self.files else [self.append])()


@pytest.mark.parametrize("seed", SEEDS)
def test_deletes_of_every_kind_leave_the_rows_of_a_model(cli, seed):
    rng, modes = random.Random(seed), set()
    history = Deletes(rng, ByHand(cli.folder / "t"), has_vectors=True)
    for step in range(20):
        for _ in range(rng.choice([1, 1, 1, 3])):
            history.step()
        modes.add(check(cli, step, history.rows()))
        assert comparable(map(json.loads, cli("cat", "t").stdout.splitlines())) == comparable(history.rows())
    assert "incremental" in modes


def test_trino_agrees_with_the_model_and_with_us(bucket, trino):
    location = f"s3://{bucket.name}/t"
    history = Deletes(random.Random(5), ByHand(location, s3_properties(bucket)), has_vectors=False)
    for _ in range(3):
        for _ in range(7):
            history.step()
        bucket.cli("sync", location, "--native")
        assert comparable(both(InGlue, bucket).rows()) == comparable(history.rows())
        for table in (f"iceberg.{bucket.name}.t", f"hive.{bucket.name}.t_athena"):
            rows = [dict(zip(("id", "p", "v"), row, strict=True)) for row in trino.sql(f"SELECT id, p, v FROM {table}")]
            assert comparable(rows) == comparable(history.rows()), table
