"""Iceberg tables on S3: the built `manifests` function, Glue's pointer, and Trino as a reader and a writer."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from iceberg_writers import ByHand, ByPyIceberg, s3_properties
from published import InGlue, both
from pyiceberg.catalog.glue import GlueCatalog
from stack import Lambda
from support import BINARIES, bridge_event, sqs_event, writes

DONE = {"batchItemFailures": []}
SCHEMA = pa.schema({"id": pa.int64(), "p": pa.string(), "at": pa.timestamp("us")})


def configure(bucket, settings=""):
    bucket.put("lakereflex.toml", f"database = '{bucket.name}'\n[[sync]]\nlocation = '{root(bucket)}'\n{settings}")


def root(bucket):
    return f"s3://{bucket.name}/ice/t"


@pytest.fixture
def function(bucket):
    configure(bucket)
    with Lambda(BINARIES / "lakereflex-manifests", bucket.env) as running:
        yield running


def woken(bucket, file):
    return sqs_event(bridge_event(bucket.name, file.removeprefix(f"s3://{bucket.name}/")))


def ids(bucket, name="t"):
    return sorted(row["id"] for row in both(InGlue, bucket, name).rows())


def by_hand(bucket):
    return ByHand(root(bucket), s3_properties(bucket)).create(["p"])


def append(table, *ids, p="a"):
    return table.commit(table.data([{"id": n, "p": p, "v": "x"} for n in ids])).file


def pointer(bucket, name="t"):
    return bucket.table(name)["Parameters"]["metadata_location"]


def glue_catalog(bucket):
    return GlueCatalog("glue", client=bucket.glue, **s3_properties(bucket))


def test_trino_reads_the_same_rows_from_both_tables_also_after_its_own_delete(bucket, function, trino):
    def read():
        native, listed = f"iceberg.{bucket.name}.t", f"hive.{bucket.name}.t_athena"
        query = 'SELECT id, p, cast("at" AS timestamp(6)) FROM {} ORDER BY id'
        assert trino.sql(query.format(native)) == (rows := trino.sql(query.format(listed)))
        return [row[0] for row in rows]

    configure(bucket, "native = true")
    folder = ByPyIceberg(root(bucket), s3_properties(bucket)).create(SCHEMA)
    folder.table.update_spec().add_identity("p").commit()
    for start in (0, 4):
        folder.append(id=[start + n for n in range(4)], p=["a", "a", "x=y 東京", None], at=[start * 1_000_001] * 4)
        assert function.invoke(woken(bucket, folder.file)) == DONE and pointer(bucket) == folder.file
        assert read() == list(range(start + 4))
    assert [column["Name"] for column in bucket.table("t")["StorageDescriptor"]["Columns"]] == SCHEMA.names

    for statement, left in (("DELETE FROM {} WHERE id IN (1, 4)", 6), ("UPDATE {} SET id = 9 WHERE id = 0", 6)):
        trino.sql(statement.format(f"iceberg.{bucket.name}.t"))
        theirs = bucket.table("t")
        assert function.invoke(woken(bucket, pointer(bucket))) == DONE and len(read()) == left
        assert bucket.table("t") == theirs and bucket.keys("ice/t/_lakereflex/sync/copies/")
    assert "--glue-table" in bucket.cli("cat", root(bucket), status=1).stderr
    assert bucket.cli("cat", root(bucket), "--glue-table", "t").stdout.count("\n") == 6

    folder.append(id=[100], p=["a"], at=[0])
    assert function.invoke(woken(bucket, folder.file)) != DONE and bucket.table("t") == theirs
    assert "has forked" in both(InGlue, bucket).state("stale") and read() == [2, 3, 5, 6, 7, 9]


def test_a_commit_through_glue_is_kept_until_the_folder_has_it_too(bucket):
    configure(bucket, "native = true")
    folder = ByPyIceberg(root(bucket), s3_properties(bucket)).create(SCHEMA).append(id=[1], p=["a"], at=[0])
    bucket.cli("run")
    theirs = glue_catalog(bucket).load_table(f"{bucket.name}.t")
    theirs.append(pa.table({"id": [2], "p": ["a"], "at": [0]}, SCHEMA))
    bucket.cli("run")
    assert ids(bucket) == [1, 2] and pointer(bucket) == theirs.metadata_location
    folder.table = folder.catalog.register_table("db.again", theirs.metadata_location)
    folder.append(id=[3], p=["a"], at=[0])
    bucket.cli("run")
    assert ids(bucket) == [1, 2, 3] and pointer(bucket) == folder.file
    assert bucket.table("t")["Parameters"]["previous_metadata_location"] == theirs.metadata_location


def test_a_table_that_someone_else_registered_is_not_taken_over(bucket):
    table = by_hand(bucket)
    bucket.glue.create_database(DatabaseInput={"Name": bucket.name})
    glue_catalog(bucket).register_table(f"{bucket.name}.t", table.file)
    before, _ = bucket.table("t"), append(table, 1)
    assert "did not create it" in bucket.cli("sync", root(bucket), "--native", status=2).stderr
    assert bucket.table("t") == before


def test_a_glue_tables_pointer_is_followed_though_it_moves_after_the_event(bucket, function):
    def point_at(file):
        entry = {"Name": "orders", "Parameters": {"table_type": "ICEBERG", "metadata_location": file}}
        bucket.glue.update_table(DatabaseName=bucket.name, TableInput=entry)

    def written(n):
        table.append(pa.table({"id": [n], "p": ["a"], "at": [0]}, SCHEMA))
        return table.metadata_location

    table = ByPyIceberg(root(bucket), s3_properties(bucket)).create(SCHEMA).table
    bucket.glue.create_database(DatabaseInput={"Name": bucket.name})
    bucket.glue.create_table(DatabaseName=bucket.name, TableInput={"Name": "orders"})
    assert "not an Iceberg table" in bucket.cli("sync", root(bucket), "--glue-table", "orders", status=1).stderr
    assert "no table a.b" in bucket.cli("files", root(bucket), "--glue-table", "a.b", status=1).stderr
    configure(bucket, f"glue_table = '{bucket.name}.orders'")
    point_at(first := written(1))
    assert function.invoke(woken(bucket, first)) == DONE and ids(bucket, "orders") == [1]

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(function.invoke, woken(bucket, second := written(2)))
        time.sleep(1)
        point_at(second)
        assert reply.result() == DONE and ids(bucket, "orders") == [1, 2]

    # A commit that has not landed is asked about again, until another has taken its place.
    lost = written(3)
    assert function.invoke(woken(bucket, lost)) != DONE and ids(bucket, "orders") == [1, 2]
    table = table.catalog.register_table("db.again", second)
    point_at(written(4))
    assert function.invoke(woken(bucket, lost)) == DONE and ids(bucket, "orders") == [1, 2, 4]


def test_an_append_to_one_partition_costs_the_same_at_any_size(aws, bucket, function):
    table, costs = by_hand(bucket), []
    for partitions in (range(10), range(10, 300)):
        table.commit(*(table.data([{"id": n, "p": str(n), "v": "x"}]) for n in partitions))
        assert function.invoke(woken(bucket, table.file)) == DONE
        event = woken(bucket, append(table, -1, p="7"))
        aws.calls()
        assert function.invoke(event) == DONE
        costs.append(aws.calls())
    assert costs[0] == costs[1] and (sum(costs[0].values()), costs[0]["S3.PUT"]) == (27, 5), costs
    assert function.invoke(woken(bucket, f"{root(bucket)}/metadata/version-hint.text")) == DONE
    assert not writes(aws.calls())
    for key in ("data/0.parquet", "metadata/snap-1.avro", "docs/metadata/report.pdf.metadata.json"):
        assert function.invoke(woken(bucket, f"{root(bucket)}/{key}")) == DONE and not aws.calls()


def test_a_table_that_was_copied_to_s3_is_read_there(bucket, tmp_path):
    table = ByHand(tmp_path / "t").create(["p"])
    append(table, 1, 2)
    for file in (tmp_path / "t").rglob("*.*"):
        bucket.put(f"ice/{file.relative_to(tmp_path)}", file.read_bytes())
    assert "--moved" in bucket.cli("cat", root(bucket), status=1).stderr
    bucket.cli("sync", root(bucket), "--moved")
    printed = bucket.cli("cat", root(bucket), "--moved").stdout.splitlines()
    assert ids(bucket) == [json.loads(line)["id"] for line in printed] == [1, 2]
