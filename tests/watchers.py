"""Follow what is published after each write, for the promises that hold at every moment."""

import collections
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from published import arrow_type


def assert_grew(old, new):
    """A struct may gain fields at its end, and nothing else may change."""
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        assert new.names[: len(old)] == old.names, (old, new)
        for field in old:
            assert_grew(field.type, new.field(field.name).type)
    else:
        assert old == new, (old, new)


class Columns:
    """Fails when a table or partition has a column renamed, moved, retyped or dropped."""

    def __init__(self, bucket):
        self.bucket, self.last, self.changes = bucket, {}, 0

    def __call__(self, call):
        if call.service != "glue" or call.operation == "CreateDatabase":
            return
        try:
            entries = [self.bucket.table(call.table), *self.bucket.partitions(call.table)]
        except self.bucket.glue.exceptions.EntityNotFoundException:
            return
        last, self.last[call.table] = self.last.get(call.table, {}), {}
        for entry in entries:
            values, columns = tuple(entry.get("Values", [])), entry["StorageDescriptor"]["Columns"]
            new = pa.struct([(column["Name"], arrow_type(column["Type"])) for column in columns])
            assert_grew(old := last.get(values, new), new)
            self.last[call.table][values], self.changes = new, self.changes + (old != new)


class Manifests:
    """Notes the ids that each engine's query of a partition of `t` gives. It fails if a listed file is missing."""

    def __init__(self, bucket):
        self.bucket, self.seen = bucket, collections.defaultdict(list)

    def __call__(self, call):
        if call.table == "t_spectrum" and "Partition" in call.operation:
            self.note("spectrum", lambda url: [entry["url"] for entry in json.loads(self.read(url))["entries"]])
        elif call.key.endswith("/manifest") or call.table == "t_athena" and "Partition" in call.operation:
            self.note("athena", self.symlinks)

    def read(self, url):
        return self.bucket.get(url.removeprefix(f"s3://{self.bucket.name}/"))

    def symlinks(self, folder):
        try:
            return self.read(f"{folder}manifest").decode().splitlines()
        except self.bucket.s3.exceptions.NoSuchKey:
            return []

    def note(self, engine, files_at):
        now = {value: set() for own, value in self.seen if own == engine}
        try:
            partitions = self.bucket.partitions(f"t_{engine}")
        except self.bucket.glue.exceptions.EntityNotFoundException:
            partitions = []
        for partition in partitions:
            files = [io.BytesIO(self.read(url)) for url in files_at(partition["StorageDescriptor"]["Location"])]
            now[partition["Values"][0]] = {n for file in files for n in pq.read_table(file)["id"].to_pylist()}
        for value, ids in now.items():
            self.seen[engine, value].append(ids)

    def assert_followed(self, versions):
        """`versions` has the table's rows after each commit. Each partition showed some of those, in their order."""
        assert {engine for engine, _ in self.seen} == {"spectrum", "athena"}
        for (engine, value), shown in self.seen.items():
            ahead = [set()] + [{row["id"] for row in rows if row["p"] == value} for rows in versions]
            for ids in shown:
                assert ids in ahead, f"{engine} went back in p={value}, or showed no version: {shown}"
                ahead = ahead[ahead.index(ids) :]
