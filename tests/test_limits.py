"""Just under each stated limit the input converts; past it comes a refusal that names the limit."""

import bz2
import gzip
import json
import os
import struct
import subprocess

import lz4.frame
import pyarrow as pa
import pyarrow.parquet
import pytest
import zstandard
from delta_log import field, on_disk
from support import BINARIES, columns, configure, lines


def snappy(text):
    """One block in Hadoop's layout."""
    block = pa.compress(text, "snappy", asbytes=True)
    return struct.pack(">II", len(text), len(block)) + block


def endless(start, unit, pack=zstandard.compress, gibibytes=4):
    return pack(start) + pack(unit * ((1 << 20) // len(unit))) * (gibibytes << 10)


def capped(cli, *args, status=1):
    """What a command prints, with less memory than a function has, and no file over 512 MiB."""
    command = ["prlimit", f"--data={3 << 29}", f"--fsize={1 << 29}", BINARIES / "lakereflex", *args]
    done = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_record_size(cli):
    record = {"s": "x" * (31 << 20)}
    cli("convert", cli.write("under", lines([{"n": 1}, record, {"n": 2}])), "--to", "t")
    assert cli.cat() == [{"n": 1}, record, {"n": 2}]
    error = cli("convert", cli.write("over", lines([{"n": 1}, {"s": "x" * (32 << 20)}])), "--to", "t", status=1).stderr
    assert "the record at byte 9 is over the limit of 32 MiB" in error


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, bz2.compress, lz4.frame.compress, snappy])
def test_an_endless_string(cli, pack):
    source = cli.write("a", endless(b'{"s":"', b"x", pack, gibibytes=2))
    assert "limit of 32 MiB" in capped(cli, "convert", source, "--to", "t")


@pytest.mark.parametrize(
    ("start", "unit", "options"),
    [(b'{"a":', b"[", []), (b'{"a":["', b"x", ["--record-path", "a"]), (b'a,b\n1,"', b"x", ["--delimiter", ","])],
)
def test_an_endless_record(cli, start, unit, options):
    assert "limit of 32 MiB" in capped(cli, "convert", cli.write("a", endless(start, unit)), "--to", "t", *options)


@pytest.mark.parametrize(("unit", "status"), [(b"{}", 0), (b"x\n", 3)])
def test_a_crawl_unpacks_only_a_sample(cli, unit, status):
    cli.write("d/a/a.zst", endless(b'{"a":1}\n' * 9, unit))
    cli.write("d/b/b", '{"b":1}')
    capped(cli, "crawl", "d", status=status)
    assert columns(cli, "b") == {"b": "bigint"}


@pytest.mark.parametrize(
    ("start", "unit"), [(b'{"a":1}\n', b"x\n"), (b"a,b\n" + b"1,2\n" * 70_000, b"1,2,3\n")], ids=["json", "csv"]
)
def test_endless_broken_records(cli, start, unit):
    assert "more than the limit of 1000000" in capped(cli, "schema", cli.write("a", endless(start, unit)))


def test_the_length_of_a_record_path(cli):
    source = cli.write("a", '{"a":{"n":1}}')
    assert cli.report("convert", source, "--to", "t", "--record-path", "a" + "[*]" * 999)["records"] == 1
    assert (
        "limit of 1000 steps"
        in cli("convert", source, "--to", "u", "--record-path", "a" + "[*]" * 1000, status=2).stderr
    )


def test_the_size_of_a_dimension(cli):
    os.truncate(cli.write("d", '{"id":1}'), (1 << 30) + 1)
    configure(cli, "lookup = [{ location = 'd', on = 'id' }]")
    cli.write("raw/a", '{"id":1}')
    assert "limit of 1 GiB" in cli("run", status=2).stderr


def test_a_snappy_block(cli):
    text = (b'{"s":"' + b"x" * ((1 << 20) - 9) + b'"}\n') * 64
    assert "string" in cli("schema", cli.write("a.snappy", pa.compress(text, "snappy", True))).stdout
    assert (
        "limit of 64 MiB"
        in cli("schema", cli.write("a.snappy", pa.compress(text + b" ", "snappy", True)), status=1).stderr
    )


def test_a_header_of_one_name_many_times(cli):
    source = cli.write("a.csv", "a," * 60_000 + "a\n" + "1," * 60_000 + "1\n")
    cli("convert", source, "--to", "t", "--header", "true")
    assert cli.cat()[0]["a_60001"] == 1


def test_partition_keys(cli):
    source, keys = cli.write("a", '{"n":1}'), [f"--partition-by=k{n}" for n in range(11)]
    assert cli.report("convert", source, "--to", "t", *keys[:10])["records"] == 1
    assert "10" in cli("convert", source, "--to", "u", *keys, status=2).stderr


def test_the_length_of_a_partition_value(cli):
    source = cli.write("a", lines({"k": "x" * length, "n": 1} for length in (200, 201)))
    assert cli.report("convert", source, "--to", "t", "--partition-by", "k")["null_partition"] == 1
    log = on_disk(cli, "d").create(field("id", "long"), field("k", "string"), keys=["k"])
    log.commit(log.add("a", {"id": [1]}, {"k": "x" * 1024}))
    cli("sync", "d")
    log.commit(log.add("b", {"id": [1]}, {"k": "x" * 1025}))
    assert "1024" in cli("sync", "d", status=1).stderr.replace(",", "")


def test_child_tables(cli):
    configure(cli, target="relationalize = true")
    cli.write("raw/a", json.dumps({f"list_of_{chr(97 + n // 26)}{chr(97 + n % 26)}": [1] for n in range(500)}))
    assert len(cli.report("run", "--dry-run")["tables"][0]["children"]) == 500
    cli.write("raw/a", json.dumps({f"list_of_{chr(97 + n // 26)}{chr(97 + n % 26)}": [1] for n in range(501)}))
    assert "limit of 500 child tables" in cli("run", status=1).stderr


def test_the_length_of_a_condition(cli):
    cli.write("raw/a", lines([{"n": 0}, {"n": 1}]))
    configure(cli, target=f"where = 'n{' + 0' * 998} > 0'")
    assert cli.report("run")["records"] == 1
    configure(cli, target=f"where = 'n{' + 0' * 999} > 0'")
    assert "limit of 1000 names and operators" in cli("run", status=2).stderr


def words(count):
    return ["k" + "".join(chr(103 + int(digit)) for digit in str(n)) for n in range(count)]


@pytest.mark.parametrize(("limit", "is_nested"), [(1550, False), (1000, True)])
def test_fields_past_the_limit_go_to_a_map(cli, limit, is_nested):
    for table, count in (("under", limit), ("over", limit + 1)):
        record = dict.fromkeys(words(count), 1)
        record = {"s": record} if is_nested else record
        cli("convert", cli.write(f"{table}.json", lines([record] * 2)), "--to", table)
        assert cli.cat(table) == [record] * 2 and ("map<" in str(columns(cli, table))) == (table == "over")


@pytest.mark.parametrize("leaves", [9_990, 10_010])
def test_leaves_past_the_limit_are_rescued(cli, leaves):
    record = {key: dict.fromkeys(words(leaves // 20), 1) for key in words(21)}
    record[words(21)[-1]] = dict.fromkeys(words(leaves % 20), 1)
    cli("convert", cli.write("a", lines([record] * 2)), "--to", "t")
    row, _ = pa.parquet.read_table(cli.files()[0], columns=["_rescued"]).to_pylist()
    assert cli.cat() == [record] * 2 and bool(row["_rescued"]) == (leaves > 10_000)
