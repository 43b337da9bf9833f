"""The built `manifests` function under AWS's Lambda emulator, with Trino reading `NAME_athena` through Glue."""

import datetime
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal

import pyarrow as pa
import pytest
from delta_log import Log, field, on_s3, protocol, remove, struct_of
from published import InGlue, both
from stack import Lambda
from support import BINARIES, ROOT, Cli, bridge_event, s3_event, sqs_event, writes

FUNCTION = BINARIES / "lakereflex-manifests"
SAMPLES = ROOT / "events/manifests"
SCHEDULE = json.loads((SAMPLES / "schedule.json").read_text())
DONE = {"batchItemFailures": []}
ID, P = field("id", "long"), field("p", "string")


def configure(bucket, settings=""):
    bucket.put(
        "lakereflex.toml", f"database = '{bucket.name}'\n[[sync]]\nlocation = 's3://{bucket.name}/delta/'\n{settings}"
    )


@pytest.fixture
def function(bucket):
    configure(bucket)
    with Lambda(FUNCTION, bucket.env) as running:
        yield running


def woken(bucket, log, table="t"):
    return sqs_event(bridge_event(bucket.name, f"delta/{table}/_delta_log/{log.version:020}.json"))


def ids(bucket, name="t"):
    return sorted(row["id"] for row in both(InGlue, bucket, name).rows())


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_each_sample_event_publishes_its_table(aws, tmp_path, sample):
    s3, cli = aws.client("s3"), Cli(tmp_path, aws.env)
    s3.create_bucket(Bucket="lake")
    log = Log(lambda path, body: s3.put_object(Bucket="lake", Key=f"delta/bookings/{path}", Body=body)).create(ID)
    log.commit(log.add(sample.stem, {"id": [1]}))
    assert (
        "published version 1" in cli("invoke", "manifests", sample, "--config", ROOT / "events/lakereflex.toml").stderr
    )
    table = aws.client("glue").get_table(DatabaseName="lake", Name="bookings_athena")["Table"]
    assert table["Parameters"]["lakereflex.sync.id"] == log.id


def test_trino_reads_the_rows_through_deletes_renames_and_odd_values(bucket, function, trino):
    def columns(name):
        return (
            field("id", "long", "id", 1),
            field(name, struct_of(field("x", "string", "x", 4)), "s", 2),
            field("P", "string", "col-p", 3),
        )

    def read(column):
        assert function.invoke(woken(bucket, log)) == DONE
        return trino.sql(f"SELECT id, {column}.x, p FROM hive.{bucket.name}.t_athena ORDER BY id")

    values = ["a", "a b", "a/", "50%", "%20", "x=y:z", "東京", "[a]*{b}?", "a\nb", None]
    log = on_s3(bucket).create(*columns("s"), keys=["P"], mapping="name")
    adds = [
        log.add(f"p={n} %3A+[1]/f", {"id": [2 * n, 2 * n + 1], "s": [{"x": "v"}] * 2}, {"col-p": value})
        for n, value in enumerate(values)
    ]
    log.commit(*adds)
    rows = [[n, "v", values[n // 2]] for n in range(2 * len(values))]
    assert read("s") == rows
    log.commit(log.add("p=0 %3A+[1]/g", {"id": [100]}, {"col-p": "a"}), remove(adds[2]))
    log.delete(adds[0], [0])
    log.delete(adds[1], [0, 1], inline=True)
    rows = [rows[1], *rows[6:], [100, None, "a"]]
    assert read("s") == rows
    log.commit(log.metadata(*columns("Renamed"), keys=["P"], mapping="name"))
    assert read("renamed") == rows and ids(bucket) == [row[0] for row in rows]


def test_trino_reads_typed_partition_keys_and_the_native_table(bucket, function, trino):
    configure(bucket, "native = true")
    kinds = {"d": "date", "t": "timestamp", "n": "integer", "m": "decimal(5,2)", "b": "boolean", "f": "double"}
    values = {"d": "2027-01-04", "t": "2027-01-04 09:30:00.123000", "n": "-7", "m": "1.50", "b": "true", "f": "0.5"}
    time = datetime.datetime(2027, 1, 4, 9, 30, 0, 123000)
    log = on_s3(bucket).create(
        ID, field("at", "timestamp"), *(field(*pair) for pair in kinds.items()), keys=list(kinds)
    )
    first = log.add("f", {"id": [0, 1], "at": pa.array([time] * 2, pa.timestamp("us", "UTC"))}, values)
    log.commit(log.without(first, [0]), log.add("g", {"id": [2]}, dict.fromkeys(kinds)))
    assert function.invoke(woken(bucket, log)) == DONE
    rows = trino.sql(f"SELECT * FROM hive.{bucket.name}.t_athena ORDER BY id")
    assert rows == [[1, time, time.date(), time, -7, Decimal("1.50"), True, 0.5], [2] + [None] * 7]
    assert bucket.table("t")["Parameters"]["table_type"] == "DELTA"
    assert trino.sql(f"SELECT id FROM delta.{bucket.name}.t ORDER BY id") == [[1], [2]]


def test_trino_reads_an_unpartitioned_table_as_it_empties(bucket, function, trino):
    log = on_s3(bucket).create(ID)
    only = log.add("f", {"id": [1, 2, 3]})
    for commit, count in ((lambda: log.commit(only), 3), (lambda: log.commit(remove(only)), 0)):
        commit()
        assert function.invoke(woken(bucket, log)) == DONE
        assert trino.sql(f"SELECT count(*) FROM hive.{bucket.name}.t_athena") == [[count]]


@pytest.mark.parametrize("partitions", [100, 10_000])
def test_a_commit_to_one_partition_costs_the_same_at_any_size(aws, bucket, function, partitions):
    log = on_s3(bucket).create(ID, P, keys=["p"])
    first = log.add("f", {"id": [1]}, {"p": "0"})
    log.commit(
        first,
        *({"add": first["add"] | {"path": f"p={n}/f", "partitionValues": {"p": str(n)}}} for n in range(partitions)),
    )
    bucket.cli("sync", f"s3://{bucket.name}/delta/t")
    assert function.invoke(woken(bucket, log)) == DONE
    new, second = log.add("g", {"id": [2]}, {"p": "new"}), log.add("h", {"id": [3, 4]}, {"p": "7"})
    emptied = log.without(second, [0])
    for actions, requests, puts in [
        ([second], 16, 5),
        ([new], 16, 5),
        ([remove(new)], 15, 3),
        ([remove(second), emptied], 20, 6),
    ]:
        log.commit(*actions)
        aws.calls()
        assert function.invoke(woken(bucket, log)) == DONE
        calls = aws.calls()
        # The state twice, one shard of the index, a manifest for each engine, and any copy.
        assert (sum(calls.values()), calls["S3.PUT"]) == (requests, puts), calls
    assert function.invoke(woken(bucket, log)) == DONE
    calls = aws.calls()
    assert sum(calls.values()) == 4 and not writes(calls)


def test_only_commits_of_configured_tables_cost_anything(aws, bucket, function):
    log = on_s3(bucket).create(ID)
    assert function.invoke(woken(bucket, log)) == DONE
    keys = ["f.parquet", "_lakereflex/sync/state.json", f"_delta_log/{0:020}.crc", f"_delta_log/_commits/{1:020}.json"]
    aws.calls()
    assert function.invoke(s3_event(bucket.name, *(f"delta/t/{key}" for key in keys))) == DONE and not aws.calls()


def test_a_broken_table_fails_its_own_message_and_says_that_it_is_stale(bucket, function):
    good, bad = on_s3(bucket, "delta/good").create(ID), on_s3(bucket).create(ID)
    bad.commit(bad.add("f", {"id": [1]}))
    assert function.invoke(woken(bucket, bad)) == DONE
    bad.commit(protocol("timeMachine"))
    event = sqs_event(*(woken(bucket, *pair)["Records"][0]["body"] for pair in ((bad, "t"), (good, "good"))))
    assert function.invoke(event) == {"batchItemFailures": [{"itemIdentifier": "m0"}]}
    assert "at version 2" in both(InGlue, bucket).state("stale") and (ids(bucket), ids(bucket, "good")) == ([1], [])
    assert function.invoke(SCHEDULE) == {"failures": 1}


def test_a_table_can_wait_for_the_schedule(bucket, function):
    configure(bucket, "publish = 'schedule'")
    log = on_s3(bucket).create(ID)
    assert function.invoke(SCHEDULE) == {"failures": 0}
    log.commit(log.add("f", {"id": [1]}))
    assert function.invoke(woken(bucket, log)) == DONE and ids(bucket) == []
    assert function.invoke(SCHEDULE) == {"failures": 0} and ids(bucket) == [1]


def test_absolute_paths_and_files_in_another_bucket(bucket, function):
    other = f"{bucket.name}-other"
    bucket.s3.create_bucket(Bucket=other)
    log, elsewhere = (
        on_s3(bucket).create(ID),
        Log(lambda path, body: bucket.s3.put_object(Bucket=other, Key=path, Body=body)),
    )
    inside = log.add("a b", {"id": [1]}, logged=f"s3a://{bucket.name}/delta/t/a%20b")
    log.commit(inside, elsewhere.add("shared/f", {"id": [2]}, logged=f"s3://{other}/shared/f"))
    assert function.invoke(woken(bucket, log)) != DONE and not bucket.keys("delta/t/_lakereflex/sync/copies/")
    configure(bucket, f"read_from = ['s3://{other}/shared']")
    bucket.cli("run")
    files = both(InGlue, bucket).files()[()]
    assert ids(bucket) == [1, 2] and files[0].endswith("/t/a b") and f"s3://{bucket.name}/delta/t/_" in files[1]
    log.commit(remove(inside, path="a b"))
    assert function.invoke(woken(bucket, log)) == DONE and ids(bucket) == [2]


def test_what_others_added_in_glue_survives(bucket, function):
    log = on_s3(bucket).create(ID, P, keys=["p"])
    log.commit(log.add("f", {"id": [1]}, {"p": "a"}))
    assert function.invoke(woken(bucket, log)) == DONE
    table, (partition,) = bucket.table("t_spectrum"), bucket.partitions("t_spectrum")
    table["StorageDescriptor"]["Columns"][0]["Comment"] = "theirs"
    table = {key: table[key] for key in ("Name", "StorageDescriptor", "PartitionKeys", "Parameters", "TableType")}
    table |= {"Description": "theirs", "Parameters": table["Parameters"] | {"numRows": "1"}}
    bucket.glue.update_table(DatabaseName=bucket.name, TableInput=table)
    storage = partition["StorageDescriptor"] | {"Parameters": {"k": "v"}}
    changed = {"Values": ["a"], "StorageDescriptor": storage, "Parameters": {"k": "v"}}
    bucket.glue.update_partition(
        DatabaseName=bucket.name, TableName="t_spectrum", PartitionValueList=["a"], PartitionInput=changed
    )
    log.commit(
        log.metadata(ID, P, field("n", "long", comment="ours"), keys=["p"]), log.add("g", {"id": [2]}, {"p": "a"})
    )
    assert function.invoke(woken(bucket, log)) == DONE and ids(bucket) == [1, 2]
    table, (partition,) = bucket.table("t_spectrum"), bucket.partitions("t_spectrum")
    assert (table["Description"], table["Parameters"]["numRows"]) == ("theirs", "1")
    assert [column["Comment"] for column in table["StorageDescriptor"]["Columns"]] == ["theirs", "lakereflex: ours"]
    assert partition["Parameters"] == partition["StorageDescriptor"]["Parameters"] == {"k": "v"}


def test_racing_functions_end_at_the_newest_version(bucket):
    configure(bucket)
    log = on_s3(bucket).create(ID, P, keys=["p"])
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        functions = [stack.enter_context(Lambda(FUNCTION, bucket.env)) for _ in range(3)]
        for start in range(0, 12, 3):
            replies = []
            for n, function in enumerate(functions, start):
                log.commit(log.add(f"{n}", {"id": [n]}, {"p": str(n % 2)}))
                replies.append(pool.submit(function.invoke, woken(bucket, log)))
            assert [reply.result() for reply in replies] == [DONE] * 3 and ids(bucket) == list(range(start + 3))
