"""Awkward, real and random JSON, through `convert` and `cat`, and read by DuckDB and pyarrow."""

import base64
import bz2
import csv
import gzip
import json
import random
import shutil
import struct

import pyarrow
import pyarrow.parquet
import pytest
from support import ROOT, assert_in_typed_columns, parse_all, parse_records, typed

CASES = ROOT / "tests" / "cases"
REAL = ROOT.parent / "shared" / "data" / "real"
with open(CASES / "cases.tsv", encoding="utf-8") as table:
    CASE_ROWS = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
REAL_FILES = sorted(path.name for path in REAL.glob("*") if path.name[0].islower())
BROKEN = {"truncated_last.jsonl": '{"n":4,"w":"vi', "bad_line_in_middle.jsonl": "upstream timed out"}


def text_of(path):
    data = path.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig")


def rejects(cli):
    return [json.loads(line) for file in cli.folder.glob("t/_lakereflex/rejects/*") for line in file.open()]


def assert_converted(cli, records):
    assert typed(cli.cat()) == typed(records)
    assert_in_typed_columns(cli.rows(), records)


@pytest.mark.parametrize("case", CASE_ROWS, ids=lambda case: case["file"])
def test_awkward_case(cli, case):
    path, broken = CASES / case["file"], BROKEN.get(case["file"])
    report = cli.report("convert", path, "--to", "t", status=3 if broken else 0)
    assert (report["records"], report["rejected"]) == (int(case["records"]), int(case["rejected"]))
    assert_converted(cli, parse_records(text_of(path).replace(broken or "", "")))
    expected = [(broken, path.read_bytes().index(broken.encode()))] if broken else []
    assert [(reject["text"], reject["offset"]) for reject in rejects(cli)] == expected
    names = pyarrow.parquet.read_schema(cli.files()[0]).names
    assert len(names) < 20 and len({name.lower() for name in names}) == len(names)


@pytest.mark.parametrize(
    ("file", "column", "values"),
    [
        ("duplicate_keys.jsonl", "_rescued", [{"": '{"n":1,"state":"open","state":"shut"}'}, None]),
        ("float_out_of_range.jsonl", "_rescued", [None, {"/v": "1e400"}, {"/v": "1e-400"}]),
        ("int_above_2p53_with_float.jsonl", "_rescued", [{"/v": "9007199254741001"}, None]),
        ("lone_surrogate.jsonl", "_rescued", [None, {"/s": '"cut \\ud83c"'}, None]),
        ("always_empty.jsonl", "_rescued", [{"/meta": "{}", "/tags": "[]"}] * 2),
        ("nulls_in_lists.jsonl", "t", [[None, 21, None, 23], [], None, [None]]),
        ("array_of_arrays.json", "value", [["north", None, None], ["south", None, None]]),
    ],
)
def test_a_query_can_recover_it(cli, file, column, values):
    cli("convert", CASES / file, "--to", "t")
    rows = cli.rows()
    assert values in [[row[name] for row in rows] for name in rows[0] if name.startswith(column)]


@pytest.mark.parametrize("name", REAL_FILES or [pytest.param("", marks=pytest.mark.skip(reason="no real files"))])
def test_real_file(cli, name):
    records = parse_records(text_of(REAL / name))
    assert cli.report("convert", REAL / name, "--to", "t")["records"] == len(records)
    assert_converted(cli, records)


def random_text(r, depth):
    odd = ["1e400", "-0", "NaN", "0.10000000000000001", "18446744073709551616", "9007199254740993", '"\\udc00x"']
    kind = r.randrange(8 if depth else 5)
    if kind < 5:
        return [r.choice(odd), repr(r.uniform(-9, 9)), str(r.randrange(9)), '"\\u00e9\\n"', "null"][kind]
    if kind == 5:
        return f"[{','.join(random_text(r, depth - 1) for _ in range(r.randrange(4)))}]"
    return "{" + ",".join(f'"{key}":{random_text(r, depth - 1)}' for key in r.sample("aAb/~", r.randrange(4))) + "}"


@pytest.mark.parametrize("seed", range(12))
def test_random_drift_with_values_that_no_column_holds(cli, seed):
    r, records = random.Random(seed), []
    for run in range(3):
        text = "".join(f'{{"v":{random_text(r, run + 2)},"w":{random_text(r, 1)}}}\n' for _ in range(80))
        cli("convert", cli.write(f"{run}.json", text), "--to", "t", "--compression", r.choice(["snappy", "zstd"]))
        records += parse_all(text)
    assert_converted(cli, records)


TEXT = "".join(json.dumps({"n": n, "w": f"één {n}"}, ensure_ascii=False) + "\n" for n in range(4000)).encode()
HALVES = [TEXT[:50_001], TEXT[50_001:]]


def packed(codec, data):
    return pyarrow.compress(data, codec, asbytes=True)


def sized(data):
    return struct.pack(">I", len(data)) + data


def snappy_frame(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    body = struct.pack("<I", (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF) + packed("snappy", data)
    return b"\xff\x06\0\0sNaPpY\0" + struct.pack("<I", len(body))[:3] + body


COMPRESSED = {
    "gzip": b"".join(map(gzip.compress, HALVES)),
    "gzip_twice": gzip.compress(gzip.compress(TEXT)),
    "gzip_utf16be": gzip.compress(b"\xfe\xff" + TEXT.decode().encode("utf-16-be")),
    "zstd": b"".join(packed("zstd", half) for half in HALVES),
    "bzip2": b"".join(map(bz2.compress, HALVES)),
    "snappy_frames": b"".join(snappy_frame(TEXT[at : at + 50_001]) for at in range(0, len(TEXT), 50_001)),
    "snappy_hadoop": struct.pack(">I", len(TEXT)) + b"".join(sized(packed("snappy", half)) for half in HALVES),
    "snappy_java": b"".join(b"\x82SNAPPY\0\0\0\0\1\0\0\0\1" + sized(packed("snappy", half)) for half in HALVES),
    "raw.snappy": packed("snappy", TEXT),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_input(cli, name):
    cli("convert", cli.write(name, COMPRESSED[name]), "--to", "t")
    assert cli.cat() == parse_all(TEXT.decode())


@pytest.mark.parametrize("name", COMPRESSED)
def test_damaged_compression_fails_alone(cli, name):
    cli.write(f"in/{name}", COMPRESSED[name][:-40])
    cli.write("in/whole.json", '{"n":1}')
    error = cli("convert", "in", "--to", "t", status=1).stderr
    assert f"in/{name}" in error and "compression is damaged" in error
    assert cli.cat() == [{"n": 1}]


@pytest.mark.parametrize(("form", "named"), [("zip", "a ZIP archive"), ("gztar", "a tar archive"), ("xztar", "xz")])
def test_an_archive_is_refused_by_name(cli, form, named):
    archive = shutil.make_archive(cli.folder / "archive", form, cli.write("in/a.json", TEXT).parent)
    assert named in cli("convert", archive, "--to", "t", status=1).stderr


@pytest.mark.parametrize("name", ["plain.snappy", "plain.gz"])
def test_a_misleading_name_is_ignored(cli, name):
    assert cli.report("convert", cli.write(name, TEXT), "--to", "t")["records"] == 4000


def test_bytes_that_are_not_utf8_are_set_aside_whole(cli):
    done = cli("convert", cli.write("a", b'{"w":"ok"}\n{"w":"caf\xe9"}\n{"\xe9":1}'), "--to", "t", status=3)
    assert "2 records set aside, the first at byte 11: bytes that are not UTF-8" in done.stderr
    assert [base64.b64decode(reject["base64"]) for reject in rejects(cli)] == [b'{"w":"caf\xe9"}', b'{"\xe9":1}']
    assert "not UTF-8" in rejects(cli)[0]["reason"] and cli.cat() == [{"w": "ok"}]


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_row_groups_have_true_statistics(cli, codec):
    r = random.Random(1)
    records = [
        {"n": n, "x": r.uniform(-1, 1), "s": f"{r.randrange(10**9)}é", "few": r.choice("abc"), "b": n < 9}
        | ({"gap": n % 300} if n % 3 else {})
        for n in range(150_000)
    ]
    cli("convert", cli.write("a", "\n".join(map(json.dumps, records))), "--to", "t", "--compression", codec)
    file = pyarrow.parquet.ParquetFile(cli.files()[0])
    assert file.num_row_groups > 1
    assert file.read(["n"])["n"].to_pylist() == list(range(len(records)))
    for index in range(file.num_row_groups):
        group, table = file.metadata.row_group(index), file.read_row_group(index)
        for chunk in map(group.column, range(6)):
            values = [value for value in table[chunk.path_in_schema].to_pylist() if value is not None]
            stats = chunk.statistics
            assert (stats.min, stats.max, stats.null_count) == (min(values), max(values), len(table) - len(values))
            assert chunk.compression == codec.upper()
