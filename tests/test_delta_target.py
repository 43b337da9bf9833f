"""`format = "delta"` and `compact`, with `deltalake` and Trino as readers and `deltalake` as another writer."""

import datetime
import json
import math
import os
import random
import shutil
import string
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_log import field, on_disk, protocol
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import CommitFailedError
from published import InGlue, OnDisk, both, comparable, read_by_deltalake
from stack import Lambda
from support import BINARIES, add, cat, configure, ids, lines, s3_event

DELTA = "format = 'delta'\n"
THEIRS = "--writers-commit-conditionally"


def assert_holds(cli, expected):
    assert ids(cat(cli, "t")) == sorted(expected)
    assert comparable(both(OnDisk, cli).rows()) == comparable(rows := read_by_deltalake(cli.folder / "t"))
    assert ids(rows) == sorted(expected)


def actions(cli, kind, version=None):
    files = sorted((cli.folder / "t/_delta_log").glob(f"{version:020}.json" if version is not None else "*.json"))
    return [line[kind] for file in files for line in map(json.loads, file.read_text().splitlines()) if kind in line]


def test_a_batch_is_one_commit_that_others_read(cli):
    first = [{"id": 1, "p": "a b/50%", "tags": [1], "s": {"x": [[1.5]]}}, {"id": 2, "p": None}]
    cli.write("raw/a.json", lines(first))
    cli.write("raw/b.json", lines(second := [{"id": 3, "p": "東京"}]))
    command = ("convert", "raw", "--to", "t", "--format", "delta", "--partition-by", "p")
    assert cli.report(*command)["records"] == 3 and DeltaTable(cli.folder / "t").version() == 0
    cli.write("raw/c.json", lines(third := [{"id": 4, "p": "a b/50%", "tags": ["x", 2], "s": {"y": True}}]))
    cli(*command)
    for _ in range(2):
        assert comparable(cat(cli, "t")) == comparable(first + second + third)
        assert_holds(cli, [1, 2, 3, 4])
        cli("compact", "t")
    assert ids(cat(cli, "t", "--version", "0")) == [1, 2, 3]
    assert {"name": "id", "type": "bigint", "source": "$.id"}.items() <= cli.report("describe", "t")["columns"][
        0
    ].items()
    assert "made with the format delta" in cli(*command[:4], *command[6:], status=2).stderr


def test_statistics_enclose_the_values_before_and_after_a_compaction(cli):
    hints = "resolve = { day = 'date', at = 'timestamp', price = 'decimal(5,2)' }\n"
    configure(cli, target=f"{DELTA}compact = false\n{hints}")
    for n, share in ((1, 0.5), (2, math.nan)):
        record = {"id": n, "s": {"text": "é" * 100}, "share": share, "rate": n / 4, "price": 1.5, "list": [n]}
        add(cli, f"{n}", record | {"day": f"2027-01-0{n}", "at": "2027-01-04T09:30:00.000500Z"}, {"id": -n})
    cli("compact", "t")
    first, second, merged = (json.loads(action["stats"]) for action in actions(cli, "add"))
    assert (first["numRecords"], first["minValues"]["share"], first["nullCount"]["s"]) == (2, 0.5, {"text": 1})
    assert "share" not in second["maxValues"] | merged["maxValues"] and second["maxValues"]["rate"] == 0.5
    least, greatest = merged["minValues"], merged["maxValues"]
    assert (merged["numRecords"], least["id"], greatest["id"], greatest["day"]) == (4, -2, 2, "2027-01-02")
    assert (least["at"], greatest["at"]) == ("2027-01-04T09:30:00.000Z", "2027-01-04T09:30:00.001Z")
    assert least["s"]["text"] <= "é" * 100 <= greatest["s"]["text"]
    query = QueryBuilder().register("t", DeltaTable(cli.folder / "t"))
    found = query.execute("SELECT id FROM t WHERE \"at\" > '2027-01-04T09:30:00.0004Z' AND price = 1.5").read_all()
    assert ids(pa.table(found).to_pylist()) == [1, 2]


def test_a_checkpoint_stands_for_the_commits_before_it(cli):
    configure(cli, target=f"{DELTA}partition_by = ['p']")
    for n in range(9):
        add(cli, f"{n % 7}", {"id": n, "p": n % 2})
    log = cli.folder / "t/_delta_log"
    version = json.loads((log / "_last_checkpoint").read_text())["version"]
    assert version == 10
    for file in log.glob("0*.json"):
        if int(file.stem) < version:
            file.unlink()
    assert_holds(cli, range(2, 9))
    add(cli, "2", {"id": 9, "p": 0})
    assert_holds(cli, range(3, 10))


def test_deltalake_appends_deletes_and_optimizes_and_we_go_on(cli):
    root = cli.folder / "t"
    configure(cli, target=f"{DELTA}partition_by = ['p']\ncompact = false")
    add(cli, "a", {"id": 1, "p": "x y", "tags": [1, 2]}, {"id": 2, "p": "x y"})
    add(cli, "b", {"id": 3, "p": "x y", "tags": ["z"]})
    theirs = pa.Table.from_pylist([{"id": 10, "p": "x y"}], pa.schema(DeltaTable(root).schema().to_arrow()))
    write_deltalake(root, theirs, mode="append")
    DeltaTable(root).optimize.compact()
    DeltaTable(root).delete("id = 2")
    assert add(cli, "c", {"id": 4, "p": "x y", "late": True})["unchanged"] == 2
    assert {"id": 1, "p": "x y", "tags": [1, 2]} in cat(cli, "t") and {"id": 10, "p": "x y"} in cat(cli, "t")
    add(cli, "a", {"id": 5, "p": "z"})
    assert_holds(cli, [3, 4, 5, 10])

    write_deltalake(root, pa.table({"id": [11], "p": ["z"], "extra": [1]}), mode="append", schema_mode="merge")
    add(cli, "d", {"id": 6, "p": "z", "more": 1})
    assert [row["extra"] for row in cat(cli, "t") if row["id"] == 11] == [1]
    cli.write("raw/e", lines([{"id": 7, "p": "z", "extra": "text"}]))
    assert "the column `extra` another type" in cli("run", status=1).stderr
    assert_holds(cli, [3, 4, 5, 6, 10, 11])


def test_deltalake_deletes_from_partitions_of_any_value(cli):
    values = [f"a{character}b" for character in string.punctuation + " é東"]
    configure(cli, target=f"{DELTA}partition_by = ['p']\ncompact = false")
    for name, start in (("a", 0), ("b", 1_000)):
        add(cli, name, *({"id": start + n, "p": value} for n, value in enumerate(values * 2)))
    DeltaTable(cli.folder / "t").delete(f"id < {len(values)}")
    DeltaTable(cli.folder / "t").optimize.compact()
    cli("run")
    assert_holds(cli, [*range(len(values), 2 * len(values)), *range(1_000, 1_000 + 2 * len(values))])


def test_a_commit_whose_receipt_was_not_finished_stands_though_its_files_are_gone(cli):
    configure(cli, target=f"{DELTA}retention_hours = 0")
    for name, n in (("a", 1), ("b", 100)):
        add(cli, name, {"id": n})
    (receipt,) = (file for file in cli.folder.glob("t/_lakereflex/receipts/*") if 'raw/a"' in file.read_text())
    first = json.loads(receipt.read_text())["output"]
    add(cli, "a", {"id": 2})
    unfinished = {"claim": {"writer": "w", "deadline": 1}, "superseded": [{"output": first, "deadline": 0}]}
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | unfinished))
    (cli.folder / "raw/a").unlink()
    cli("run")
    add(cli, "a", {"id": 3})
    assert_holds(cli, [3, 100])


def test_a_log_that_is_lost_is_not_started_again(cli):
    configure(cli, target=DELTA)
    add(cli, "a", {"id": 1})
    shutil.rmtree(cli.folder / "t/_delta_log")
    cli.write("raw/b", lines([{"id": 2}]))
    assert "has lost its _delta_log" in cli("run", status=1).stderr and not (cli.folder / "t/_delta_log").exists()


def test_merging_comes_to_an_end_where_rows_compress_well(cli):
    configure(cli, target=f"{DELTA}file_mb = 1")
    for n in range(4):
        add(cli, f"{n}", *({name: f"{'text ' * 20}{n} {row}" for name in "abcd"} for row in range(9_000)))
    assert cli.report("run")["compacted"] == []


def test_rows_are_not_written_past_a_constraint(cli):
    configure(cli, target=f"{DELTA}relationalize = true")
    add(cli, "a", {"id": 1, "tags": [1]})
    DeltaTable(cli.folder / "t").alter.add_constraint({"positive": "id > 0"})
    cli.write("raw/b", lines([{"id": -1, "tags": [2]}]))
    assert "a constraint" in cli("run", status=1).stderr and len(cat(cli, "t")) == len(cat(cli, "t_tags")) == 1


def test_files_that_no_version_needs_go_after_the_retention(cli):
    configure(cli, target=DELTA)
    for n in (1, 2):
        add(cli, f"{n}", {"id": n})
    cli.write("t/waiting.parquet", b"")
    for path in ("t/abandoned.parquet", "t/backup/theirs.parquet"):
        os.utime(cli.write(path, b""), (0, time.time() - 8 * 86_400))
    assert cli.report("run")["compacted"][0]["files_deleted"] == 1 and len(list(cli.folder.glob("t/*.parquet"))) == 4
    configure(cli, target=f"{DELTA}retention_hours = 0")
    add(cli, "3", {"id": 3})
    live = cli("files", "t").stdout.splitlines()
    assert sorted(map(str, cli.folder.glob("t/*.parquet"))) == sorted([*live, f"{cli.folder}/t/waiting.parquet"])
    assert_holds(cli, [1, 2, 3])


def test_the_log_is_kept_from_the_last_checkpoint_that_is_a_month_old(cli):
    configure(cli, target=f"{DELTA}compact = false")
    for n in range(12):
        add(cli, f"{n}", {"id": n})
    for file in (cli.folder / "t/_delta_log").iterdir():
        os.utime(file, (0, time.time() - 31 * 86_400))
    assert cli.report("run")["compacted"][0]["files_deleted"] == 10
    assert_holds(cli, range(12))


def test_a_large_file_is_not_rewritten_for_each_small_one(cli):
    configure(cli, target=DELTA)
    rng = random.Random(1)
    add(cli, "large", *({"id": n, "text": rng.randbytes(20).hex()} for n in range(2_000)))
    assert add(cli, "a", {"id": -1})["compacted"] == []
    assert add(cli, "b", {"id": -2})["compacted"][0]["files_merged"] == 2
    assert cli.report("compact", "t")["files_merged"] == 2 and cli.report("compact", "t")["version"] is None


def test_merged_files_have_the_size_and_order_asked_for(cli):
    rng = random.Random(1)
    for _ in range(20):
        batch = {
            "id": [rng.getrandbits(40) for _ in range(5_000)],
            "text": [rng.randbytes(20).hex() for _ in range(5_000)],
        }
        write_deltalake(cli.folder / "t", pa.table(batch), mode="append")
    expected = ids(read_by_deltalake(cli.folder / "t"))
    assert "no column `nope`" in cli("compact", "t", THEIRS, "--sort-by", "nope", status=2).stderr
    cli("compact", "t", THEIRS, "--file-mb", "1", "--sort-by", "id", "--compression", "zstd")
    files = [pq.ParquetFile(cli.folder / "t" / action["path"]) for action in actions(cli, "add", 20)]
    assert 1 < len(files) < 6 and {file.metadata.num_row_groups for file in files} == {1}
    assert files[0].metadata.row_group(0).column(0).compression == "ZSTD"
    assert [n for file in files for n in file.read()["id"].to_pylist()] == expected
    assert cli.report("compact", "t", THEIRS, "--file-mb", "1")["files_merged"] == 0


def test_another_writers_table_is_compacted_only_on_their_word_and_loses_no_file(cli):
    root, time = cli.folder / "t", datetime.datetime(2027, 1, 4, 9, 30, 0, 5, datetime.UTC)
    for n in range(3):
        batch = {"id": [n] * 3, "p": ["a b%20/", None, ""], "at": [time] * 3, "s": [{"x": [n]}, None, None]}
        write_deltalake(root, pa.table(batch), mode="append", partition_by=["p", "at"])
    before, files = read_by_deltalake(root), set(root.rglob("*.parquet"))
    assert THEIRS in cli("compact", "t", status=2).stderr
    assert cli.report("compact", "t", "--dry-run")["files_merged"] == 9 and set(root.rglob("*.parquet")) == files
    report = cli.report("compact", "t", THEIRS)
    assert (report["version"], report["files_written"], len(DeltaTable(root).file_uris())) == (3, 3, 3)
    assert comparable(read_by_deltalake(root)) == comparable(before) and files < set(root.rglob("*.parquet"))
    assert {action["dataChange"] for kind in ("add", "remove") for action in actions(cli, kind, 3)} == {False}


def test_deleted_rows_stay_deleted(cli):
    log = on_disk(cli).create(field("id", "long"))
    first = log.add("a b", {"id": [1, 2]})
    log.commit(first, log.add("c", {"id": [3]}))
    log.delete(first, [0])
    cli("compact", "t", THEIRS)
    assert ids(read_by_deltalake(cli.folder / "t")) == ids(cat(cli, "t")) == [2, 3]


@pytest.mark.parametrize("cause", ["column mapping", "rowTracking", "no table of the config"])
def test_what_cannot_be_compacted_is_refused(cli, cause):
    log = on_disk(cli)
    if cause == "column mapping":
        log.create(field("id", "long", "col-1", 1), mapping="name")
    elif cause == "rowTracking":
        features = protocol()["protocol"] | {"writerFeatures": ["rowTracking", "domainMetadata"]}
        log.create(field("id", "long")).commit({"protocol": features})
    assert cause in cli("compact", "t", THEIRS, status=1 if log.version >= 0 else 2).stderr


def test_mistakes_in_the_settings_are_named(cli):
    on_disk(cli).create(field("id", "long"))
    cli.write("raw/a", lines([{"id": 1}]))
    for settings, message in (
        ("retention_hours = 1", 'goes with format = "delta"'),
        (f"{DELTA}choices = 'match_catalog'", "does not go with"),
        (DELTA, "is no table of ours"),
    ):
        configure(cli, target=settings)
        assert message in cli("run", status=2).stderr


def test_a_sync_entry_has_the_say_on_publishing(cli):
    configure(cli, target=f"{DELTA}[[sync]]\nlocation = 't'\nspectrum = false\nomit_columns = ['_source']")
    add(cli, "a", {"id": 1})
    assert [path.name for path in (cli.folder / ".lakereflex/catalog/lake").iterdir()] == ["t_athena"]
    assert cli.report("run")["sync"]["tables"][0]["mode"] == "unchanged"


def test_trino_reads_the_table_both_ways(bucket, trino):
    bucket.configure(f"{DELTA}partition_by = ['p']")
    for n in range(12):
        bucket.put(f"raw/{n}", lines([{"id": n, "p": ["a b+@", None][n % 2], "s": {f"f{n // 6}": n}}]))
        bucket.cli("run")
    assert bucket.keys("lake/t/_delta_log/_last_checkpoint")
    expected = [[n, ["a b+@", None][n % 2], n if n >= 6 else None] for n in range(3, 12)]
    for table in (f"delta.{bucket.name}.t", f"hive.{bucket.name}.t_athena"):
        assert trino.sql(f"SELECT id, p, s.f1 FROM {table} WHERE id >= 3 ORDER BY id") == expected


def test_eight_converters_a_compactor_and_deltalake_work_on_one_table_at_once(bucket):
    root, is_done = f"s3://{bucket.name}/lake/t", threading.Event()
    storage = {name: value for name, value in bucket.env.items() if name.startswith("AWS_")} | {
        "AWS_ALLOW_HTTP": "true"
    }
    storage.pop("AWS_EC2_METADATA_DISABLED")

    def convert(function, number):
        for n in range(number * 4, number * 4 + 4):
            bucket.put(f"raw/{n}", lines({"id": 2 * n + p, "p": str(p)} for p in range(2)))
            assert any("errorType" not in function.invoke(s3_event(bucket.name, f"raw/{n}")) for _ in range(3))

    def append():
        for n in range(1_000, 1_008):
            table = DeltaTable(root, storage_options=storage)
            rows = pa.Table.from_pylist([{"id": n, "p": "0"}], pa.schema(table.schema().to_arrow()))
            for tries_left in reversed(range(10)):
                try:
                    write_deltalake(root, rows, mode="append", storage_options=storage)
                    break
                except CommitFailedError:
                    assert tries_left

    def compact():
        merged = 0
        while not is_done.is_set():
            merged += bucket.cli.report("compact", root)["files_merged"]
        return merged

    def poll():
        seen, polls = {}, 0
        while not is_done.is_set():
            for engine in ("spectrum", "athena"):
                rows = InGlue(bucket, engine).rows()
                for p in "01":
                    now = [row["id"] for row in rows if row["p"] == p]
                    assert len(set(now)) == len(now) and set(now) >= seen.get((engine, p), set())
                    seen[engine, p] = set(now)
            polls += 1
        return polls

    bucket.configure(f"{DELTA}partition_by = ['p']")
    bucket.put("raw/first", lines([{"id": -2, "p": "0"}, {"id": -1, "p": "1"}]))
    bucket.cli("run")
    with ExitStack() as stack, ThreadPoolExecutor(11) as pool:
        functions = [stack.enter_context(Lambda(BINARIES / "lakereflex-convert", bucket.env)) for _ in range(8)]
        watchers = [pool.submit(compact), pool.submit(poll)]
        writers = [
            pool.submit(append),
            *(pool.submit(convert, *pair) for pair in zip(functions, range(8), strict=True)),
        ]
        try:
            for writer in writers:
                writer.result()
        finally:
            is_done.set()
        assert all(watcher.result() > 2 for watcher in watchers)
    assert bucket.cli.report("run")["objects"] == 0
    expected = [*range(-2, 64), *range(1_000, 1_008)]
    by_deltalake = DeltaTable(root, storage_options=storage).to_pyarrow_table(engine="datafusion").to_pylist()
    assert ids(by_deltalake) == ids(both(InGlue, bucket).rows()) == ids(cat(bucket.cli, root)) == expected


def test_a_damaged_file_fails_the_compaction_and_changes_nothing(cli):
    configure(cli, target=f"{DELTA}compact = false")
    for n in range(3):
        add(cli, f"{n}", {"id": n})
    damaged = sorted(cli.folder.glob("t/*.parquet"))[1]
    damaged.write_bytes(damaged.read_bytes()[:-3])
    assert damaged.name in cli("compact", "t", status=1).stderr and DeltaTable(cli.folder / "t").version() == 2


def test_a_warm_function_pays_the_same_for_each_object(aws, bucket):
    bucket.configure(f"{DELTA}partition_by = ['p']")
    with Lambda(BINARIES / "lakereflex-convert", bucket.env) as function:
        costs = []
        for n in range(5):
            bucket.put(f"raw/{n}", lines([{"id": n, "p": "a"}]))
            aws.calls()
            assert "errorType" not in function.invoke(s3_event(bucket.name, f"raw/{n}"))
            costs.append(sum(aws.calls().values()))
    assert costs[2:] == [28] * 3


def test_a_temporary_file_of_a_killed_run_does_not_hold_up_the_first_commit(cli):
    cli.write("t/_lakereflex/receipts/.lakereflex-left", "")
    cli("convert", cli.write("a.json", '{"n":1}'), "--to", "t", "--format", "delta")
    assert cli.cat() == [{"n": 1}]
