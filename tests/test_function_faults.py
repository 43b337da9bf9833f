"""The promises of docs/architecture.md, for built functions that race, get killed, and see one call in five fail.

LAKEREFLEX_FAULT_SEED fixes the history and the kills, but not how the functions interleave.
"""

import json
import os
import random
from functools import partial

import duckdb
import pyarrow.parquet as pq
import pytest
from conftest import Bucket
from crawled import columns, define, jsonl
from delta_log import field, on_s3, remove
from published import InGlue, both, comparable, read_by_deltalake
from stack import Aws
from support import DONE, assert_in_typed_columns, bridge_event, deleted_event, ids
from tap import Tap
from turmoil import Turmoil
from watchers import Columns, Manifests

SEED = int(os.environ.get("LAKEREFLEX_FAULT_SEED", "1"))


@pytest.fixture(scope="module")
def faulty():
    with Aws("--fault-rate", "0.1", "--seed", str(SEED), "--spare-key", "test") as server:
        yield server


@pytest.fixture
def bucket(faulty, tmp_path):
    return Bucket(faulty, tmp_path)


@pytest.fixture
def manifests(bucket):
    return Manifests(bucket)


@pytest.fixture
def turmoil(faulty, bucket, manifests):
    published = Columns(bucket)
    with (
        Tap(faulty) as tap,
        Turmoil(bucket, tap, random.Random(SEED), lambda call: (published(call), manifests(call))) as running,
    ):
        yield running
    assert published.changes and any(call.status >= 500 for call in tap.calls)


def assert_at_rest(bucket, turmoil, *our_folders):
    """Another sweep changes nothing, and no function has ever written outside our folders."""
    # The sweep after one that was cut short does its upkeep first, so what it converts is merged by the next.
    if any("errorMessage" in reply for reply in turmoil.sweeps[-2:]):
        turmoil.settle()
    before, first = bucket.keys(""), len(turmoil.tap.calls)
    turmoil.settle()
    second = [call for call in turmoil.tap.calls[first:] if call.writes]
    # Until a killed writer's deadline, a sweep deletes again the files that it might yet write, and takes the
    # lease to look for their rows in merged files.
    changed = {call.key or call.table for call in second if call.operation != "DeleteObject" or call.key in before}
    assert changed - {"lake/t/_lakereflex/rewrite/lease.json"} == {"_lakereflex/sweep/lakereflex.toml.json"}
    written = {call.key for call in turmoil.tap.calls if call.writes and call.key}
    assert [key for key in written if not key.startswith((*our_folders, "_lakereflex/sweep/"))] == []


def add_settings(bucket, name):
    """As someone else would in Glue. Gives the check that they are still there."""
    table = bucket.table(name)
    table["StorageDescriptor"]["Columns"][0]["Comment"] = "theirs"
    table = {key: table[key] for key in ("Name", "StorageDescriptor", "PartitionKeys", "Parameters", "TableType")}
    table |= {"Description": "theirs", "Parameters": table["Parameters"] | {"team": "theirs"}}
    bucket.glue.update_table(DatabaseName=bucket.name, TableInput=table)

    def assert_kept():
        now = bucket.table(name)
        kept = now["Description"], now["Parameters"]["team"], now["StorageDescriptor"]["Columns"][0]["Comment"]
        assert kept == ("theirs",) * 3

    return assert_kept


def download(bucket, prefix):
    for key in bucket.keys(prefix):
        bucket.cli.write(key, bucket.get(key))
    return bucket.cli.folder / prefix


def delta_versions(folder):
    return [read_by_deltalake(folder, version) for version in range(len(list(folder.glob("_delta_log/0*.json"))))]


def plain_rows(bucket, folder):
    """Those of the folders that Glue names. DuckDB must find the same in all the folders that there are."""
    rows = []
    for partition in bucket.partitions():
        inside = partition["StorageDescriptor"]["Location"].removeprefix(f"s3://{bucket.name}/")
        for file in (bucket.cli.folder / inside).glob("*"):
            rows += [row | {"p": partition["Values"][0]} for row in pq.ParquetFile(file).read().to_pylist()]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        found = db.execute("SELECT id FROM read_parquet(?, union_by_name = true)", [f"{folder}/p=*/*"]).fetchall()
    assert sorted(number for (number,) in found) == ids(rows)
    return rows


def drifting(version):
    """Its ids tell one version of a source from every other."""
    extra = {"user": {"name": "u", f"new{version // 3}": version}, "size": "XL" if version % 4 == 3 else version}
    return [{"id": version * 10 + row, "p": "abc"[(version + row) % 3]} | extra for row in range(1 + version % 2)]


@pytest.mark.parametrize("table_format", ["parquet", "delta"])
def test_converted_rows_are_there_once(bucket, turmoil, manifests, table_format):
    at_once = "quiet_minutes = 0\ngrace_minutes = 0" if table_format == "parquet" else ""
    bucket.configure(f"format = '{table_format}'\npartition_by = ['p']\n{at_once}")
    newest, versions = {}, iter(range(100))

    def write(key, version):
        newest[key] = version
        bucket.put(key, jsonl(*drifting(version)) + b"{broken %d\n" % version)
        return "convert", bridge_event(bucket.name, key)

    def overwrite_and_tell(key, version):
        turmoil.invoke(*write(key, version))

    first = write("raw/0", next(versions))
    assert any(turmoil.invoke(*first) == DONE for _ in range(3))
    assert_kept = add_settings(bucket, "t" if table_format == "parquet" else "t_athena")
    turmoil.plan_kills("convert", 4, 12)
    turmoil.plan_kills("sweep", 1, 12)
    for keys in (["raw/1", "raw/2", "raw/3", "raw/4"], ["raw/5", "raw/0", "raw/1"]):
        events = [write(key, next(versions)) for key in keys]
        turmoil.deliver(events, partial(overwrite_and_tell, keys[0], next(versions)), turmoil.sweep)
    turmoil.settle()

    folder = download(bucket, "lake/t/")
    if table_format == "delta":
        history = delta_versions(folder)
        manifests.assert_followed(history)
        rows = history[-1]
        assert comparable(both(InGlue, bucket).rows()) == comparable(rows)
    else:
        rows = plain_rows(bucket, folder)
    records = [record for version in sorted(newest.values()) for record in drifting(version)]
    assert ids(rows) == ids(records)
    assert_in_typed_columns(sorted(rows, key=lambda row: row["id"]), records)
    aside = [json.loads(line) for file in folder.glob("_lakereflex/rejects/*") for line in file.open()]
    assert sorted(reject["text"] for reject in aside) == sorted(f"{{broken {version}" for version in newest.values())
    assert_at_rest(bucket, turmoil, "lake/t/")
    assert_kept()


def test_manifests_only_go_forward(bucket, turmoil, manifests):
    bucket.put("lakereflex.toml", f"database = '{bucket.name}'\n[[sync]]\nlocation = 's3://{bucket.name}/delta/'")
    fields, live, told = [field("id", "long"), field("p", "string")], [], []
    log = on_s3(bucket).create(*fields, keys=["p"])

    def next_commit(n):
        actions = [log.add(str(n), {"id": [2 * n, 2 * n + 1]}, {"p": "abc"[n % 3]})]
        live.append(actions[0])
        if n % 3 == 2:
            old = live.pop(turmoil.random.randrange(len(live) - 1))
            actions += [remove(old), log.without(old, [0])] if n % 2 else [remove(old)]
        if n % 4 == 3:
            fields.append(field(f"new{n}", "long"))
            actions.append(log.metadata(*fields, keys=["p"]))
        told.append(("manifests", bridge_event(bucket.name, f"delta/t/{log.commit(*actions)}")))
        return told[-1]

    def commit_and_tell():
        with turmoil.tap.lock:
            event = next_commit(len(told))
        turmoil.invoke(*event)

    first = next_commit(0)
    assert any(turmoil.invoke(*first) == DONE for _ in range(3))
    assert_kept = add_settings(bucket, "t_spectrum")
    turmoil.plan_kills("manifests", 4, 8)
    for _ in range(3):
        turmoil.deliver([next_commit(len(told))], commit_and_tell, commit_and_tell, turmoil.sweep)
    next_commit(len(told))
    turmoil.settle()

    history = delta_versions(download(bucket, "delta/t/"))
    manifests.assert_followed(history)
    assert comparable(both(InGlue, bucket).rows()) == comparable(history[-1])
    assert_at_rest(bucket, turmoil, "delta/t/_lakereflex/", "delta/t/_symlink_format_manifest/")
    assert_kept()


def test_crawled_tables_and_partitions_follow_their_objects(bucket, turmoil):
    name = bucket.name
    define(bucket.glue, name, "theirs", f"s3://{name}/theirs", "p")
    entries = f"[[crawl]]\nroot = 's3://{name}/d/'\n[[partitions]]\ntable = 'theirs'"
    bucket.put("lakereflex.toml", f"database = '{name}'\n{entries}")
    theirs = bucket.table("theirs")

    def landed(function, key, n):
        bucket.put(key, jsonl({"id": n, "s": {f"new{n // 2}": 1}}))
        return function, bridge_event(name, key)

    def deleted(key):
        bucket.s3.delete_object(Bucket=name, Key=key)
        return "partitions", deleted_event(name, key)

    first = landed("classify", "d/t/p=0/0.json", 0)
    assert any(turmoil.invoke(*first) == DONE for _ in range(3))
    assert_kept = add_settings(bucket, "t")
    turmoil.plan_kills("classify", 2, 3)
    turmoil.plan_kills("partitions", 1, 2)
    events = [landed("classify", f"d/t/p={n % 4}/{n}.json", n) for n in range(1, 7)]
    events += [landed("partitions", f"theirs/p={n}/a", n) for n in range(4)]
    turmoil.deliver(events)
    gone = [deleted(key) for key in ("d/t/p=3/3.json", "d/t/p=1/1.json", "theirs/p=0/a", "theirs/p=2/a")]
    turmoil.deliver(gone + events[::3])
    turmoil.settle()

    found = {table: sorted(p["Values"][0] for p in bucket.partitions(table)) for table in ("t", "theirs")}
    assert found == {"t": ["0", "1", "2"], "theirs": ["1", "3"]} and bucket.table("theirs") == theirs
    for partition in bucket.partitions():
        files = bucket.keys(f"d/t/p={partition['Values'][0]}/")
        assert all(f"{key}:bigint" in columns(partition)["s"] for f in files for key in json.loads(bucket.get(f))["s"])
    assert_at_rest(bucket, turmoil, "d/_lakereflex/")
    assert_kept()
