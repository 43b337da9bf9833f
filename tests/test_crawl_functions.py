"""The built `classify` and `partitions` functions under AWS's Lambda emulator."""

import pytest
from crawled import columns, define, jsonl, parquet
from stack import Lambda
from support import BINARIES, ROOT, Cli, bridge_event, s3_event, sqs_event, writes

DONE = {"batchItemFailures": []}
CONFIG = ROOT / "events/lakereflex.toml"


def running(bucket, name, entry):
    bucket.put("lakereflex.toml", f"database = '{bucket.name}'\n{entry}")
    return Lambda(BINARIES / f"lakereflex-{name}", bucket.env)


@pytest.fixture
def classify(bucket):
    with running(bucket, "classify", f"[[crawl]]\nroot = 's3://{bucket.name}/d/'") as function:
        yield function


@pytest.fixture
def partitions(bucket):
    define(bucket.glue, bucket.name, "t", f"s3://{bucket.name}/d/t", "p", "int")
    with running(bucket, "partitions", "[[partitions]]\ntable = 't'") as function:
        yield function


def landed(bucket, files):
    for key, body in files.items():
        bucket.put(key, body)
    return sqs_event(*(s3_event(bucket.name, key) for key in files))


def removed(bucket, key):
    bucket.s3.delete_object(Bucket=bucket.name, Key=key)
    return sqs_event(bridge_event(bucket.name, key) | {"detail-type": "Object Deleted"})


def values(bucket):
    return sorted(partition["Values"][0] for partition in bucket.partitions())


def test_the_sample_events(aws, tmp_path):
    s3, glue, cli = aws.client("s3"), aws.client("glue"), Cli(tmp_path, aws.env)
    s3.create_bucket(Bucket="lake")
    define(glue, "lake", "visits", "s3://lake/visits/", "day")
    for function, table, folder in (("classify", "trips", "landing/trips"), ("partitions", "visits", "visits")):
        s3.put_object(Bucket="lake", Key=f"{folder}/day=2027-01-04/a.csv", Body="a,b\n1,2\n")
        for sample in sorted((ROOT / "events" / function).glob("*.json"), reverse=True):
            if sample.stem == "deleted":
                s3.delete_object(Bucket="lake", Key=f"{folder}/day=2027-01-04/a.csv")
            assert cli.report("invoke", function, sample, "--config", CONFIG) == DONE
            found = glue.get_partitions(DatabaseName="lake", TableName=table)["Partitions"]
            assert [partition["Values"] for partition in found] == [["2027-01-04"]] * (sample.stem != "deleted")
            if sample.stem != "eventbridge" and found:
                glue.delete_partition(DatabaseName="lake", TableName=table, PartitionValues=["2027-01-04"])


def test_events_make_and_grow_a_table_that_trino_reads(aws, bucket, classify, trino):
    aws.calls()
    for number in (1, 2):
        assert (
            classify.invoke(landed(bucket, {f"d/t/p={number}/a b.json": jsonl({"id": number, "s": {"b": 1}})})) == DONE
        )
    calls = aws.calls()
    assert not any("Update" in name for name in calls) and values(bucket) == ["1", "2"]
    bad = {
        "d/t/p=1/wide.json": jsonl({"id": 3, "s": {"a": "x"}}),
        "d/t/p=3/empty": "",
        "d/t/p=4/odd": jsonl({"id": "x"}),
    }
    assert classify.invoke(landed(bucket, bad)) == DONE
    found = trino.sql(f"SELECT id, s.a, p FROM hive.{bucket.name}.t ORDER BY id")
    assert found == [[1, None, "1"], [2, None, "2"], [3, "x", "1"]]


def test_the_table_of_a_delta_writers_first_files_goes_with_its_first_commit(bucket, classify):
    assert classify.invoke(landed(bucket, {"d/t/p=1/a.parquet": parquet({"a": 1})})) == DONE
    assert columns(bucket.table()) == {"a": "bigint"}
    assert classify.invoke(landed(bucket, {"d/t/_delta_log/00000000000000000000.json": "{}"})) == DONE
    assert classify.invoke(landed(bucket, {"d/t/p=2/a.parquet": parquet({"a": 1})})) == DONE
    assert bucket.glue.get_tables(DatabaseName=bucket.name)["TableList"] == []


def test_partitions_come_and_go_with_their_objects(bucket, partitions):
    keys = ["d/t/p=1/a", "d/t/p=1/deep/b", "d/t/p=1/_SUCCESS", "d/t/p=2/_SUCCESS", "d/t/p=x/a", "d/t/a", "d/t2/p=3/a"]
    assert partitions.invoke(landed(bucket, dict.fromkeys(keys, ""))) == DONE
    (storage,) = (partition["StorageDescriptor"] for partition in bucket.partitions())
    assert storage["Location"] == f"s3://{bucket.name}/d/t/p=1/"
    assert storage["SerdeInfo"] == bucket.table()["StorageDescriptor"]["SerdeInfo"]
    assert (partitions.invoke(removed(bucket, keys[0])), values(bucket)) == (DONE, ["1"])
    assert (partitions.invoke(removed(bucket, keys[1])), values(bucket)) == (DONE, [])
    assert (partitions.invoke(s3_event(bucket.name, keys[0])), values(bucket)) == (DONE, [])


def test_run_repairs_partitions_that_events_missed(bucket, partitions):
    partitions.invoke(landed(bucket, {"d/t/p=1/a": ""}))
    removed(bucket, "d/t/p=1/a")
    bucket.put("d/t/p=2/a", "")
    bucket.cli("run")
    assert values(bucket) == ["2"]


@pytest.mark.parametrize("name", ["classify", "partitions"])
def test_a_thousand_new_partitions_take_ten_writes_and_known_ones_none(aws, bucket, request, name):
    function = request.getfixturevalue(name)
    assert function.invoke(landed(bucket, {"d/t/p=0/a": jsonl({"a": 1})})) == DONE
    event = landed(bucket, {f"d/t/p={number}/a": jsonl({"a": 1}) for number in range(1, 1001)})
    aws.calls()
    assert function.invoke(event) == DONE
    assert writes(aws.calls()) == {"AWSGlue.BatchCreatePartition": 10}
    assert function.invoke(event) == DONE
    assert writes(aws.calls()) == {}
