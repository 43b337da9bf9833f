"""The CLI against the local S3 and Glue server."""

import json
import subprocess

import pytest
from stack import Aws
from support import ROOT, Cli


def test_the_store_and_catalog_contract_holds(aws):
    aws.client("s3").create_bucket(Bucket="contract")
    command = "cargo test --workspace --locked --test contract -- --ignored".split()
    done = subprocess.run(command, cwd=ROOT, env=aws.env, capture_output=True, text=True)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


def test_one_schema_in_two_partitions_never_updates_the_table(aws, bucket):
    aws.calls()
    for day in (1, 2):
        bucket.put(f"raw/day={day}/a.json", '{"n":1}')
        bucket.cli("run")
    calls = aws.calls()
    assert "AWSGlue.UpdateTable" not in calls and "AWSGlue.BatchUpdatePartition" not in calls
    assert bucket.table()["VersionId"] == "1" and len(bucket.partitions()) == 2
    assert bucket.cli.report("describe", "t")["partitions"] == [["1"], ["2"]]


def test_an_update_keeps_what_others_set(bucket):
    bucket.put("raw/day=1/a.json", '{"s":{"b":1}}')
    bucket.cli("run")
    table, [partition] = bucket.table(), bucket.partitions()
    table["StorageDescriptor"]["Columns"][0] |= {"Comment": "theirs", "Parameters": {"pii": "no"}}
    table["StorageDescriptor"] |= {"SortColumns": [{"Column": "s", "SortOrder": 1}], "Parameters": {"a": "b"}}
    edits = {"Description": "orders", "Owner": "finance", "Retention": 7}
    kept = {key: table[key] for key in ("Name", "StorageDescriptor", "PartitionKeys", "TableType")}
    parameters = table["Parameters"] | {"team": "x"}
    bucket.glue.update_table(DatabaseName=bucket.name, TableInput=kept | edits | {"Parameters": parameters})
    with_statistics = {key: partition[key] for key in ("Values", "StorageDescriptor")}
    with_statistics["Parameters"] = partition["Parameters"] | {"numRows": "1"}
    bucket.glue.update_partition(
        DatabaseName=bucket.name, TableName="t", PartitionValueList=["1"], PartitionInput=with_statistics
    )

    bucket.put("raw/day=1/b.json", '{"s":{"a":1,"b":1}}')
    bucket.cli("run")
    updated, [partition] = bucket.table(), bucket.partitions()
    table["StorageDescriptor"]["Columns"][0]["Type"] = "struct<b:bigint,a:bigint>"
    assert updated["StorageDescriptor"] == table["StorageDescriptor"]
    assert edits.items() <= updated.items() and updated["Parameters"]["team"] == "x"
    assert partition["StorageDescriptor"]["Columns"][0]["Type"] == "struct<b:bigint,a:bigint>"
    assert partition["Parameters"]["numRows"] == "1"


def test_unprocessed_partitions_are_asked_for_again(aws, bucket):
    bucket.configure("table = 'slow_t'\npartition_by = ['p']")
    for name in "ab":
        aws.calls()
        bucket.put(f"raw/{name}", '{"p":1,"n":1}{"p":2,"n":1}')
        bucket.cli("run")
    calls = aws.calls()
    assert calls["AWSGlue.BatchGetPartition"] == 2 and "AWSGlue.BatchCreatePartition" not in calls


def test_replies_that_make_no_progress_end_in_an_error(bucket):
    bucket.configure("table = 'stuck_t'\npartition_by = ['p']")
    bucket.put("raw/a", '{"p":1}')
    assert "unprocessed" in bucket.cli("run", status=1).stderr
    assert not [key for key in bucket.keys("lake/") if key.endswith(".parquet")]


def test_a_missing_bucket_is_not_a_missing_object(bucket):
    error = bucket.cli("convert", "s3://no-such-bucket/raw/", "--to", "t", status=1).stderr
    assert "NoSuchBucket" in error


@pytest.mark.parametrize("seed", [1, 3])
def test_throttling_and_lost_replies_leave_each_row_once(tmp_path, seed):
    with Aws("--fault-rate", "0.1", "--seed", str(seed)) as faulty:
        faulty.client("s3").create_bucket(Bucket="lake")
        cli = Cli(tmp_path, faulty.env)
        for version in range(2):
            records = [{"p": str((n + version) % 3), "n": n, f"v{version}": True} for n in range(6)]
            for record in records:
                cli.write(f"raw/{record['n']}", json.dumps(record))
            cli("convert", "raw", "--to", "s3://lake/t", "--partition-by", "p")
        assert sorted(cli.cat("s3://lake/t"), key=lambda record: record["n"]) == records
