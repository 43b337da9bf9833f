"""Writes each target's first inputs, and the sound tables whose files `tables` replaces, into a folder."""

import bz2
import datetime
import decimal
import gzip
import io
import sys
from collections.abc import Iterable
from pathlib import Path

import delta_log
import fastavro
import iceberg_writers
import lz4.frame
import pyarrow as pa
import pyarrow.orc as orc
import pyarrow.parquet as pq
import zstandard

ROOT = Path(__file__).resolve().parent.parent
OUT = Path(sys.argv[1])
RECORDS = """{"a":"2027-01-04T09:30:00+01:00","n":7,"s":"Ann","l":[1,2.5,null],"o":{"k":true,"m":[{"x":"y"}]}}
{"a":1799055000123,"n":-9223372036854775808,"s":"","l":[],"o":"{}"}
{"a":"04/01/2027 09:30","n":1.5e300,"s":12.345}
"""
TYPED = pa.table(
    {
        "n": pa.array([1, None], pa.int64()),
        "d": [decimal.Decimal("1.25"), None],
        "t": [datetime.datetime(2027, 1, 4), None],
        "o": [{"l": ["a", None]}, None],
        "m": pa.array([[("k", 1.5)], None], pa.map_(pa.string(), pa.float64())),
    }
)
DELIMITED = [
    'id,name,price,ok\n1,"Ann ""A"", Jr",1.5,true\n2,"two\nlines",,false\n3,Bo,7,TRUE\n',
    "Report\n\nid;price\r\n1;3,5\r\n2;4,25\r\nid;price\r\n3;1\r\n",
    "a\tb\n1\t'x'\n2\t'y'\n",
    'a|b\n007|"x\\"y"\n+8|"z"\n',
    "a, b, c\n1, 2, x\n3, 4, y, z\n",
    "version account-id srcaddr\n2 123 10.0.0.1\n2 - -\n",
]
LOGS = [
    '10.0.0.1 - ann [04/Jan/2027:09:30:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "curl"\n',
    '2027-01-04T09:30:00.1Z lb 10.0.0.1:1 10.0.0.2:80 0.1 0.1 0.1 200 200 0 9 "GET / HTTP/1.1" "curl" - -\n',
    "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes cs(Host)\n2027-01-04\t09:30:00\tFRA\t1\th\n",
    '<?xml version="1.0"?><a/>',
    "$ion_1_0 {a:1}",
]
CONDITIONS = [
    "n > 0 AND NOT (s LIKE 'A_%' ESCAPE '!' OR o.k IS NULL)",
    "round(n * 2 / 3 % 5, 1) BETWEEN -1e3 AND abs(n) - 0.5",
    "CAST(a AS timestamp) >= TIMESTAMP '2027-01-04 09:00' OR CAST(s AS decimal(5,2)) IN (1, 'x', NULL)",
    "2 < ANY(l) AND 'y' = ALL(o.m.x) AND cardinality(l) IS DISTINCT FROM length(s)",
    "CASE WHEN starts_with(lower(s), 'a') THEN coalesce(nullif(s, ''), upper(trim(s)) || a) ELSE 'x' END <> s",
    "regexp_like(s, '^[A-Z]+$')",
]
PATHS = ["a", "o.m[*].x", '$["s"]', "o.*.x", "l[*]", "$.o.m"]
ACTIONS = ["timestamp", "date:ms", "timestamp:%d/%m/%Y %H:%M", "decimal(38,20)", "cast:int", "project:array", "map"]


def write(path: Path, body: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(body)


def seed(target: str, choices: Iterable[int], *inputs: str | bytes) -> None:
    for choice in choices:
        for number, text in enumerate(inputs):
            body = text.encode() if isinstance(text, str) else text
            write(OUT / target / f"seed-{choice}-{number}", bytes([choice]) + body[:4000])


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def texts() -> None:
    packers = (gzip.compress, bz2.compress, lz4.frame.compress, zstandard.compress)
    json = files("tests/cases/*.json", "tests/cases/*.jsonl", "examples/*/raw/*", "events/*.json")
    json += [RECORDS.encode()] + [pack(RECORDS.encode()) for pack in packers]
    seed("json", [*range(10), 16], *json)
    seed("delimited", range(7), *DELIMITED, *files("examples/**/*.csv"))
    parquet, columnar, avro = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pq.write_table(TYPED, parquet, store_schema=False)
    orc.write_table(TYPED, columnar)
    schema = """{"type":"record","name":"a.r","fields":[{"name":"n","type":["null","long","r"],"default":null},
        {"name":"d","type":{"type":"fixed","name":"f","size":4,"logicalType":"decimal","precision":5,"scale":2}},
        {"name":"m","type":{"type":"map","values":{"type":"array","items":"f"}},"aliases":["x"]},
        {"name":"e","type":{"type":"enum","name":"e","symbols":["A"]},"default":"A"}]}"""
    fastavro.writer(avro, iceberg_writers.record("r", n=(1, ["int"])), [{"n": 1}], "deflate")
    seed("classify", range(3), *json, *DELIMITED, *LOGS, parquet.getvalue(), columnar.getvalue(), avro.getvalue())
    seed("classify", [3], schema)
    footer = parquet.getvalue()[:-4]
    seed("classify", [4], footer[-4 - int.from_bytes(footer[-4:], "little") : -4])


def settings() -> None:
    more = """[[sync]]\nlocation = "s3://lake/d/"\nread_from = ["s3://else/"]\n[[crawl]]\nlocation = "s3://lake/c/"\n"""
    seed("settings", [0], more, *files("examples/*/lakereflex.toml", "events/lakereflex.toml"))
    seed("settings", [1], "s3://raw/e/{type}/{yyyy}{mm}/\ne/click/202701/a", "s3://raw/a-{type}.json\na-%2E.json")
    seed("settings", [2], "struct<a:array<int>,`b`:map<string,decimal(5,2)>>", "2027-01-04T09:30:00.5+01:00", "s3://b/")
    keys = ["dt=day(a)", "hour(a)", "o.k", '"s"', "n", "x={y}-1"]
    for choices, lines in (([3, 4], CONDITIONS), ([5], keys), ([6], ACTIONS), (range(7, 12), PATHS)):
        seed("settings", choices, *(f"{line}\n{RECORDS}" for line in lines))


class Iceberg(iceberg_writers.ByHand):
    codec = "null"

    def put(self, path: str, body: bytes) -> str:
        write(OUT / "lake" / "iceberg" / path, body)
        return f"{self.location}/{path}"


def checkpointed() -> None:
    folder, text = OUT / "lake" / "with_checkpoint", pa.string()
    log = delta_log.Log(lambda path, body: write(folder / path, body))
    metadata = log.metadata(delta_log.field("n", "long"), delta_log.field("p", "string"), keys=["p"])
    actions = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, metadata]
    actions.append(log.add("x", {"n": [1]}, {"p": "a"}))
    pairs = pa.map_(text, text)
    columns = {
        "protocol": {"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()},
        "metaData": {"id": text, "format": pa.struct({"provider": text, "options": pairs}), "schemaString": text}
        | {"partitionColumns": pa.list_(text), "configuration": pairs},
        "add": {"path": text, "partitionValues": pairs, "size": pa.int64()},
    }
    rows = pa.Table.from_pylist(actions, pa.schema({name: pa.struct(kinds) for name, kinds in columns.items()}))
    log.commit(*actions)
    plain = {"compression": "none", "store_schema": False, "write_statistics": False}
    pq.write_table(rows, folder / f"_delta_log/{0:020}.checkpoint.parquet", **plain)
    log.write("_delta_log/_last_checkpoint", b'{"version":0,"size":3}')


def tables() -> None:
    iceberg = Iceberg("s3://lake/iceberg").create(["p"], 3)
    first, second = (iceberg.data([{"id": n, "p": p, "v": "x"} for n in range(4)]) for p in "ab")
    iceberg.commit(first, second)
    deletes = iceberg.positions((first, [1]), has_bounds=True), iceberg.vector(second, [0, 2])
    iceberg.commit(*deletes, iceberg.equal([{"id": 3}], {"p": "a"}))

    field, log = delta_log.field, delta_log.Log(lambda path, body: write(OUT / "lake" / "delta" / path, body))
    inner = delta_log.struct_of(field("l", {"type": "array", "elementType": "string", "containsNull": True}))
    pairs = {"type": "map", "keyType": "string", "valueType": "double", "valueContainsNull": True}
    kinds = {"n": "long", "d": "decimal(3,2)", "t": "timestamp", "o": inner, "m": pairs}
    keys = {"a": "timestamp", "b": "decimal(5,2)", "c": "date", "e": "double", "f": "string"}
    log.create(*(field(*pair) for pair in (kinds | keys).items()), keys=keys)
    values = {"a": "2027-01-04 09:30:00.5", "b": "1.50", "c": "2027-01-04", "e": "1e3", "f": None}
    adds = [log.add(f"a b/{name}", TYPED, values, compression="none", store_schema=False) for name in "xy"]
    log.commit(*adds)
    log.commit(*map(delta_log.remove, adds), log.without(adds[0], [0]), log.without(adds[1], [1], inline=True))

    paths = sorted(str(path) for path in (OUT / "lake").rglob("*") if path.is_file())
    for number, path in enumerate(paths):
        write(OUT / "tables" / f"seed-{number}", bytes([number]) + Path(path).read_bytes())


if __name__ == "__main__":
    texts()
    settings()
    checkpointed()
    tables()
