"""`compact` on plain Parquet, `retype`, `forget` and `rebuild`, read by Trino, DuckDB, pyarrow and deltalake."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from deltalake import DeltaTable
from published import read_by_deltalake
from stack import Lambda
from support import BINARIES, add, bridge_event, columns, configure, lines, rejects, s3_event, sqs_event
from trino.exceptions import TrinoQueryError

FORMATS = ["parquet", "delta"]
SECRET = "zq7xk2@example.org"


def rows(cli, form, table="t"):
    return read_by_deltalake(cli.folder / table) if form == "delta" else cli.rows(table)


def in_trino(bucket, form):
    return f"{'delta' if form == 'delta' else 'hive'}.{bucket.name}.t"


def test_merged_files_read_like_the_converted_ones_and_beside_them(cli):
    configure(cli, target="partition_by = ['p']\nresolve = { at = 'timestamp', d = 'decimal(5,2)' }\nsort_by = ['id']")
    record = {"p": "a b/é", "at": "2027-01-04T10:00:00Z", "d": 1.5, "l": [[1], []], "m": {"100001": "x"}, "e": {}}
    for n in (3, 1, 2):
        add(cli, str(n), record | {"id": n})
    before, records = sorted(cli.rows(), key=lambda row: row["id"]), cli.cat()
    assert cli.report("compact", "t", "--dry-run")["files_merged"] == 3 and len(cli.files()) == 3
    assert "merged 3 files of 1 partition into 1" in cli("compact", "t").stdout
    assert len(cli.files()) == 1 and cli.rows() == before and cli.cat() == records
    add(cli, "4", record | {"id": 4})
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        found = db.execute("SELECT sum(id), sum(d) FROM read_parquet(?)", [f"{cli.folder}/t/**/*.parquet"])
        assert found.fetchall() == [(10, 6)]


@pytest.mark.parametrize("partition_by", ["partition_by = ['p']", ""])
def test_trino_reads_each_row_once_all_through_a_compaction(bucket, trino, partition_by):
    bucket.configure(partition_by)
    for n in range(8):
        bucket.put(f"raw/{n}", lines({"id": 2 * n + p, "p": f"é {p}", "s": {f"f{n // 4}": n}} for p in range(2)))
    bucket.cli("run")
    query, is_done = f"SELECT count(*), sum(id), count(s.f1) FROM hive.{bucket.name}.t", threading.Event()

    def poll():
        answers = []
        while not is_done.is_set() or not answers:
            answers += trino.sql(query)
        return answers

    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(poll)
        try:
            assert bucket.cli.report("compact", "t")["partitions_staged"] == (2 if partition_by else 1)
        finally:
            is_done.set()
        assert {tuple(answer) for answer in answers.result()} == {(16, 120, 8)}
    [[count, read]] = trino.sql(f'SELECT count(*), count(DISTINCT "$path") FROM hive.{bucket.name}.t')
    assert (count, read) == (16, 2 if partition_by else 1)
    assert bucket.cli.report("describe", "t")["columns"][0]["source"] == "$.id"

    bucket.put("raw/late", lines({"id": 100, "p": f"é {p}"} for p in range(2)))
    bucket.cli("run")
    assert trino.sql(query) == [[18, 320, 8]]
    assert sum(key.endswith(".parquet") for key in bucket.keys("lake/t/")) == (4 if partition_by else 2)


def test_a_query_fails_on_a_folder_whose_files_are_being_switched(bucket, trino):
    bucket.put("raw/a", lines([{"id": 1}]))
    bucket.cli("run")
    bucket.put("lake/t/0-being-rewritten.parquet", "lakereflex is changing the files of this folder.")
    with pytest.raises(TrinoQueryError):
        trino.sql(f"SELECT count(*) FROM hive.{bucket.name}.t")


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("prices", [[2, 0.5], [0.5, 2]])
def test_a_sum_is_right_whichever_file_came_first(bucket, trino, form, prices):
    bucket.configure(f"format = '{form}'\npartition_by = ['p']")
    for n, price in enumerate(prices):
        bucket.put(f"raw/{n}", lines([{"p": n, "price": price, "items": [{"price": price}]}]))
        bucket.cli("run")
    for table in {in_trino(bucket, form), f"hive.{bucket.name}.t{'_athena' * (form == 'delta')}"}:
        assert trino.sql(f"SELECT sum(price), sum(items[1].price) FROM {table}") == [[2.5, 2.5]]
        assert "price_double" not in str(trino.sql(f"DESCRIBE {table}"))


@pytest.mark.parametrize("form", FORMATS)
def test_retype_folds_siblings_in_and_casts_later_records(cli, form):
    configure(cli, target=f"format = '{form}'")
    add(cli, "a", {"id": 1, "Size": 40, "at": "04/01/2027"})
    add(cli, "b", {"id": 2, "Size": "XL", "at": "soon"}, {"id": 3, "Size": [1]})
    assert "would rewrite" in cli("retype", "t", "size", "string", "--dry-run").stdout
    assert "size string, from size bigint, size_string string" in cli("retype", "t", "size", "string").stdout
    assert "nothing to retype" in cli("retype", "t", "size", "string").stdout
    for dry_run in (["--dry-run"], []):
        assert cli.report("retype", "t", "at", "date:%d/%m/%Y", *dry_run)["misfits"] == 1
    configure(cli, target=f"format = '{form}'\nresolve = {{ size = 'string' }}")
    add(cli, "c", {"id": 4, "Size": 7, "at": "05/01/2027"})
    assert columns(cli) == {"id": "bigint", "size": "string", "at": "date"}
    found = sorted((row["id"], row["size"], str(row["at"])) for row in rows(cli, form))
    assert found == [(1, "40", "2027-01-04"), (2, "XL", "None"), (3, "[1]", "None"), (4, "7", "2027-01-05")]
    assert {"id": 2, "Size": "XL", "at": "soon"} in cli.cat()


def test_mistakes_in_a_retype_are_named(cli):
    configure(cli, target="partition_by = ['p']")
    add(cli, "a", {"id": 1, "p": 1})
    for args, cause in (
        (("t", "nope", "string"), "no column `nope`"),
        (("t", "p", "bigint"), "partition key"),
        (("t", "_source", "bigint"), "no column `_source`"),
        (("t", "id", "text"), "it is not known"),
        (("t", "id", "make_cols"), "not a plain type"),
        (("u", "id", "string"), "no table of the config"),
    ):
        assert cause in cli("retype", *args, status=2).stderr


@pytest.mark.parametrize("form", FORMATS)
def test_forget_leaves_no_trace_and_others_still_read_the_table(cli, form):
    configure(cli, "validate = ['id < 90']", f"format = '{form}'\nrelationalize = true")
    for n in range(12):
        add(cli, f"{n}", {"id": n, "user": {"email": SECRET if n % 4 == 0 else f"u{n}"}, "tags": [n]})
    add(cli, "invalid", {"id": 99, "user": {"email": SECRET}}, {"id": 98}, status=3)
    assert len(cli.report("compact", "t")["children"]) == 1
    condition = ("--where", f"user.email = '{SECRET}'")
    assert "would erase 3 records of 4 objects, and 1 that" in cli("forget", *condition, "--dry-run").stdout
    assert cli.report("forget", *condition)["tables"][0]["records"] == 3
    assert cli.report("forget", "t", "--source", "raw/1")["tables"][0]["records"] == 1
    cli("run")
    left = [2, 3, 5, 6, 7, 9, 10, 11]
    assert sorted(row["id"] for row in rows(cli, form)) == left
    assert sorted(row["value"] for row in rows(cli, form, "t_tags")) == left
    assert [json.loads(reject["text"]) for reject in rejects(cli)] == [{"id": 98}]
    files = [file for table in ("t", "t_tags") for file in (cli.folder / table).rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    if form == "delta":
        DeltaTable(cli.folder / "t").optimize.compact()
        assert sorted(record["id"] for record in cli.cat()) == left


def test_forget_needs_no_config_and_names_a_source_that_is_none(cli):
    for name in ("a", "old/b", "old/c"):
        cli.write(f"raw/{name}", lines([{"name": name}]))
    cli("convert", "raw", "--to", "t")
    assert "no table has had that source" in cli("forget", "t", "--source", "raw/x", status=2).stderr
    assert "erased 2 records of 2 objects" in cli("forget", "t", "--source", "raw/old/").stdout
    cli("convert", "raw", "--to", "t")
    assert cli.cat() == [{"name": "a"}]


def test_the_function_forgets_a_deleted_object_and_keeps_an_expired_one(bucket):
    bucket.configure(source="raw/'\non_delete = 'forget")
    events = []
    for key, reason, name in (
        ("a b", "DeleteObject", None),
        ("b", "Lifecycle Expiration", None),
        ("c", None, "ObjectRemoved:DeleteMarkerCreated"),
        ("d", None, "LifecycleExpiration:Delete"),
    ):
        bucket.put(f"raw/{key}", lines([{"key": key}]))
        bucket.cli("run")
        bucket.s3.delete_object(Bucket=bucket.name, Key=f"raw/{key}")
        direct, bridged = s3_event(bucket.name, f"raw/{key}"), bridge_event(bucket.name, f"raw/{key}".replace(" ", "+"))
        direct["Records"][0]["eventName"], bridged["detail"]["reason"] = name, reason
        events.append(direct if name else bridged | {"detail-type": "Object Deleted"})
    with Lambda(BINARIES / "lakereflex-convert", bucket.env) as function:
        assert function.invoke(sqs_event(*events)) == {"batchItemFailures": []}
    assert bucket.records() == [{"key": "b"}, {"key": "d"}]


@pytest.mark.parametrize(("old", "new"), [("parquet", "parquet"), ("parquet", "delta"), ("delta", "delta")])
def test_rebuild_switches_glue_and_keeps_the_rows_of_expired_sources(bucket, trino, old, new):
    bucket.configure(f"format = '{old}'\npartition_by = ['kind']")
    for n in range(4):
        bucket.put(f"raw/{n}", lines([{"id": str(n), "kind": f"k{n % 2}", "at": f"2027-01-0{n + 1}T10:00:00Z"}]))
    bucket.cli("run")
    entry = {key: bucket.table()[key] for key in ("Name", "StorageDescriptor", "PartitionKeys", "Parameters")}
    bucket.glue.update_table(DatabaseName=bucket.name, TableInput=entry | {"Description": "theirs"})
    bucket.s3.delete_object(Bucket=bucket.name, Key="raw/0")
    settings = f"table = 't'\nformat = '{new}'\npartition_by = ['day(at)']\nresolve = {{ id = 'int' }}"
    bucket.configure(settings, target="lake/second/")
    assert not bucket.cli.report("rebuild", "t", "--dry-run")["is_switched"] and not bucket.keys("lake/second/")
    report = bucket.cli.report("rebuild", "t")
    assert (report["records"], report["carried"], report["is_switched"]) == (4, 1, True)
    assert (bucket.table().get("Description") == "theirs") == (old == new)
    bucket.put("raw/4", lines([{"id": "4", "kind": "k0", "at": "2027-01-05T10:00:00Z"}]))
    assert bucket.cli.report("run")["objects"] == 1
    for table in {in_trino(bucket, new), f"hive.{bucket.name}.t{'_athena' * (new == 'delta')}"}:
        found = trino.sql(f"SELECT id, kind, at_day FROM {table} ORDER BY id")
        assert found == [[n, f"k{n % 2}", f"2027-01-0{n + 1}"] for n in range(5)]


def test_trino_refuses_a_table_in_the_middle_of_a_switch_and_a_second_rebuild_ends_that(bucket, trino):
    bucket.put("raw/a", lines([{"id": 1}]))
    bucket.cli("run")
    entry = {key: bucket.table()[key] for key in ("Name", "StorageDescriptor", "Parameters", "TableType")}
    entry["Parameters"]["object_not_readable"] = "lakereflex rebuild is switching its partitions"
    bucket.glue.update_table(DatabaseName=bucket.name, TableInput=entry)
    with pytest.raises(TrinoQueryError, match="rebuild is switching"):
        trino.sql(f"SELECT count(*) FROM hive.{bucket.name}.t")
    bucket.cli("rebuild", "t")
    assert trino.sql(f"SELECT count(*) FROM hive.{bucket.name}.t") == [[1]]


def test_rebuild_needs_no_config_and_refuses_what_would_lose_rows(cli):
    cli.write("raw/a", lines([{"id": 1, "p": "x", "l": [1]}]))
    cli("convert", "raw", "--to", "t")
    assert "needs another folder" in cli("rebuild", "t", status=2).stderr
    assert "lake.t is now at" in cli("rebuild", "t", "--to", "u", "--partition-by", "p").stdout
    assert cli.report("describe", "t")["partitions"] == [["x"]]

    configure(cli, target="relationalize = true\ntable = 'flat'")
    (cli.folder / "t").rename(cli.folder / "retired")
    cli("run")
    (cli.folder / "raw/a").unlink()
    assert "cannot give its records back" in cli("rebuild", "flat", "--to", "v", status=2).stderr


def test_a_retype_goes_before_the_configs_resolve_and_outlasts_a_rebuild(cli):
    configure(cli, target="resolve = { at = 'date', zip = 'bigint' }\nrename = { zip = 'code' }")
    add(cli, "a", {"at": "2027-01-01", "zip": 1, "seen": "04/01/2027"})
    for column, kind in (("at", "timestamp"), ("code", "string"), ("seen", "date:%d/%m/%Y")):
        cli("retype", "t", column, kind)
    add(cli, "b", {"at": "2027-01-02T10:00:00Z", "zip": "00123", "seen": "05/01/2027"})
    (cli.folder / "raw/a").unlink()
    cli("rebuild", "t", "--to", "u")
    for table in "tu":
        found = sorted((row["code"], row["at"].hour, row["seen"].day, row["_rescued"]) for row in cli.rows(table))
        assert found == [("00123", 10, 5, None), ("1", 0, 4, None)]


def test_a_retype_never_leaves_the_catalog_with_the_old_types(bucket, cli):
    bucket.put("raw/a", lines([{"n": 1}]))
    bucket.cli("run")
    assert "--database" in bucket.cli("retype", "t", "n", "string", "--database", "other", status=2).stderr
    configure(cli, target="partition_by = ['p']")
    add(cli, "a", {"p": 1, "n": 1})
    cli("retype", "t", "n", "string", "--database", "other")
    cli("run")
    entries = list((cli.folder / ".lakereflex/catalog").rglob("*.json"))
    assert len(entries) == 2 and not any("bigint" in entry.read_text() for entry in entries)


def test_a_rebuild_with_no_config_keeps_what_the_config_did(cli):
    configure(cli, "validate = ['id < 3']", "where = 'id > 1'")
    add(cli, "a", *({"id": n} for n in (1, 2, 3)), status=3)
    (cli.folder / "lakereflex.toml").unlink()
    cli("rebuild", "t", "--to", "u", "--format", "delta", status=3)
    assert (cli.cat("u"), len(rejects(cli, "u"))) == ([{"id": 2}], 1)


def test_a_rebuild_filters_own_rows_only_by_what_they_still_have(cli):
    shape = "resolve = { day = 'date:%d/%m/%Y', n = 'bigint' }\nrename = { n = 'm' }\n"
    configure(cli, target=f"{shape}where = \"day LIKE '%/2024'\"\ndrop = ['gone']")
    add(cli, "a", *({"id": n, "day": "04/01/2024", "gone": 1, "n": "x"} for n in (1, 2)))
    (cli.folder / "raw/a").unlink()
    for condition in ("day LIKE '04%'", "gone = 1") * 2:
        configure(cli, target=f'{shape}where = "{condition}"')
        assert "as the new `where` needs it" in cli("rebuild", "t", "--to", "u", status=2).stderr
    configure(cli, target=f"{shape}where = \"day LIKE '%/2024'\"\nselect = ['id', 'day', 'n']")
    cli("rebuild", "t", "--to", "u")
    configure(cli, target=f"{shape}where = 'id = 2'")
    cli("rebuild", "t", "--to", "v")
    assert cli.cat("v") == [{"id": 2, "day": "2024-01-04", "m": "x"}]


def test_a_rebuild_fills_no_table_that_is_in_use(cli):
    for table in "ab":
        cli.write(f"{table}.json", lines([{"of": table}]))
        cli("convert", f"{table}.json", "--to", table)
    assert "holds another table" in cli("rebuild", "a", "--to", "b", status=2).stderr
    cli("rebuild", "a/", "--to", "c")
    cli("forget", "c", "--where", "of = 'a'")
    cli("rebuild", "a/", "--to", "c")
    assert (cli.cat("b"), cli.cat("c")) == ([{"of": "b"}], [])


def test_a_forgotten_folder_takes_along_what_was_not_converted_yet(cli):
    configure(cli)
    add(cli, "kept", {"id": 1})
    cli.write("raw/old/a", lines([{"id": 2}]))
    cli("forget", "--source", "raw/old/")
    assert cli.report("run")["objects"] == 0


def test_forget_says_what_it_could_not_check_and_what_history_it_takes(cli):
    configure(cli, target="format = 'delta'")
    add(cli, "a", {"id": 1, "n": 1}, {"id": 2, "n": 1})
    cli.write("raw/b", '{"id":3,"n":0.5}\n{"id":4,,\n')
    cli("run", status=3)
    said = cli("forget", "--where", "id < 2", "--dry-run")
    assert "kept 1 broken record" in said.stderr and "of earlier versions" in said.stdout
    cli("forget", "--where", "id < 2")
    assert cli.report("forget", "--source", "raw/a")["tables"][0]["records"] == 1


def test_rebuild_does_not_pass_over_a_target_that_has_another_name(cli):
    configure(cli)
    add(cli, "a", {"id": 1, "email": "x"})
    cli.write("lakereflex.toml", "[[convert]]\nsource = 'raw/'\ntarget = [{ location = 'u', drop = ['email'] }]")
    for to in ([], ["--to", "u"]):
        assert 'table = "t"' in cli("rebuild", "t", *to, status=2).stderr
