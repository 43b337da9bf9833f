"""The built function under AWS's Lambda emulator, with Trino reading its tables through Glue."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from stack import Lambda
from support import BINARIES, ROOT, Cli, bridge_event, s3_event, sqs_event

FUNCTION = BINARIES / "lakereflex-convert"
DONE = {"batchItemFailures": []}


@pytest.fixture
def function(bucket):
    with Lambda(FUNCTION, bucket.env) as running:
        yield running


@pytest.mark.parametrize("sample", sorted((ROOT / "events").glob("*.json")), ids=lambda path: path.stem)
def test_each_sample_event_converts_its_object(aws, tmp_path, sample):
    s3, cli = aws.client("s3"), Cli(tmp_path, aws.env)
    for name in ("raw", "lake"):
        s3.create_bucket(Bucket=name)
    s3.put_object(Bucket="raw", Key="orders/year=2027/first orders.json", Body=json.dumps({"via": sample.stem}))
    assert cli.report("invoke", "convert", sample, "--config", ROOT / "events/lakereflex.toml") == DONE
    assert cli.cat("s3://lake/orders") == [{"via": sample.stem}]


def test_an_encoded_key_is_decoded_once(bucket, function):
    bucket.put("raw/year=2025/a b%3A+.json", '{"n":1}')
    assert function.invoke(s3_event(bucket.name, "raw/year=2025/a b%3A+.json")) == DONE
    assert bucket.records() == [{"n": 1}] and [p["Values"] for p in bucket.partitions()] == [["2025"]]


@pytest.mark.parametrize(
    ("stored", "spelled"), [(["a b"], "a+b"), (["a+b"], "a+b"), (["a+b"], "a%2Bb"), (["a b", "a+b"], "a+b")]
)
def test_an_eventbridge_key_works_in_either_spelling(bucket, function, stored, spelled):
    for key in stored:
        bucket.put(f"raw/{key}", json.dumps({"key": key}))
    assert function.invoke(bridge_event(bucket.name, f"raw/{spelled}")) == DONE
    assert sorted(record["key"] for record in bucket.records()) == stored


def test_failures_are_reported_by_message(bucket, function):
    bucket.put("raw/good", '{"n":1}')
    bucket.put("raw/bad", "<secret/>")
    good, bad, gone = (s3_event(bucket.name, f"raw/{key}") for key in ("good", "bad", "gone"))
    reply = function.invoke(sqs_event({"Event": "s3:TestEvent"}, good, "not JSON", bad, gone))
    assert reply == {"batchItemFailures": [{"itemIdentifier": "m2"}, {"itemIdentifier": "m3"}]}
    assert bucket.records() == [{"n": 1}]
    message = function.invoke(bad)["errorMessage"]
    assert f"s3://{bucket.name}/raw/bad" in message and "not JSON" in message and "secret" not in message


def test_its_own_output_and_deletions_cost_nothing(aws, bucket, function):
    bucket.put("raw/a", '{"n":1}')
    function.invoke(s3_event(bucket.name, "raw/a"))
    own, deleted = s3_event(bucket.name, *bucket.keys("lake/")), s3_event(bucket.name, "raw/a")
    deleted["Records"][0]["eventName"] = "ObjectRemoved:Delete"
    aws.calls()
    assert function.invoke(sqs_event(own, deleted)) == DONE
    assert aws.calls() == {}


def test_a_config_that_would_trigger_itself_is_refused(bucket, function):
    bucket.configure(target="raw/parquet/")
    bucket.put("raw/a", '{"n":1}')
    assert "trigger itself" in function.invoke(s3_event(bucket.name, "raw/a"))["errorMessage"]
    assert bucket.keys("raw/") == ["raw/a"]


def test_a_warm_function_takes_up_a_new_source(bucket, function):
    for folder in ("raw", "more"):
        bucket.configure(source=f"{folder}/")
        bucket.put(f"{folder}/{folder}", json.dumps({"from": folder}))
        assert function.invoke(s3_event(bucket.name, f"{folder}/{folder}")) == DONE
    assert bucket.records() == [{"from": "more"}, {"from": "raw"}]


def test_a_warm_function_keeps_to_its_request_budget(aws, bucket, function):
    def requests_for(key, event=s3_event):
        aws.calls()
        assert function.invoke(sqs_event(event(bucket.name, key))) == DONE
        return aws.calls()

    bucket.put("raw/day=2/by another process", '{"n":0}')
    bucket.cli("run")
    for key in ("day=1/a", "day=1/b", "day=1/c+d", "day=2/e"):
        bucket.put(f"raw/{key}", '{"n":1}')
    requests_for("raw/day=1/a")
    usual = {"S3.GET": 4, "S3.PUT": 3}
    assert requests_for("raw/day=1/b") == usual
    assert requests_for("raw/day=1/b") == {"S3.GET": 2}
    assert requests_for("raw/day=1/c+d", bridge_event) == usual | {"S3.HEAD": 1}
    assert requests_for("raw/day=2/e") == usual | {"AWSGlue.BatchGetPartition": 1}


def drifting(file, row):
    record = {"id": file * 100 + row, "ts": f"2027-01-0{1 + (file + row) % 3}T10:00:00Z", "cost": row + 0.5}
    record["user"] = {"name": f"u{row}", f"new{file % 4}": file}
    record["size"] = "XL" if file % 5 == 4 else row
    return record | ({"tags": [[file], []], f"extra{file}": True} if file % 3 == 2 else {})


def test_trino_reads_each_row_once_after_racing_events(bucket, trino):
    bucket.configure("partition_by = ['day(ts)']")
    files = {f"raw/{file} é.json": [drifting(file, row) for row in range(20)] for file in range(12)}
    for key, records in files.items():
        bucket.put(key, "\n".join(map(json.dumps, records)))

    def deliver(function, keys):
        """As SQS does: a message that fails comes again."""
        for key in keys:
            assert any(function.invoke(sqs_event(bridge_event(bucket.name, key))) == DONE for _ in range(3))

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        functions = [stack.enter_context(Lambda(FUNCTION, bucket.env)) for _ in range(4)]
        forward, shuffled = list(files), random.Random(1).sample(list(files), len(files))
        list(pool.map(deliver, functions, [forward, forward, forward[::-1], shuffled]))
        files[forward[0]] = [drifting(14, row) for row in range(5)]
        bucket.put(forward[0], json.dumps(files[forward[0]]))
        list(pool.map(deliver, functions, [forward[:1]] * 4))

    types = {column["Name"]: column["Type"] for column in bucket.table()["StorageDescriptor"]["Columns"]}
    number, text = ("size", "size_string") if types["size"] == "bigint" else ("size_bigint", "size")
    rows = trino.sql(
        f"""SELECT id, ts_day, cost, coalesce("user".new0, "user".new1, "user".new2, "user".new3),
                   coalesce({text}, cast({number} AS varchar)), tags[1].items[1]
            FROM hive.{bucket.name}.t ORDER BY id"""
    )
    records = sorted((record for records in files.values() for record in records), key=lambda record: record["id"])
    assert rows == [
        [r["id"], r["ts"][:10], r["cost"], r["id"] // 100, str(r["size"]), r.get("tags", [[None]])[0][0]]
        for r in records
    ]


def test_trino_reads_odd_keys_and_partition_values(bucket, trino):
    bucket.configure("partition_by = ['p']")
    first = {"@timestamp": "x", "tags": {"Name": "x", "name": "y", "aws:ec2/x.y": "1", "1xx": 2}, "cost": 1.5}
    values = ["a b", "a/b", "../x", "50%", "東京:é", "a+b", None]
    bucket.put("raw/a", json.dumps([first | {"p": p, "m": {"100001": 1}, "empty": {}} for p in values]))
    bucket.cli("run")
    bucket.put("raw/b", json.dumps({"p": "later", "cost": 2, "tags": {}}))
    bucket.cli("run")
    rows = trino.sql(
        f"""SELECT p, "timestamp", tags.name_2, tags.name, tags.aws_ec2_x_y, tags."1xx", cost,
                   element_at(m, '100001'), element_at(_rescued, '/empty') FROM hive.{bucket.name}.t"""
    )
    expected = [[p, "x", "x", "y", "1", 2, 1.5, 1, "{}"] for p in values] + [["later", *[None] * 5, 2.0, None, None]]
    assert sorted(rows, key=str) == sorted(expected, key=str)


def test_trino_reads_every_column_of_the_awkward_cases(bucket, trino):
    cases = [path for path in sorted((ROOT / "tests/cases").glob("*.json*")) if path.stat().st_size < 1000]
    report = bucket.cli.report("convert", *cases, "--to", f"s3://{bucket.name}/lake/t", status=3)
    columns = [column["Name"] for column in bucket.table()["StorageDescriptor"]["Columns"]]
    checksums = ", ".join(f'checksum("{name}")' for name in columns)
    filled = ", ".join(f'count("{name}")' for name in columns)
    [[rows, *rest]] = trino.sql(f"SELECT count(*), {filled}, {checksums} FROM hive.{bucket.name}.t")
    assert rows == report["records"] and all(rest)


def test_a_child_table_costs_a_warm_function_three_more_requests(aws, bucket):
    bucket.configure("relationalize = true")
    with Lambda(FUNCTION, bucket.env) as function:
        counts = []
        for key in ("raw/a", "raw/b", "raw/b"):
            bucket.put(key, '{"items":[{"tags":[1]}]}')
            aws.calls()
            assert function.invoke(s3_event(bucket.name, key)) == DONE
            counts.append(sum(aws.calls().values()))
    assert counts[1:] == [7 + 2 * 3, 2]
