"""Runs the built CLI, and checks its output with readers that we did not write."""

import collections
import json
import math
import os
import subprocess
import urllib.parse
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.parquet

ROOT = Path(__file__).resolve().parent.parent
BINARIES = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
DONE = {"batchItemFailures": []}
SCHEDULE = json.loads((ROOT / "events/sweep/schedule.json").read_text())
NO_AWS = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "LAKEREFLEX_"))} | {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def _members(pairs):
    return {key: value for key, value in dict(pairs).items() if value is not None}


# Numbers keep every digit, and a null member is the same as none.
EXACT = json.JSONDecoder(
    parse_float=Decimal, parse_int=Decimal, parse_constant=lambda word: (word,), object_pairs_hook=_members
)


def parse_all(text):
    values, at = [], 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):
        value, at = EXACT.raw_decode(text, at)
        values.append(value)
    return values


def parse_records(text):
    values = parse_all(text)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def typed(value):
    """Comparable, with `true` apart from `1` and `-0` apart from `0`."""
    if isinstance(value, dict):
        return {key: typed(member) for key, member in value.items()}
    if isinstance(value, list):
        return [typed(element) for element in value]
    return (value, value.is_signed()) if isinstance(value, Decimal) else value


class Cli:
    def __init__(self, folder, env=NO_AWS):
        self.folder, self.env = folder, env

    def __call__(self, *args, status=0):
        """With `status=None`, something may be set aside or not."""
        command = [BINARIES / "lakereflex", *args]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=300)
        assert done.returncode in ((0, 3) if status is None else (status,)), done.stderr + done.stdout[:2000]
        return done

    def report(self, *args, status=0):
        return json.loads(self(*args, "--json", status=status).stdout)

    def write(self, name, body):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body.encode() if isinstance(body, str) else body)
        return path

    def cat(self, table="t"):
        return [EXACT.decode(line) for line in self("cat", table).stdout.split("\n")[:-1]]

    def files(self, table="t"):
        return sorted((self.folder / table).rglob("*.parquet"))

    def rows(self, table="t"):
        """The table's rows, on which DuckDB and pyarrow must agree."""
        rows = []
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            db.execute("SET TimeZone = 'UTC'")
            for file in self.files(table):
                by_arrow = pyarrow.parquet.ParquetFile(file).read().to_pylist(maps_as_pydicts="strict")
                result = db.execute("FROM read_parquet(?, hive_partitioning = false)", [str(file)])
                names = [column[0] for column in result.description]
                by_duckdb = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
                assert json.dumps(by_arrow, default=str) == json.dumps(by_duckdb, default=str)
                rows += by_arrow
        return rows


def cat(cli, *args):
    return [json.loads(line) for line in cli("cat", *args).stdout.splitlines()]


def ids(rows):
    return sorted(row["id"] for row in rows)


def columns(cli, table="t"):
    """The type of each, without our own."""
    listed = cli.report("describe", table)["columns"]
    return {column["name"]: column["type"] for column in listed if column["name"] not in ("_source", "_rescued")}


def rejects(cli, table="t"):
    files = sorted((cli.folder / table / "_lakereflex/rejects").glob("*"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def configure(cli, job="", target="", source="raw/"):
    """One job, whose first target is the folder `t`."""
    cli.write(
        "lakereflex.toml", f"[[convert]]\nsource = '{source}'\n{job}\n[[convert.target]]\nlocation = 't'\n{target}"
    )


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def add(cli, name, *records, status=0):
    """Runs the config on one more source."""
    cli.write(f"raw/{name}", lines(records))
    return cli.report("run", status=status)


def scalars(value, depth=30):
    """What ordinary columns should hold of a value, to the depth that gets columns."""
    if isinstance(value, dict | list):
        for child in (value.values() if isinstance(value, dict) else value) if depth else ():
            yield from scalars(child, depth - 1)
    elif isinstance(value, str):
        yield value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    elif isinstance(value, bool):
        yield (value,)
    elif isinstance(value, tuple):
        yield repr(float(value[0])).encode()
    elif isinstance(value, Decimal) and (math.isinf(float(value)) or value and not float(value)):
        return
    elif value is not None:
        yield repr(float(value)).encode()


def assert_in_typed_columns(rows, records):
    """Each record's scalars are in its row, each as its own type, without the help of `_rescued`."""
    assert len(rows) == len(records)
    for row, record in zip(rows, records, strict=True):
        columns = {name: value for name, value in row.items() if name not in ("_source", "_rescued")}
        assert collections.Counter(scalars(columns, 100)) == collections.Counter(scalars(record))


def writes(calls):
    return {
        name: count for name, count in calls.items() if not any(word in name for word in ("GET", "Get", "LIST", "HEAD"))
    }


def s3_event(bucket, *keys):
    objects = [{"bucket": {"name": bucket}, "object": {"key": urllib.parse.quote_plus(k, safe="/")}} for k in keys]
    return {"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3} for s3 in objects]}


def bridge_event(bucket, key):
    detail = {"bucket": {"name": bucket}, "object": {"key": key}}
    return {"source": "aws.s3", "detail-type": "Object Created", "detail": detail}


def deleted_event(bucket, key):
    detail = bridge_event(bucket, key)["detail"] | {"reason": "DeleteObject"}
    return {"source": "aws.s3", "detail-type": "Object Deleted", "detail": detail}


def sqs_event(*bodies):
    texts = [body if isinstance(body, str) else json.dumps(body) for body in bodies]
    return {"Records": [{"eventSource": "aws:sqs", "messageId": f"m{i}", "body": t} for i, t in enumerate(texts)]}
