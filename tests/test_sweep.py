"""The sweep function under AWS's Lambda emulator, `run --watch`, `backfill` and `status`."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
from conftest import Bucket
from crawled import define
from deltalake import write_deltalake
from published import InGlue, both
from stack import Aws, Lambda
from support import BINARIES, ROOT, add, configure, lines, s3_event, sqs_event, writes

SCHEDULE = ROOT / "events/sweep/schedule.json"


def sweep(bucket, **env):
    with Lambda(BINARIES / "lakereflex-sweep", bucket.env | env) as function:
        return function.invoke(json.loads(SCHEDULE.read_text()))


def every_job(name, lake):
    return f"""
        database = '{name}_{lake}'
        [[convert]]
        source = 's3://{name}/raw/{{type}}/'
        target = [
            {{ location = 's3://{name}/{lake}/plain/{{type}}/', partition_by = ['p'] }},
            {{ location = 's3://{name}/{lake}/delta/', format = 'delta', relationalize = true }},
        ]
        [[crawl]]
        root = 's3://{name}/landing/'
        state = 's3://{name}/{lake}/crawl/'
        [[partitions]]
        table = 'theirs'
        [[sync]]
        location = 's3://{name}/bookings/'
        manifests = 's3://{name}/{lake}/manifests/'
    """


def test_with_a_third_of_the_events_dropped_one_sweep_gives_a_fresh_build_and_a_second_changes_nothing(aws, bucket):
    name = bucket.name
    storage = {key: value for key, value in bucket.env.items() if key.startswith("AWS_") and "EC2" not in key}
    for lake in ("swept", "fresh"):
        define(bucket.glue, f"{name}_{lake}", "theirs", f"s3://{name}/theirs", "p")
    bucket.put("lakereflex.toml", every_job(name, "swept"))
    with ExitStack() as stack:
        kinds = ("convert", "classify", "partitions", "manifests")
        functions = {kind: stack.enter_context(Lambda(BINARIES / f"lakereflex-{kind}", bucket.env)) for kind in kinds}
        for n in range(15):
            # The last three overwrite, and the type `c` has no event at all.
            key, record = f"raw/{'abc'[n % 3]}/{n % 12 - (n == 14)}", {"id": n, "p": n % 2, "price": n / 4, "l": [n]}
            bucket.put(key, lines([record | {"price": int(n / 4)} if n % 4 == 0 else record]))
            bucket.put(f"landing/clicks/day={n}/a.json", lines([{"id": n, f"new{n // 7}": 1}]))
            bucket.put(f"theirs/p={n}/a", "1")
            options = storage | {"AWS_ALLOW_HTTP": "true"}
            write_deltalake(f"s3://{name}/bookings", pa.table({"id": [n]}), mode="append", storage_options=options)
            keys = (key, f"landing/clicks/day={n}/a.json", f"theirs/p={n}/a", f"bookings/_delta_log/{n:020}.json")
            for kind, key in zip(kinds, keys, strict=True) if n % 3 < 2 else ():
                assert functions[kind].invoke(sqs_event(s3_event(name, key))) == {"batchItemFailures": []}

    def tables(lake):
        listed = bucket.glue.get_tables(DatabaseName=f"{name}_{lake}")["TableList"]
        found = {}
        for table in listed:
            columns = {column["Name"]: column["Type"] for column in table["StorageDescriptor"]["Columns"]}
            partitions = bucket.glue.get_partitions(DatabaseName=f"{name}_{lake}", TableName=table["Name"])
            version = table.get("Parameters", {}).get("lakereflex.sync.version") if "book" in table["Name"] else None
            found[table["Name"]] = columns, sorted(p["Values"] for p in partitions["Partitions"]), version
        for folder in ("plain/a", "plain/b", "plain/c", "delta", "delta_l"):
            found[folder + "/"] = sorted(
                sorted(record.items()) for record in bucket.cli.cat(f"s3://{name}/{lake}/{folder}")
            )
        return found

    reply = sweep(bucket)
    assert (reply["failures"], reply["unfinished"], reply["left_to_backfill"]) == (0, [], [])
    bucket.put("fresh.toml", every_job(name, "fresh"))
    bucket.cli("run", "--config", f"s3://{name}/fresh.toml")
    assert tables("swept") == tables("fresh") and len(tables("swept")["delta/"]) == 13

    def objects():
        listed = bucket.s3.list_objects_v2(Bucket=name)["Contents"]
        return {
            o["Key"]: (o["ETag"], o["LastModified"]) for o in listed if not o["Key"].startswith("_lakereflex/sweep/")
        }

    before, _ = objects(), aws.calls()
    assert sweep(bucket)["objects_converted"] == 0
    assert set(writes(aws.calls())) == {"S3.PUT"} and objects() == before


def test_the_function_leaves_history_to_backfill_and_says_so(bucket):
    bucket.put("raw/a", lines([{"id": 1}]))
    [history] = sweep(bucket, LAKEREFLEX_SWEEP_SINCE="2100-01-01T00:00:00Z")["left_to_backfill"]
    assert (history["objects"], history["before"], bucket.keys("lake/")) == (1, "2100-01-01T00:00:00Z", [])
    bucket.cli.env = bucket.env | {"LAKEREFLEX_SWEEP_SINCE": "2020-01-01T00:00:00Z"}
    assert bucket.cli.report("invoke", "sweep", SCHEDULE)["objects_converted"] == 1


def test_a_fold_that_waits_raises_the_metric_that_the_alarm_watches(bucket):
    bucket.configure("fold_mb = 0")
    for n, price in enumerate([1, 0.5]):
        bucket.put(f"raw/{n}", lines([{"price": price}]))
        warnings = bucket.cli("run").stderr
    assert "lakereflex retype" in warnings
    with Lambda(BINARIES / "lakereflex-sweep", bucket.env) as function:
        function.invoke({})
    [metrics] = [json.loads(line) for line in function.output().splitlines() if '"SweepFailures"' in line]
    assert (metrics["TablesWaitingForRetype"], metrics["SweepFailures"]) == (1, 0)


def test_our_abandoned_uploads_go_and_those_of_others_stay(bucket, cli):
    bucket.configure("format = 'delta'")
    bucket.put("raw/a", lines([{"id": 1}]))
    for key in ("part-0123456789abcdef.parquet", "part-00000-theirs.snappy.parquet"):
        # The server dates every upload from 2010.
        bucket.s3.create_multipart_upload(Bucket=bucket.name, Key=f"lake/t/{key}")
    bucket.cli("run")
    [left] = bucket.s3.list_multipart_uploads(Bucket=bucket.name)["Uploads"]
    assert "theirs" in left["Key"] and len(both(InGlue, bucket).rows()) == 1

    configure(cli)
    add(cli, "a", {"id": 1})
    old, new = (cli.write(f"t/.lakereflex-{name}", "half") for name in ("old", "new"))
    os.utime(old, (0, 0))
    cli("run")
    assert (old.exists(), new.exists()) == (False, True)


def test_watch_takes_up_new_files_and_a_changed_config(cli):
    def wait_for(table, count):
        for _ in range(300):
            if len(cli.files(table)) == count:
                return
            time.sleep(0.1)
        raise TimeoutError(table)

    configure(cli)
    cli.write("raw/a", lines([{"id": 1}]))
    command = [BINARIES / "lakereflex", "run", "--watch", "--interval", "1"]
    with subprocess.Popen(command, cwd=cli.folder, env=cli.env, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            wait_for("t", 1)
            cli.write("lakereflex.toml", "broken")
            for count in (2, 3):
                os.utime(cli.write(f"new{count}", lines([{"id": count}])), (0, 0))
                (cli.folder / f"new{count}").rename(cli.folder / f"raw/{count}")
                wait_for("t", count)
            configure(cli, target="[[convert.target]]\nlocation = 'u'")
            wait_for("u", 3)
        finally:
            watcher.terminate()
        assert watcher.stderr.read().count("keeping the last valid config") == 1


def test_status_tells_how_each_table_stands(cli):
    configure(cli, target="fold = false\n[[sync]]\nlocation = 'bookings'")
    write_deltalake(cli.folder / "bookings", pa.table({"id": [1]}))
    add(cli, "a", {"n": 1, "size": 1})
    cli.write("raw/b", '{"n":0.5,"size":"XL"}\n{"n":\n')
    cli.write("raw/bad", "<xml/>")
    cli("run", status=1)
    os.utime(cli.write("raw/c", "{}"), (time.time() - 7_200,) * 2)
    write_deltalake(cli.folder / "bookings", pa.table({"id": [2]}), mode="append")
    [table] = cli.report("status")["tables"]
    assert (table["table"], table["rows"], table["rejected"], table["behind"]["objects"]) == ("lake.t", 2, 1, 2)
    assert (table["siblings"], table["unfolded"]) == (["n_double", "size_string"], ["n"])
    assert "raw/bad" in table["last_error"]["message"]
    shown = cli("status").stdout
    assert "2 objects, 2 hours" in shown and "version 1 is not published" in shown
    assert cli.report("status", "t")["tables"][0]["behind"]["objects"] == 2


def test_a_backfill_through_the_queue_gives_each_row_once(tmp_path):
    with Aws() as aws, ThreadPoolExecutor(4) as pool, ExitStack() as stack:
        bucket, sqs = Bucket(aws, tmp_path), aws.client("sqs")
        queue = sqs.create_queue(QueueName="convert", Attributes={"VisibilityTimeout": "600"})["QueueUrl"]
        list(pool.map(lambda n: bucket.put(f"raw/day={n % 20}/é+{n} %2F", lines([{"id": n}])), range(2_000)))
        bucket.s3.put_object(Bucket=bucket.name, Key="raw/day=0/cold", Body="{}", StorageClass="GLACIER")
        bucket.put("raw/_SUCCESS", "")

        asked = bucket.cli("backfill", "--queue", queue, status=2).stderr
        assert "2000 objects" in asked and "about $0.0" in asked and "--yes" in asked
        report = bucket.cli.report("backfill", "--queue", queue, "--yes", status=3)
        assert (report["sent"], report["first_archived"]) == (2_000, [f"s3://{bucket.name}/raw/day=0/cold"])
        again = bucket.cli.report("backfill", "--queue", queue, "--yes")
        assert (again["sent"], again["sent_before"], again["archived"]) == (0, 2_000, 0)
        assert bucket.cli.report("backfill", f"s3://{bucket.name}/raw/day=7", "--queue", queue, "--yes")["sent"] == 100

        def drain(function):
            taken = 0
            while messages := sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=5).get("Messages"):
                assert function.invoke(sqs_event(*(message["Body"] for message in messages))) == {
                    "batchItemFailures": []
                }
                taken += len(messages)
            return taken

        functions = [stack.enter_context(Lambda(BINARIES / "lakereflex-convert", bucket.env)) for _ in range(4)]
        assert all(pool.map(drain, functions))
        assert sorted(record["id"] for record in bucket.records()) == list(range(2_000))
        assert len(bucket.partitions()) == 20


def test_status_shows_a_table_that_is_not_made_yet(cli):
    cli.write("lakereflex.toml", "[[convert]]\nsource = 'raw/{type}/'\ntarget = [{ location = 'lake/{type}/' }]")
    cli.write("raw/new/a", "{}")
    assert [(t["table"], t["behind"]["objects"]) for t in cli.report("status")["tables"]] == [("lake.new", 1)]
