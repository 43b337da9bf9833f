"""A damaged or oversized file of another writer is refused by name, and takes nothing else down."""

import gzip
import io
import json
import struct

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import zstandard
from delta_log import field, on_disk
from iceberg_writers import ByHand
from support import cat


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def long(number):
    return varint(number * 2)


def sized(body):
    return long(len(body)) + body


def parquet(**options):
    sink = io.BytesIO()
    pq.write_table(pa.table({"id": [7, 8, 9]}), sink, compression="none", store_schema=False, **options)
    return sink.getvalue()


def replaced(body, old, new):
    assert body.count(old) == 1
    return body.replace(old, new)


def with_footer(footer):
    return b"PAR1\x15\0" + footer + struct.pack("<I", len(footer)) + b"PAR1"


def nested_footer(levels, children=1, row_groups=0):
    group, leaf = b"\x35\x02\x18\x01a\x15" + long(children) + b"\0", b"\x15\x02\x25\x02\x18\x01a\0"
    schema = b"\x19\xfc" + varint(levels + 1) + group * levels + leaf
    return with_footer(b"\x15\x02" + schema + b"\x16\0\x19\xfc" + varint(row_groups) + b"\0")


def refusal(cli, name, body):
    """What `classify` says of it, beside a sound file."""
    done = cli("classify", cli.write(name, body), cli.write("sound.json", '{"sound":1}'), status=3)
    assert "bigint" in done.stdout and "panicked" not in done.stderr
    return done.stdout + done.stderr


FOOTERS = {
    "deep": (nested_footer(100_000), "limit of 128 levels"),
    "just too deep": (nested_footer(129), "limit of 128 levels"),
    "children": (nested_footer(1, children=2**31 - 1), "not Parquet's metadata"),
    "row groups": (nested_footer(1, row_groups=2**31 - 1), "not Parquet's metadata"),
}


@pytest.mark.parametrize("name", FOOTERS)
def test_a_parquet_footer_that_claims_too_much(cli, name):
    body, cause = FOOTERS[name]
    assert cause in refusal(cli, "a.parquet", body)
    assert cause in cli("cat", "a.parquet", status=1).stderr


def test_the_deepest_parquet_schema_is_read(cli):
    path = cli.write("a.parquet", nested_footer(128))
    assert cli("classify", path).stdout.count("struct") == 127 and cat(cli, path) == []


PAGES = {
    # The library panics on these two.
    "no bytes": (b"\x15\x0c\x15\x0c\x5c", b"\x15\x0c\x15\x00\x5c", "it is damaged"),
    "negative start": (b"\x26\x08\x1c", b"\x26\x09\x1c", "it is damaged"),
    "size": (b"PAR1\x15\x04\x15\x30", b"PAR1\x15\x04\x15" + long(2**31 - 1), "limit of 512 MiB"),
    "dictionary": (b"\x4c\x15\x06", b"\x4c\x15" + long(2**31 - 1), "more values than bytes"),
}


@pytest.mark.parametrize("name", PAGES)
def test_a_damaged_parquet_page(cli, name):
    old, new, cause = PAGES[name]
    for table in ("lake/bad", "lake/good"):
        log = on_disk(cli, table).create(field("id", "long"))
        adds = [log.add(file, {"id": [7, 8, 9]}) for file in ("_first", "second")]
        log.commit(*adds)
    cli.write("lake/bad/_first", replaced(parquet(), old, new))
    for command in (("cat", "lake/bad"), ("compact", "lake/bad", "--writers-commit-conditionally"), ("sync", "lake")):
        error = cli(*command, status=1).stderr
        assert f"cannot read {cli.folder}/lake/bad/_first" in error and "panicked" not in error
        assert cause in error or command[0] == "compact"
    assert (cli.folder / "lake/good/_symlink_format_manifest/manifest").exists()


def orc(footer, codec=0):
    script = b"\x08" + varint(len(footer)) + bytes([0x10, codec, 0x28, 0])
    return b"ORC\0" + footer + script + bytes([len(script)])


def orc_struct(*children):
    body = b"\x08\x0c" + b"".join(b"\x10" + varint(child) + b"\x1a\x01a" for child in children)
    return b"\x22" + varint(len(body)) + body


def orc_block(packed):
    return struct.pack("<I", len(packed) * 2)[:3] + packed


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (orc(orc_struct(0)), "form no struct"),
        (orc(b"".join(orc_struct(n + 1, n + 1) for n in range(60)) + orc_struct()), "form no struct"),
        (orc(b"".join(orc_struct(n + 1) for n in range(50_000)) + orc_struct()), "128 levels"),
        (orc(orc_block(zstandard.compress(bytes(1 << 20)) * 8192), codec=5), "limit of 16 MiB"),
        (orc(b"\xff\xff", codec=1), "does not unpack"),
    ],
    ids=["cycle", "doubling", "deep", "packed", "cut block"],
)
def test_an_orc_footer_that_never_ends(cli, body, cause):
    assert cause in refusal(cli, "a.orc", body)


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_an_orc_footer_is_read_in_any_codec(cli, codec):
    pyarrow.orc.write_table(pa.table({f"column_{n}": [[n]] for n in range(50)}), cli.folder / "a", compression=codec)
    assert cli("classify", "a").stdout.count("array<bigint>") == 50


@pytest.fixture
def table(cli):
    table = ByHand(cli.folder / "t").create(["p"])
    return table.commit(table.data([{"id": 1, "p": "a"}]), table.data([{"id": 2, "p": "b"}]))


def without_last_block(path):
    body = path.read_bytes()
    path.write_bytes(body[: body.rindex(body[-16:], 0, -16) + 16])


def count_files(table, *totals):
    """Gives each snapshot's summary a number of data files."""
    for snapshot, total in zip(table.metadata["snapshots"], totals, strict=True):
        snapshot["summary"]["total-data-files"] = str(total)
    table.save()


def newest_list(cli, table):
    return cli.folder / table.metadata["snapshots"][-1]["manifest-list"]


@pytest.mark.parametrize("totals", [(2,), (2, 3), (7, 8)], ids=["first", "later", "miscounted before"])
def test_a_manifest_list_that_is_cut_between_blocks(cli, table, totals):
    if totals[1:]:
        table.commit(table.data([{"id": 3, "p": "a"}]))
    count_files(table, *totals)
    assert len(cat(cli, "t")) == len(totals) + 1
    without_last_block(newest_list(cli, table))
    for command in ("cat", "sync"):
        assert f"{newest_list(cli, table)}: it lacks" in cli(command, "t", status=1).stderr


def test_totals_that_cannot_be_checked_are_not_trusted(cli, table):
    count_files(table.commit(table.data([{"id": 3, "p": "a"}])), 7, 8)
    del table.metadata["snapshots"][0]
    table.save()
    assert len(cat(cli, "t")) == 3


def test_a_manifest_that_is_cut_between_blocks_with_no_counts_in_its_list(cli, table):
    path = newest_list(cli, table)
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    schema = reader.writer_schema | {"fields": [f for f in reader.writer_schema["fields"] if "count" not in f["name"]]}
    with path.open("wb") as file:
        fastavro.writer(file, json.loads(json.dumps(schema)), list(reader))
    assert len(cat(cli, "t")) == 2
    (manifest,) = cli.folder.glob("t/metadata/*-m0.avro")
    whole = manifest.stat().st_size
    without_last_block(manifest)
    assert f"of its {whole} bytes" in cli("cat", "t", status=1).stderr


def avro(more_fields, blocks):
    fields = {"manifest_path": "string", "partition_spec_id": "int"} | more_fields
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}
    header = b"".join(map(sized, (b"avro.codec", b"zstandard", b"avro.schema", json.dumps(schema).encode())))
    return b"Obj\1\4" + header + bytes(17) + b"".join(long(count) + sized(body) + bytes(16) for count, body in blocks)


def zeros(mebibytes):
    return zstandard.compress(bytes(1 << 20)) * mebibytes


LISTS = {
    "one block": (avro({}, [(1, zeros(8192))]), "limit of 128 MiB"),
    "many blocks": (
        avro({"x": "bytes"}, [(1, zstandard.compress(b"\0\0" + long(8 << 20)) + zeros(8))] * 1000),
        "512 MiB",
    ),
    "many entries": (avro({}, [(1 << 20, zeros(2))] * 1000), "limit of 1000000 entries"),
    "nulls": (avro({"x": {"type": "array", "items": "null"}}, []), "take no bytes"),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_manifest_list_that_unpacks_to_gigabytes(cli, table, name):
    body, cause = LISTS[name]
    newest_list(cli, table).write_bytes(body)
    assert cause in cli("sync", "t", status=1).stderr


@pytest.mark.parametrize(("unit", "count", "cause"), [(b" ", 4096, "over 512 MiB"), (b'{"":0},', 2, "1024 MiB")])
def test_iceberg_metadata_that_unpacks_to_gigabytes(cli, table, unit, count, cause):
    table.next_version(gzip.compress(b'{"schemas":[') + gzip.compress(unit * (1 << 20)) * count)
    assert cause in cli("sync", "t", status=1).stderr


def test_equality_deletes_that_unpack_to_gigabytes(cli, table):
    keys = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 50_000])
    sink, schema = io.BytesIO(), pa.schema([pa.field("v", keys.type, metadata={"PARQUET:field_id": "3"})])
    pq.write_table(pa.table([keys], schema=schema), sink, store_schema=False, write_statistics=False)
    table.commit(table.entry(sink.getvalue(), {"p": "a"}, None, 2, equality_ids=[3]))
    assert "the deletes of one partition take over the limit of 512 MiB" in cli("sync", "t", status=1).stderr
