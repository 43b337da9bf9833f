"""Reads what `sync` published as the engines do: from the catalog, through the manifests, with pyarrow.

It is as strict as Spectrum's guide: a file's type must be the declared one, and its size the listed one.
"""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

NULL = "__HIVE_DEFAULT_PARTITION__"
HIVE = "org.apache.hadoop.hive.ql.io."
FORMATS = {
    "spectrum": (HIVE + "parquet.MapredParquetInputFormat", HIVE + "parquet.MapredParquetOutputFormat"),
    "athena": (HIVE + "SymlinkTextInputFormat", HIVE + "HiveIgnoreKeyTextOutputFormat"),
}
LEAVES = {
    **{"boolean": pa.bool_(), "tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64()},
    **{"float": pa.float32(), "double": pa.float64(), "string": pa.string(), "binary": pa.binary()},
    **{"date": pa.date32(), "timestamp": pa.timestamp("us")},
}


def split_types(text):
    parts, depth = [""], 0
    for character in text:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def arrow_type(hive):
    kind, _, inner = hive.replace("decimal(", "decimal<", hive.startswith("decimal(")).partition("<")
    inner = split_types(inner[:-1])
    if kind == "struct":
        return pa.struct([(name, arrow_type(rest)) for name, _, rest in (part.partition(":") for part in inner)])
    if kind == "decimal":
        return pa.decimal128(*map(int, inner))
    return LEAVES.get(kind) or {"array": pa.list_, "map": pa.map_}[kind](*map(arrow_type, inner))


def read_as(declared, held):
    """The part of a file's type that an engine reads. Fails where the engine would."""
    if pa.types.is_struct(declared):
        wanted = {field.name: field.type for field in declared}
        found = [field for field in held if field.name.lower() in wanted]
        return pa.struct([(field.name, read_as(wanted[field.name.lower()], field.type)) for field in found])
    if pa.types.is_map(declared):
        return pa.map_(read_as(declared.key_type, held.key_type), read_as(declared.item_type, held.item_type))
    if pa.types.is_list(declared):
        return pa.list_(read_as(declared.value_type, held.value_type))
    if pa.types.is_decimal(declared) and pa.types.is_decimal(held):
        held = pa.decimal128(held.precision, held.scale)
    assert declared == held or pa.types.is_timestamp(declared) and pa.types.is_timestamp(held), (declared, held)
    return held


def plain(value):
    """Comparable whatever the reader: lower-case names, no null members, and times in UTC."""
    if isinstance(value, dict):
        return sorted((name.lower(), plain(member)) for name, member in value.items() if member is not None)
    if isinstance(value, list | tuple):
        return [plain(element) for element in value]
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value.as_integer_ratio() if isinstance(value, Decimal) else value


def comparable(rows):
    return sorted(repr(plain(row)) for row in rows)


def read_by_deltalake(location, version=None):
    table = deltalake.DeltaTable(location, version=version)
    return pa.table(deltalake.QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all()).to_pylist()


def parquet(source):
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us")


class Published:
    """One engine's table. Subclasses read the catalog and the files."""

    def __init__(self, engine, storage, keys, parameters, partitions):
        self.engine, self.storage, self.keys, self.parameters = engine, storage, keys, parameters
        assert keys or not partitions
        self.partitions = partitions if keys else {(): storage}
        for held in [storage, *self.partitions.values()]:
            assert held["classes"] == (*FORMATS[engine], HIVE + "parquet.serde.ParquetHiveSerDe")
            assert held["columns"] == storage["columns"][: len(held["columns"])]
        names = [name for name, _ in storage["columns"] + keys]
        assert len(set(names)) == len(names) and all(name == name.lower() for name in names)

    def state(self, name):
        return self.parameters.get(f"lakereflex.sync.{name}")

    def entries(self, location):
        if self.engine == "athena":
            assert location.endswith("/")
            return [(url, None) for url in self.read(location + "manifest").decode().split("\n")[:-1]]
        entries = json.loads(self.read(location))["entries"]
        assert all(entry["mandatory"] is True for entry in entries)
        return [(entry["url"], entry["meta"]["content_length"]) for entry in entries]

    def files(self):
        return {key: [url for url, _ in self.entries(held["location"])] for key, held in self.partitions.items()}

    def rows(self):
        rows, declared = [], pa.struct([(name, arrow_type(kind)) for name, kind in self.storage["columns"]])
        for values, held in self.partitions.items():
            keys = {
                name: None if value == NULL else pa.array([value]).cast(arrow_type(kind))[0].as_py()
                for (name, kind), value in zip(self.keys, values, strict=True)
            }
            for url, size in self.entries(held["location"]):
                body, name = self.read(url), url.rsplit("/")[-1]
                assert size in (None, len(body)) and name[0] not in "_.#" and name[-1] != "~"
                table = pq.ParquetFile(pa.BufferReader(body), coerce_int96_timestamp_unit="us").read()
                kind = read_as(declared, pa.struct([field.with_type(stored(field.type)) for field in table.schema]))
                rows += [row | keys for row in table.select(kind.names).cast(pa.schema(kind)).to_pylist()]
        return rows


def stored(kind):
    """Parquet has one kind of string and one of list, whatever Arrow's note in the file says."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, stored(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(stored(kind.key_type), stored(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(stored(kind.value_type))
    wide = {pa.large_string(): pa.string(), pa.string_view(): pa.string()}
    return (wide | {pa.large_binary(): pa.binary(), pa.binary_view(): pa.binary()}).get(kind, kind)


class OnDisk(Published):
    def __init__(self, cli, engine, name="t"):
        def storage(entry):
            held, classes = entry["storage"], entry["storage"]["format"]
            columns = [(column["name"], column["type"]) for column in held["columns"]]
            return held | {"columns": columns, "classes": (classes["input"], classes["output"], classes["serde"])}

        folder = cli.folder / ".lakereflex/catalog/lake" / f"{name}_{engine}"
        table = json.loads((folder / "table.json").read_text())
        partitions = [json.loads(path.read_text()) for path in folder.glob("partitions/**/*.json")]
        keys = [(key["name"], key["type"]) for key in table["partition_keys"]]
        partitions = {tuple(partition["values"]): storage(partition) for partition in partitions}
        super().__init__(engine, storage(table), keys, table["parameters"], partitions)

    def read(self, url):
        return Path(url).read_bytes()


class InGlue(Published):
    def __init__(self, bucket, engine, name="t"):
        def storage(entry):
            held = entry["StorageDescriptor"]
            classes = (held["InputFormat"], held["OutputFormat"], held["SerdeInfo"]["SerializationLibrary"])
            columns = [(column["Name"], column["Type"]) for column in held["Columns"]]
            return {"location": held["Location"], "columns": columns, "classes": classes}

        self.bucket, table = bucket, bucket.table(f"{name}_{engine}")
        assert table["TableType"] == "EXTERNAL_TABLE"
        keys = [(key["Name"], key["Type"]) for key in table["PartitionKeys"]]
        partitions = {tuple(entry["Values"]): storage(entry) for entry in bucket.partitions(f"{name}_{engine}")}
        super().__init__(engine, storage(table), keys, table["Parameters"], partitions)

    def read(self, url):
        name, _, key = url.removeprefix("s3://").partition("/")
        return self.bucket.s3.get_object(Bucket=name, Key=key)["Body"].read()


def both(reader, place, name="t"):
    """The table as Spectrum sees it, once Athena is seen to get the same files."""
    spectrum, athena = reader(place, "spectrum", name), reader(place, "athena", name)
    assert spectrum.files() == athena.files()
    assert (spectrum.storage["columns"], spectrum.keys) == (athena.storage["columns"], athena.keys)
    assert spectrum.state("version") == athena.state("version") and not spectrum.state("switching_to")
    return spectrum
