"""Writes Delta tables action by action, for what the `deltalake` package cannot write."""

import base64
import json
import struct
import urllib.parse
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq

Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
B85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"


def z85(data):
    return base64.b85encode(data, pad=True).translate(bytes.maketrans(B85, Z85)).decode()


def bitmap(rows):
    """Delta's portable Roaring bitmap, for up to 4,096 rows in each run of 65,536."""
    groups = {}
    for row in sorted(rows):
        groups.setdefault(row >> 16, []).append(row & 0xFFFF)
    head, offsets, body = struct.pack("<II", 12346, len(groups)), b"", b""
    for high, lows in groups.items():
        head += struct.pack("<HH", high, len(lows) - 1)
        offsets += struct.pack("<I", 8 + 8 * len(groups) + len(body))
        body += struct.pack(f"<{len(lows)}H", *lows)
    return struct.pack("<IQI", 1681511377, 1, 0) + head + offsets + body


def field(name, kind, stored=None, number=None, **metadata):
    if stored:
        metadata |= {"delta.columnMapping.physicalName": stored, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


def protocol(*features):
    both = {"readerFeatures": list(features), "writerFeatures": list(features)}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **both}}


def remove(add, **changes):
    return {"remove": {**add["add"], "deletionTimestamp": 1, **changes}}


class Log:
    """`write(path, body)` stores a file of the table."""

    def __init__(self, write):
        self.write, self.version, self.id = write, -1, str(uuid.uuid4())

    def create(self, *fields, keys=(), features=(), mapping=None):
        features = ["deletionVectors", *features] + ["columnMapping"] * bool(mapping)
        self.commit(protocol(*features), self.metadata(*fields, keys=keys, mapping=mapping))
        return self

    def metadata(self, *fields, keys=(), mapping=None):
        settings = {"delta.columnMapping.mode": mapping, "delta.columnMapping.maxColumnId": "99"} if mapping else {}
        body = {
            "id": self.id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(struct_of(*fields)),
            "partitionColumns": list(keys),
            "configuration": settings,
            "createdTime": 1,
        }
        return {"metaData": body}

    def commit(self, *actions):
        self.version += 1
        path = f"_delta_log/{self.version:020}.json"
        self.write(path, "".join(json.dumps(action) + "\n" for action in actions).encode())
        return path

    def add(self, path, columns, values=None, logged=None, **options):
        """Writes a data file, and gives the action that adds it."""
        sink, table = pa.BufferOutputStream(), pa.table(columns)
        pq.write_table(table, sink, **options)
        body = sink.getvalue().to_pybytes()
        self.write(path, body)
        action = {"path": logged or urllib.parse.quote(path, safe="/="), "partitionValues": values or {}}
        stats = json.dumps({"numRecords": len(table)})
        return {"add": action | {"size": len(body), "modificationTime": 1, "dataChange": True, "stats": stats}}

    def without(self, add, rows, inline=False):
        """The action that adds the same file with these rows deleted."""
        data, name = bitmap(rows), uuid.uuid4()
        vector = {"storageType": "i", "pathOrInlineDv": z85(data)}
        if not inline:
            body = b"\1" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
            self.write(f"deletion_vector_{name}.bin", body)
            vector = {"storageType": "u", "pathOrInlineDv": z85(name.bytes), "offset": 1}
        return {"add": add["add"] | {"deletionVector": vector | {"sizeInBytes": len(data), "cardinality": len(rows)}}}

    def delete(self, add, rows, **options):
        after = self.without(add, rows, **options)
        self.commit(remove(add), after)
        return after


def on_disk(cli, table="t"):
    return Log(lambda path, body: cli.write(f"{table}/{path}", body))


def on_s3(bucket, table="delta/t"):
    return Log(lambda path, body: bucket.put(f"{table}/{path}", body))
