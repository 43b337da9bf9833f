"""`sync`, `files` and `cat` on Delta tables on local disk."""

import datetime
import json
import os
import shutil
from decimal import Decimal

import pyarrow as pa
import pytest
from delta_log import field, on_disk, protocol, remove, struct_of
from deltalake import DeltaTable, write_deltalake
from published import NULL, OnDisk, both, comparable, read_by_deltalake

ID, P = field("id", "long"), field("p", "string")


def sync(cli, *options, table="t"):
    return cli.report("sync", table, *options)["tables"][0]


def ids(cli, name="t"):
    return sorted(row["id"] for row in both(OnDisk, cli, name).rows())


def copies(cli):
    return sorted(cli.folder.glob("t/_lakereflex/sync/copies/**/*.parquet"))


def stamps(cli):
    return {path: path.stat().st_mtime_ns for path in cli.folder.rglob("*") if path.is_file()}


def symlinks(cli):
    folder = cli.folder / "t/_symlink_format_manifest"
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("manifest"))


def test_a_commit_rewrites_only_its_partition_and_a_second_run_nothing(cli):
    log = on_disk(cli).create(ID, P, keys=["p"])
    log.commit(*(log.add(f"p={p}/f", {"id": [n]}, {"p": p}) for n, p in enumerate("abc")))
    assert sync(cli)["mode"] == "full"
    log.commit(log.add("p=b/g", {"id": [3]}, {"p": "b"}))
    before = stamps(cli)
    assert sync(cli, "--dry-run")["partitions_checked"] == 1 and stamps(cli) == before
    assert sync(cli).items() >= {"mode": "incremental", "manifests_written": 2, "files": 4, "partitions": 3}.items()
    after = stamps(cli)
    assert [path.parent.name for path in after if path.name == "manifest" and after[path] != before[path]] == ["p=b"]
    assert sync(cli)["mode"] == "unchanged" and stamps(cli) == after and ids(cli) == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_an_emptied_partition_goes_whatever_its_spelling(cli, options):
    log = on_disk(cli).create(ID, P, keys=["p"])
    first = log.add("p=a b/f", {"id": [1]}, {"p": "a b"})
    log.commit(first)
    sync(cli)
    log.commit(remove(first, path="p=a b/f"), log.add("p=c d/f", {"id": [1]}, {"p": "c d"}))
    sync(cli, *options)
    assert list(both(OnDisk, cli).partitions) == [("c d",)] and symlinks(cli) == ["p=c d/manifest"]


def test_an_emptied_table_keeps_empty_manifests(cli):
    log = on_disk(cli).create(ID)
    only = log.add("f", {"id": [1]})
    log.commit(only)
    sync(cli)
    log.commit(remove(only))
    assert sync(cli)["mode"] == "incremental" and both(OnDisk, cli).files() == {(): []}


def test_partitions_come_from_the_log_and_not_from_folders(cli):
    values = ["a", "a/", "a?", "..", "x" * 300, "x" * 301, "é\n", "", None]
    log = on_disk(cli).create(ID, P, keys=["p"])
    log.commit(*(log.add(f"t=00%3A00 1/{n}", {"id": [n]}, {"p": value}) for n, value in enumerate(values)))
    sync(cli)
    table = both(OnDisk, cli)
    assert set(table.partitions) == {(value or NULL,) for value in values} and not copies(cli)
    assert comparable(table.rows()) == comparable({"id": n, "p": value or None} for n, value in enumerate(values))


def test_spellings_of_one_time_are_one_partition(cli):
    log = on_disk(cli).create(ID, field("p", "timestamp"), keys=["p"])
    first = log.add("f", {"id": [1]}, {"p": "2027-01-04 09:30:00"})
    log.commit(first, log.add("g", {"id": [2]}, {"p": "2027-01-04T09:30:00.000000Z"}))
    assert sync(cli)["partitions"] == 1
    log.commit(remove(first, partitionValues={"p": "2027-01-04 09:30:00.0"}))
    assert sync(cli)["mode"] == "incremental" and ids(cli) == [2]


@pytest.mark.parametrize("values", [None, {}, {"p": "b"}])
def test_a_remove_that_does_not_give_its_partition_still_counts(cli, values):
    log = on_disk(cli).create(ID, P, keys=["p"])
    first = log.add("f", {"id": [1]}, {"p": "a"})
    log.commit(first, log.add("g", {"id": [2]}, {"p": "b"}))
    sync(cli)
    log.commit(remove(first, partitionValues=values))
    assert sync(cli)["manifests_written"] == 0 and ids(cli) == [2] and symlinks(cli) == ["p=b/manifest"]


@pytest.mark.parametrize("keys", [[], ["q"], ["q", "p"]])
def test_new_partition_columns_replace_every_partition(cli, keys):
    fields, row = (ID, P, field("q", "integer")), {"id": [2], "p": ["b"], "q": pa.array([5], pa.int32())}
    log = on_disk(cli).create(*fields, keys=["p"])
    first = log.add("f", {"id": [1]}, {"p": "a"})
    log.commit(first)
    sync(cli)
    values = {key: {"p": "b", "q": "5"}[key] for key in keys}
    log.commit(log.metadata(*fields, keys=keys), remove(first), log.add("g", pa.table(row).drop_columns(keys), values))
    sync(cli)
    assert both(OnDisk, cli).rows() == [{"id": 2, "p": "b", "q": 5}] and len(symlinks(cli)) == 1


@pytest.mark.parametrize("commits", [1, 2, 4])
def test_a_table_made_anew_with_fewer_as_many_or_more_commits(cli, commits):
    for start, count in ((0, 2), (10, commits)):
        shutil.rmtree(cli.folder / "t/_delta_log", ignore_errors=True)
        log = on_disk(cli).create(ID, P, keys=["p"])
        for n in range(start, start + count):
            log.commit(log.add(f"{n}", {"id": [n]}, {"p": str(n)}))
        sync(cli)
    assert ids(cli) == list(range(10, 10 + commits)) and both(OnDisk, cli).state("id") == log.id


def test_a_copy_is_made_once_and_deleted_after_its_grace(cli):
    log = on_disk(cli).create(ID)
    large = log.add("f", {"id": range(150_000)}, row_group_size=40_000)
    log.commit(large, log.add("clean", {"id": [-1]}))
    large = log.delete(large, [0, 2047, 2048, 40_000, 149_999])
    assert sync(cli)["copies_made"] == 1
    (first,) = copies(cli)
    assert set(range(-1, 150_000)) - set(ids(cli)) == {0, 2047, 2048, 40_000, 149_999}
    log.commit(log.metadata(ID, field("later", "string")), log.add("new", {"id": [-2], "later": ["x"]}))
    assert sync(cli)["copies_made"] == sync(cli, "--full")["copies_made"] == 0
    log.delete(large, [5], inline=True)
    assert sync(cli)["copies_made"] == 1 and first.exists()
    assert sync(cli, "--grace-minutes", "0")["tidied"] == 3 and len(copies(cli)) == 1 and not first.exists()
    assert comparable(both(OnDisk, cli).rows()) == comparable(read_by_deltalake(cli.folder / "t"))


def test_full_repairs_what_others_changed(cli):
    log = on_disk(cli).create(ID, P, keys=["p"])
    first = log.add("f", {"id": [1, 2]}, {"p": "a"})
    log.commit(log.without(first, [0]), log.add("g", {"id": [3]}, {"p": "b"}))
    sync(cli)
    copies(cli)[0].unlink()
    cli.write("t/_symlink_format_manifest/p=b/manifest", f"{cli.folder}/t/f\n")
    cli.write("t/_symlink_format_manifest/p=stray/manifest", "")
    cli.write("t/_lakereflex/sync/index/0.json", "{")
    (cli.folder / ".lakereflex/catalog/lake/t_spectrum/partitions/b.json").unlink()
    sync(cli, "--full")
    assert ids(cli) == [2, 3] and len(symlinks(cli)) == 2
    shutil.rmtree(cli.folder / ".lakereflex/catalog/lake/t_athena")
    assert sync(cli)["mode"] == "full" and ids(cli) == [2, 3]


def test_renamed_and_dropped_columns_copy_only_the_files_that_hold_them(cli):
    def columns(*rest):
        return log.metadata(field("id", "long", "id", 1), *rest, mapping="name")

    def nested(name):
        return field(
            "s", {"type": "array", "elementType": struct_of(field(name, "long", "x", 4)), "containsNull": True}, "s", 3
        )

    log = on_disk(cli).create(field("id", "long", "id", 1), field("a", "string", "a", 2), nested("x"), mapping="name")
    log.commit(log.add("f", {"id": [1], "a": ["old"]}), log.add("g", {"id": [2], "s": [[{"x": 7}, None]]}))
    assert sync(cli)["copies_made"] == 0
    for metadata, made, rows in [
        (columns(field("New Name", "string", "a", 2), nested("x")), 1, [{"new name": "old"}, {"s": [{"x": 7}, None]}]),
        (columns(field("New Name", "string", "a", 2), nested("y")), 1, [{"new name": "old"}, {"s": [{"y": 7}, None]}]),
        (columns(field("a", "string", "col-5", 5)), 1, [{}, {}]),
        (columns(field("a", "string", "a", 2), nested("x")), 0, [{"a": "old"}, {"s": [{"x": 7}, None]}]),
    ]:
        log.commit(metadata)
        assert sync(cli)["copies_made"] == made
        expected = comparable([rows[0] | {"id": 1}, rows[1] | {"id": 2}])
        assert (
            comparable(both(OnDisk, cli).rows())
            == expected
            == comparable(map(json.loads, cli("cat", "t").stdout.splitlines()))
        )


def test_id_mode_goes_by_field_id(cli):
    schema = pa.schema(
        [pa.field(name, pa.int64(), metadata={"PARQUET:field_id": n}) for name, n in (("a", "2"), ("b", "1"))]
    )
    log = on_disk(cli).create(field("a", "long", "a", 1), field("b", "long", "b", 2), mapping="id")
    log.commit(log.add("f", pa.table([[20], [10]], schema=schema)))
    sync(cli)
    assert both(OnDisk, cli).rows() == [{"a": 10, "b": 20}]


def test_widened_types_reach_the_catalog_and_the_files(cli):
    def fields(number, price):
        return (
            field("n", number),
            field("m", {"type": "map", "keyType": "string", "valueType": price, "valueContainsNull": True}),
            P,
        )

    log = on_disk(cli).create(*fields("integer", "decimal(5,2)"), keys=["p"], features=["typeWidening"])
    prices = pa.array([[("k", Decimal("1.25"))]], pa.map_(pa.string(), pa.decimal128(5, 2)))
    log.commit(log.add("f", {"n": pa.array([1], pa.int32()), "m": prices}, {"p": "a"}))
    assert sync(cli)["copies_made"] == 0
    log.commit(log.metadata(*fields("long", "decimal(22,4)"), keys=["p"]), log.add("g", {"n": [2**40]}, {"p": "b"}))
    assert sync(cli)["copies_made"] == 1
    rows = [{"n": 1, "m": [("k", Decimal("1.25"))], "p": "a"}, {"n": 2**40, "p": "b"}]
    assert comparable(both(OnDisk, cli).rows()) == comparable(rows)


def test_a_copy_keeps_int96_times_far_from_today(cli):
    times = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31, 23, 59, 59, 999_999), None]
    log = on_disk(cli).create(field("s", struct_of(field("t", "timestamp"))))
    rows = pa.array([{"t": time} for time in times], pa.struct([("t", pa.timestamp("us"))]))
    log.commit(log.without(log.add("f", {"s": rows}, use_deprecated_int96_timestamps=True), [2]))
    sync(cli)
    assert comparable(both(OnDisk, cli).rows()) == comparable({"s": {"t": time}} for time in times[:2])


def test_names_that_engines_refuse_are_replaced_and_told(cli):
    log = on_disk(cli).create(field("a,b", "long"), field("a_b", "long"), field("s", struct_of(field("x y", "long"))))
    log.commit(log.add("f", {"a,b": [1], "a_b": [2], "s": [{"x y": 3}]}))
    assert "`x y`, so it shows as `x_y`" in cli("sync", "t").stderr
    assert both(OnDisk, cli).rows() == [{"a_b_2": 1, "a_b": 2, "s": {"x_y": 3}}]


def test_files_in_a_place_that_engines_refuse_are_copied(cli):
    log = on_disk(cli).create(ID)
    adds = [log.add(path, {"id": [n]}) for n, path in enumerate(["_a", ".b", "#c", "d~", "e\nf", "../u/f", "_ok/f"])]
    log.commit(*adds, log.add("in side", {"id": [7]}, logged=f"file://{cli.folder}/t/in%20side"))
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 't'")
    assert "read_from" in cli("sync", "t", status=1).stderr
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 't'\nread_from = ['u']")
    sync(cli)
    assert ids(cli) == list(range(8)) and len(copies(cli)) == 6


def hand_to_catalog(log, feature):
    features, metadata = protocol(feature), log.metadata(ID, P, keys=["p"])
    features["protocol"]["writerFeatures"].append("inCommitTimestamp")
    metadata["metaData"]["configuration"]["delta.enableInCommitTimestamps"] = "true"
    log.commit({"commitInfo": {"inCommitTimestamp": 1}}, features, metadata)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda log: log.write(log.commit(), b'{"add":{"path":"x","si'), "cannot read"),
        (lambda log: log.commit(), "it is empty"),
        (lambda log: log.commit({"add": {"path": "x", "partitionValues": {"p": "a"}}}), "size"),
        (lambda log: log.commit(protocol("timeMachine")), "timeMachine"),
        (lambda log: hand_to_catalog(log, "catalogManaged"), "catalogManaged"),
        (lambda log: hand_to_catalog(log, "catalogOwned-preview"), "catalogManaged"),
        (lambda log: log.commit({"protocol": {"minReaderVersion": 4, "minWriterVersion": 8}}), "4"),
        (
            lambda log: log.commit(protocol("variantType"), log.metadata(ID, P, field("v", "variant"), keys=["p"])),
            "`v`",
        ),
        (lambda log: log.commit(log.add("g", {"id": [2]}, {"p": NULL})), "would read it as null"),
        (lambda log: log.commit(log.add("g", {"id": [2]}, {"p": "x" * 1025})), "1,024"),
        (lambda log: log.commit(log.add("g", {"id": [2]}, {"p": "a"}, logged="s3://b/g")), "not on local disk"),
        (lambda log: log.commit(log.without(log.add("g", {"id": [2]}, {"p": "a"}), [1])), "names row 1"),
        (lambda log: log.commit(log.without(log.add("g", {"id": ["2"]}, {"p": "a"}), [0])), "the table has bigint"),
        (lambda log: log.commit(log.without(log.add("g", {"id": [2]}, {"p": "a"}, logged="gone"), [0])), "is missing"),
    ],
)
def test_a_refused_commit_leaves_the_table_as_it_was_and_marks_it_stale(cli, damage, cause):
    log = on_disk(cli).create(ID, P, keys=["p"])
    log.commit(log.add("f", {"id": [1]}, {"p": "a"}))
    sync(cli)
    damage(log)
    for options in ([], ["--full"]):
        message = cli("sync", "t", *options, status=1).stderr
        assert f"{cli.folder}/t/ at version 2: " in message and cause in message.partition("version 2")[2]
        table = both(OnDisk, cli)
        assert table.state("stale") in message and table.state("version") == "1" and ids(cli) == [1]
    assert "stale: " in cli("describe", "t_athena").stdout
    (cli.folder / f"t/_delta_log/{2:020}.json").unlink()
    sync(cli)
    assert not both(OnDisk, cli).state("stale") and ids(cli) == [1]


def test_a_gap_is_refused_unless_a_checkpoint_covers_it(cli):
    for n in range(4):
        write_deltalake(cli.folder / "t", pa.table({"id": [n]}), mode="append")
        n or sync(cli)
    table = DeltaTable(cli.folder / "t")
    gone = cli.folder / f"t/_delta_log/{2:020}.json"
    gone.rename(cli.folder / "gone")
    assert "at version 3: its log lacks version 2" in cli("sync", "t", status=1).stderr
    (cli.folder / "gone").rename(gone)
    table.create_checkpoint()
    gone.unlink()
    cli.write("t/_delta_log/_last_checkpoint", '{"version":9,"size":3}')
    sync(cli)
    assert ids(cli) == [0, 1, 2, 3]
    shutil.rmtree(cli.folder / "t/_delta_log")
    assert "no Delta or Iceberg table" in cli("sync", "t", status=1).stderr and both(OnDisk, cli).state("stale")


def test_files_and_cat_at_an_older_version_or_time(cli):
    log = on_disk(cli).create(ID, P, keys=["p"])
    first = log.add("a f", {"id": [1, 2]}, {"p": "a"})
    log.commit(first)
    log.delete(first, [0])
    for version in range(3):
        time = datetime.datetime(2027, 1, 1 + version, tzinfo=datetime.UTC).timestamp()
        os.utime(cli.folder / f"t/_delta_log/{version:020}.json", (time, time))
    for options in (["--version", "1"], ["--as-of", "2027-01-02"], ["--as-of", "2027-01-03T00:30:00+01:00"]):
        assert cli("cat", "t", *options).stdout == '{"id":1,"p":"a"}\n{"id":2,"p":"a"}\n'
    assert cli("cat", "t", "--as-of", "2030-01-01 00:00:00").stdout == '{"id":2,"p":"a"}\n'
    assert (cli("files", "t", "--version", "0").stdout, cli("files", "t").stdout) == ("", f"{cli.folder}/t/a f\n")
    assert cli.report("files", "t")["files"][0].items() >= {"partition": {"p": "a"}, "deleted_rows": 1}.items()
    assert "the newest version is 2" in cli("files", "t", "--version", "3", status=2).stderr
    assert "as of 2026-01-01" in cli("files", "t", "--as-of", "2026-01-01", status=2).stderr
    assert "not a time" in cli("cat", "t", "--as-of", "yesterday", status=2).stderr


def test_cat_keeps_what_json_has_no_form_for(cli):
    kinds = {"type": "map", "keyType": "integer", "valueType": "binary", "valueContainsNull": True}
    log = on_disk(cli).create(field("f", "double"), field("m", kinds), field("d", "decimal(38,2)"))
    maps = pa.array([[(1, b"\xff"), (2, None)], None], pa.map_(pa.int32(), pa.binary()))
    decimals = pa.array([Decimal("9" * 36 + ".01"), None], pa.decimal128(38, 2))
    log.commit(log.add("f", {"f": [float("nan"), float("-inf")], "m": maps, "d": decimals}))
    assert cli("cat", "t").stdout.splitlines() == [
        '{"f":"NaN","m":{"1":"/w==","2":null},"d":' + "9" * 36 + ".01}",
        '{"f":"-Infinity","m":null,"d":null}',
    ]


def test_a_prefix_takes_in_every_table_and_a_broken_one_stops_no_other(cli):
    for n, path in enumerate(["lake/a", "lake/eu/a", "lake/own", "lake/_tmp/b", "lake/broken"]):
        log = on_disk(cli, path).create(ID)
        log.commit(log.add("f", {"id": [n]}))
    log.commit()
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 'lake'\n[[sync]]\nlocation = 'lake/own'\ntable = 'mine'")
    report = cli.report("run", status=1)["sync"]
    assert [table["names"][0] for table in report["tables"]] == [f"lake.{n}_spectrum" for n in ("a", "eu_a", "mine")]
    assert len(report["failures"]) == 1 and (ids(cli, "a"), ids(cli, "eu_a"), ids(cli, "mine")) == ([0], [1], [2])
    assert [table["mode"] for table in cli.report("sync", "lake", status=1)["tables"]] == ["unchanged"] * 3


def test_an_engine_can_be_turned_off_and_on(cli):
    log = on_disk(cli).create(ID)
    log.commit(log.add("f", {"id": [1]}))
    assert sync(cli, "--no-athena")["names"] == ["lake.t_spectrum"] and not symlinks(cli)
    log.commit(log.add("g", {"id": [2]}))
    sync(cli, "--no-spectrum")
    assert "no longer published" in OnDisk(cli, "spectrum").state("stale") and len(OnDisk(cli, "athena").rows()) == 2
    sync(cli)
    assert ids(cli) == [1, 2] and not both(OnDisk, cli).state("stale")


def test_a_name_or_folder_that_another_table_has_is_not_taken(cli):
    for path in ("t", "u"):
        on_disk(cli, path).create(ID)
    cli("convert", cli.write("raw.json", '{"n":1}'), "--to", "c", "--table", "c_athena")
    sync(cli, "--manifests", "m")
    assert "did not create it" in cli("sync", "u", "--table", "c", status=2).stderr
    assert "exists for" in cli("sync", "u", "--table", "t", status=2).stderr
    assert "holds the manifests of" in cli("sync", "u", "--manifests", "m", status=2).stderr
    assert not both(OnDisk, cli).state("stale") and not (cli.folder / "t/_lakereflex").exists()


def test_a_table_that_was_moved_with_our_files_is_published_from_its_new_place(cli):
    log = on_disk(cli, "old/t").create(ID)
    log.commit(log.without(log.add("f", {"id": [1, 2]}), [0]), log.add("g", {"id": [3]}))
    sync(cli, table="old/t")
    (cli.folder / "old/t").rename(cli.folder / "t")
    assert sync(cli)["copies_made"] == 0 and ids(cli) == [2, 3]


def test_earlier_names_follow_the_manifests_until_they_are_dropped(cli):
    log = on_disk(cli).create(ID, P, keys=["p"])
    first = log.add("f", {"id": [1]}, {"p": "a"})
    log.commit(first)
    sync(cli)
    sync(cli, "--table", "u")
    log.commit(remove(first), log.add("g", {"id": [2]}, {"p": "b"}))
    assert sync(cli, "--table", "u", "--grace-minutes", "0")["mode"] == "incremental" and ids(cli) == ids(cli, "u") == [
        2
    ]
    for engine in ("spectrum", "athena"):
        shutil.rmtree(cli.folder / f".lakereflex/catalog/lake/u_{engine}")
    assert sync(cli)["names"] == ["lake.t_spectrum", "lake.t_athena"]


def test_a_table_made_anew_with_the_same_file_names_gets_new_copies(cli):
    for rows in ([1, 2, 3], [7, 8, 9]):
        log = on_disk(cli).create(ID)
        log.commit(log.without(log.add("f", {"id": rows}), [0], inline=True))
        sync(cli)
        assert ids(cli) == rows[1:]


def test_a_table_that_is_gone_from_a_folder_is_stale(cli):
    for path in ("lake/a", "lake/b"):
        on_disk(cli, path).create(ID)
    cli("sync", "lake")
    shutil.rmtree(cli.folder / "lake/b")
    assert "no Delta or Iceberg table at" in cli("sync", "lake", status=1).stderr
    assert OnDisk(cli, "athena", "b").state("stale") and not both(OnDisk, cli, "a").state("stale")


def test_of_two_tables_with_one_name_one_gets_both_engines(cli):
    for path in ("lake/eu/o", "lake/eu_o"):
        on_disk(cli, path).create(ID)
    assert len(cli.report("sync", "lake", status=1)["tables"]) == 1
    assert OnDisk(cli, "athena", "eu_o").state("source") == OnDisk(cli, "spectrum", "eu_o").state("source")


def test_damage_to_our_own_files_is_mended_or_shown(cli):
    log = on_disk(cli).create(ID)
    log.commit(log.without(log.add("f", {"id": [1, 2]}), [0]))
    sync(cli)
    copies(cli)[0].write_bytes(b"PAR1")
    cli.write("t/_lakereflex/sync/unlisted.json", "{")
    assert sync(cli, "--full", "--grace-minutes", "0")["copies_made"] == 1 and ids(cli) == [2]
    cli.write("t/_lakereflex/sync/state.json", "{")
    assert "delete that file" in cli("sync", "t", status=1).stderr and both(OnDisk, cli).state("stale")


def test_a_slip_in_an_omitted_column_publishes_nothing(cli):
    on_disk(cli).create(ID, field("email", "string"))
    for command in ("sync", "cat"):
        assert "`emial`" in cli(command, "t", "--omit-column", "emial", status=2).stderr
    assert "would show" in cli("sync", "t", "--omit-column", "email", "--native", status=2).stderr
    assert not (cli.folder / ".lakereflex").exists()
    sync(cli, "--omit-column", "Email")
    assert both(OnDisk, cli).storage["columns"] == [("id", "bigint")]


def test_partition_keys_and_struct_fields_get_names_that_trino_can_use(cli):
    on_disk(cli).create(field("s", struct_of(field("İl", "long"))), field("Order Date", "date"), keys=["Order Date"])
    sync(cli)
    table = both(OnDisk, cli)
    assert (table.storage["columns"], table.keys) == ([("s", "struct<il:bigint>")], [("order_date", "date")])


def test_cat_refuses_a_time_that_no_calendar_has(cli):
    log = on_disk(cli).create(field("t", "timestamp"))
    log.commit(log.add("f", {"t": pa.array([2**63 - 1], pa.timestamp("us", "UTC"))}))
    assert "`t` has a time" in cli("cat", "t", status=1).stderr
