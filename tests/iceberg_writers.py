"""Iceberg tables that are only a folder: written by PyIceberg, or entry by entry for what it cannot write."""

import io
import itertools
import json
import struct
import time
import uuid
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.io import load_file_io
from pyroaring import BitMap

TYPES = {"int": pa.int32(), "long": pa.int64(), "string": pa.string(), "double": pa.float64()}
FILE_PATH, POS = 2147483546, 2147483545


def s3_properties(bucket):
    keys = {"s3.access-key-id": "test", "s3.secret-access-key": "test", "s3.region": "us-east-1"}
    return keys | {"s3.endpoint": bucket.env["AWS_ENDPOINT_URL"]}


class Folder:
    def __init__(self, location, properties=None):
        self.location, self.properties, self.version = str(location), properties or {}, 0
        self.io = load_file_io(self.properties)

    def put(self, path, body):
        with self.io.new_output(f"{self.location}/{path}").create(overwrite=True) as file:
            file.write(body)
        return f"{self.location}/{path}"

    def next_version(self, body):
        self.version += 1
        self.file = self.put(f"metadata/v{self.version}.metadata.json", body)
        self.put("metadata/version-hint.text", str(self.version).encode())


class ByPyIceberg(Folder):
    """`table` commits to a catalog of its own, and `save` makes its state the folder's next version."""

    def create(self, schema, **options):
        self.catalog = InMemoryCatalog("test", warehouse=self.location, **self.properties)
        self.catalog.create_namespace("db")
        self.table = self.catalog.create_table("db.t", schema, location=self.location, **options)
        return self

    def save(self):
        self.next_version(self.io.new_input(self.table.metadata_location).open().read())
        return self

    def append(self, **columns):
        self.table.append(pa.table(columns, self.table.schema().as_arrow()))
        return self.save()


def record(name, **fields):
    """Each field is its id and its type. A type in a list is optional."""

    def field(name, number, kind):
        optional = {"type": ["null", *kind], "default": None} if isinstance(kind, list) else {}
        return {"name": name, "field-id": number, "type": kind} | optional

    return {"type": "record", "name": name, "fields": [field(name, *rest) for name, rest in fields.items()]}


def avro(schema, records, codec="deflate", **metadata):
    body = io.BytesIO()
    fastavro.writer(body, schema, records, codec, sync_interval=1, metadata=metadata)
    return body.getvalue()


def parquet(columns):
    """`columns` has each one's name, id, type and values."""
    ids = [{"PARQUET:field_id": str(number)} if number else None for _, number, *_ in columns]
    fields = [pa.field(name, TYPES[kind], metadata=ids[n]) for n, (name, _, kind, _) in enumerate(columns)]
    body = io.BytesIO()
    pq.write_table(pa.table([values for *_, values in columns], schema=pa.schema(fields)), body, row_group_size=3000)
    return body.getvalue()


def bounds(number):
    pair = record(f"k{number}", key=(number * 10, "int"), value=(number * 10 + 1, "bytes"))
    return number, [{"type": "array", "logicalType": "map", "items": pair}]


class ByHand(Folder):
    """Has the columns `id`, `p` and `v`. Each spec is a list of identity columns."""

    codec = "deflate"

    def create(self, keys=(), format_version=2):
        self.columns = {"id": (1, "int"), "p": (2, "string"), "v": (3, "string")}
        self.manifests, self.names, self.sequence = [], itertools.count(), 0
        self.metadata = {
            "format-version": format_version,
            "table-uuid": str(uuid.uuid4()),
            "location": self.location,
            "last-column-id": 100,
            "last-partition-id": 1100,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            **{name: [] for name in ("schemas", "partition-specs", "snapshots", "snapshot-log", "metadata-log")},
            "properties": {},
        }
        self.specs = []
        self.evolve()
        self.spec = self.add_spec(keys)
        return self.save()

    def evolve(self, **extra):
        """Makes `columns` the schema. `extra` has more for some of them, such as a default."""
        fields = [
            {"id": number, "name": name, "type": kind, "required": False} | extra.get(name, {})
            for name, (number, kind) in self.columns.items()
        ]
        self.metadata["current-schema-id"] = len(self.metadata["schemas"])
        self.metadata["schemas"].append(
            {"type": "struct", "schema-id": len(self.metadata["schemas"]), "fields": fields}
        )
        return self

    def add_spec(self, keys):
        self.specs.append([(name, *self.columns[name]) for name in keys])
        fields = [
            {"name": n, "transform": "identity", "source-id": i, "field-id": 1000 + i} for n, i, _ in self.specs[-1]
        ]
        self.metadata["partition-specs"].append({"spec-id": len(self.specs) - 1, "fields": fields})
        return len(self.specs) - 1

    def save(self):
        if self.version:
            earlier = {"timestamp-ms": self.metadata["last-updated-ms"], "metadata-file": self.file}
            self.metadata["metadata-log"].append(earlier)
        now = max(int(time.time() * 1000), self.metadata.get("last-updated-ms", 0) + 1)
        self.metadata |= {"last-updated-ms": now, "last-sequence-number": self.sequence, "default-spec-id": self.spec}
        self.next_version(json.dumps(self.metadata).encode())
        return self

    def entry(self, body, partition, spec, content=0, **more):
        path = self.put(f"data/{next(self.names)}.parquet", body)
        file = {"content": content, "file_path": path, "file_format": "PARQUET", "partition": partition}
        file |= {"record_count": 1, "file_size_in_bytes": len(body)} | more
        return {"spec": self.spec if spec is None else spec, "data_file": file}

    def held(self, rows):
        return parquet([(name, *self.columns[name], [row[name] for row in rows]) for name in rows[0]])

    def data(self, rows, partition=None, spec=None, **more):
        keys = self.specs[self.spec if spec is None else spec]
        partition = {name: rows[0][name] for name, *_ in keys} if partition is None else partition
        return self.entry(self.held(rows), partition, spec, **more)

    def equal(self, rows, partition, spec=None):
        ids = [self.columns[name][0] for name in rows[0]]
        return self.entry(self.held(rows), partition, spec, 2, equality_ids=ids)

    def positions(self, *pairs, has_bounds=False):
        """Each pair is a data file of one partition, and its deleted rows."""
        paths, rows = zip(*sorted((of["data_file"]["file_path"], n) for of, rows in pairs for n in rows), strict=True)
        body = parquet([("file_path", FILE_PATH, "string", paths), ("pos", POS, "long", rows)])
        ends = {"lower_bounds": paths[0], "upper_bounds": paths[-1]} if has_bounds else {}
        ends = {name: [{"key": FILE_PATH, "value": path.encode()}] for name, path in ends.items()}
        return self.entry(body, pairs[0][0]["data_file"]["partition"], pairs[0][0]["spec"], 1, **ends)

    def vector(self, of, rows):
        blob = bytes.fromhex("d1d33964") + struct.pack("<qi", 1, 0) + BitMap(rows).serialize()
        blob = struct.pack(">I", len(blob)) + blob + struct.pack(">I", zlib.crc32(blob))
        more = {"file_format": "PUFFIN", "content_offset": 4, "content_size_in_bytes": len(blob)}
        more |= {"referenced_data_file": of["data_file"]["file_path"]}
        return self.entry(b"PFA1" + blob + b"PFA1", of["data_file"]["partition"], of["spec"], 1, **more)

    def write_manifest(self, entries, snapshot):
        spec, content = entries[0]["spec"], min(entries[0]["data_file"]["content"], 1)
        partition = record("r102", **{name: (1000 + number, [kind]) for name, number, kind in self.specs[spec]})
        file = record(
            "r2",
            **{"content": (134, "int"), "file_path": (100, "string"), "file_format": (101, "string")},
            **{"partition": (102, partition), "record_count": (103, "long"), "file_size_in_bytes": (104, "long")},
            **{"lower_bounds": bounds(125), "upper_bounds": bounds(128), "key_metadata": (131, ["bytes"])},
            equality_ids=(135, [{"type": "array", "items": "int", "element-id": 136}]),
            referenced_data_file=(143, ["string"]),
            **{"content_offset": (144, ["long"]), "content_size_in_bytes": (145, ["long"])},
        )
        numbers = {
            "snapshot_id": (1, ["long"]),
            "sequence_number": (3, ["long"]),
            "file_sequence_number": (4, ["long"]),
        }
        schema = record("manifest_entry", status=(0, "int"), **numbers, data_file=(2, file))
        # An entry that has no sequence number is new, and inherits it.
        stored = [{"status": int("sequence_number" not in entry)} | entry for entry in entries]
        body = avro(schema, stored, self.codec, **{"partition-spec-id": str(spec)})
        added = sum(entry["status"] for entry in stored)
        for entry in entries:
            entry.setdefault("sequence_number", self.sequence)
        listed = {"manifest_path": self.put(f"metadata/{uuid.uuid4()}-m0.avro", body), "manifest_length": len(body)}
        listed |= {"partition_spec_id": spec, "content": content, "added_snapshot_id": snapshot}
        listed |= {"sequence_number": self.sequence, "min_sequence_number": min(e["sequence_number"] for e in entries)}
        for unit in ("files", "rows"):
            counts = {"added": added, "existing": len(entries) - added, "deleted": 0}
            listed |= {f"{name}_{unit}_count": count for name, count in counts.items()}
        return listed, entries

    def commit(self, *added, removed=(), merge=False):
        """Rewrites the manifests that hold a removed entry, or with `merge` all of them."""
        self.sequence += 1
        snapshot, kept, groups = 10**18 - self.sequence, [], {}
        for manifest in self.manifests:
            if merge or any(entry in removed for entry in manifest[1]):
                added += tuple(entry for entry in manifest[1] if entry not in removed)
            else:
                kept.append(manifest)
        for entry in added:
            groups.setdefault((entry["spec"], entry["data_file"]["content"] > 0), []).append(entry)
        self.manifests = kept + [self.write_manifest(entries, snapshot) for entries in groups.values()]
        ints = {"partition_spec_id": 502, "content": 517}
        ints |= {"added_files_count": 504, "existing_files_count": 505, "deleted_files_count": 506}
        longs = {"manifest_length": 501, "added_snapshot_id": 503, "sequence_number": 515, "min_sequence_number": 516}
        longs |= {"added_rows_count": 512, "existing_rows_count": 513, "deleted_rows_count": 514}
        fields = {name: (n, kind) for kind, ids in (("int", ints), ("long", longs)) for name, n in ids.items()}
        schema = record("manifest_file", manifest_path=(500, "string"), **fields)
        body = avro(schema, [listed for listed, _ in self.manifests], self.codec)
        made = {"snapshot-id": snapshot, "timestamp-ms": self.metadata["last-updated-ms"]}
        self.metadata["snapshot-log"].append(made)
        made = made | {"sequence-number": self.sequence, "summary": {"operation": "overwrite"}}
        made |= {"manifest-list": self.put(f"metadata/snap-{snapshot}.avro", body)}
        made |= {"schema-id": self.metadata["current-schema-id"]}
        if parent := self.metadata.get("current-snapshot-id"):
            made["parent-snapshot-id"] = parent
        self.metadata["snapshots"].append(made)
        self.metadata["current-snapshot-id"] = snapshot
        return self.save()
