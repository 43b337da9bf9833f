"""`sync`, `files` and `cat` on Iceberg tables on local disk."""

import datetime
import gzip
import json
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_log import field, on_disk
from iceberg_writers import ByHand, ByPyIceberg, parquet
from published import OnDisk, both, comparable
from pyiceberg import types
from pyiceberg.schema import Schema
from support import cat, ids

ID_AND_P = pa.schema({"id": pa.int64(), "p": pa.string()})


def rows(*ids, p="a", v="x"):
    return [{"id": n, "p": p, "v": v} for n in ids]


def sync(cli, *options):
    return cli.report("sync", "t", *options)["tables"][0]


def shown(cli):
    """The published rows' ids, once `cat` is seen to agree."""
    assert ids(cat(cli, "t")) == (published := ids(both(OnDisk, cli).rows()))
    return published


def refusal(cli, location="t", *options):
    """The message that all three commands give, with nothing published."""
    done = [cli(command, location, *options, status=1) for command in ("sync", "files", "cat")]
    assert not any(each.stdout for each in done) and not list(cli.folder.glob(".lakereflex/**/table.json"))
    assert not list(cli.folder.rglob("_symlink_format_manifest"))
    assert done[0].stderr == done[1].stderr == done[2].stderr
    return done[0].stderr


@pytest.fixture
def table(cli):
    return ByHand(cli.folder / "t").create(["p"])


@pytest.fixture
def written(cli):
    folder = ByPyIceberg(cli.folder / "t").create(ID_AND_P)
    folder.table.update_spec().add_identity("p").commit()
    return folder


def test_an_empty_table_is_published_and_then_follows(cli, written):
    written.save()
    report = sync(cli)
    assert (report["format"], report["version"], report["files"], cli("files", "t").stdout) == ("iceberg", 0, 0, "")
    assert both(OnDisk, cli).keys == [("p", "string")] and shown(cli) == []
    written.append(id=[1], p=["a"])
    assert sync(cli)["mode"] == "incremental" and shown(cli) == [1]
    written.table.delete()
    written.save()
    assert sync(cli)["mode"] == "incremental" and shown(cli) == [] and not both(OnDisk, cli).partitions


def test_many_files_are_listed_as_they_are(cli, written):
    for start in (0, 300):
        written.append(id=list(range(start, start + 300)), p=[str(n) for n in range(300)])
    report = sync(cli)
    assert (report["files"], report["partitions"], report["copies_made"]) == (600, 300, 0)
    planned = sorted(task.file.file_path for task in written.table.scan().plan_files())
    assert sorted(cli("files", "t").stdout.splitlines()) == planned and shown(cli) == list(range(600))


def test_the_current_snapshot_is_read_unless_an_older_one_is_asked_for(cli, written):
    written.append(id=[1], p=["a"]).table.update_schema().rename_column("p", "q").commit()
    for n in (2, 3):
        written.append(id=[n], q=["a"])
    first, second, third = written.table.snapshots()
    assert ids(cat(cli, "t")) == [1, 2, 3] and sync(cli)["version"] == third.snapshot_id
    assert cat(cli, "t", "--snapshot", str(first.snapshot_id)) == [{"id": 1, "p": "a"}]
    time = datetime.datetime.fromtimestamp((third.timestamp_ms - 1) / 1000, datetime.UTC).isoformat()
    assert cli.report("files", "t", "--as-of", time)["version"] == second.snapshot_id
    assert ids(cat(cli, "t/metadata/v2.metadata.json")) == [1, 2]
    assert f"current one is {third.snapshot_id}" in cli("files", "t", "--version", "1", status=2).stderr
    assert "as of 2020" in cli("cat", "t", "--as-of", "2020-01-01", status=2).stderr


def test_a_rollback_and_an_expiry_lead_to_a_full_run(cli, written):
    for n in (1, 2):
        written.append(id=[n], p=[str(n)])
    sync(cli)
    written.table.manage_snapshots().rollback_to_snapshot(written.table.snapshots()[0].snapshot_id).commit()
    written.save()
    assert sync(cli)["mode"] == "full" and shown(cli) == [1]
    written.append(id=[3], p=["3"]).table.maintenance.expire_snapshots().older_than(datetime.datetime.max).commit()
    written.save()
    assert sync(cli)["mode"] == "full" and shown(cli) == [1, 3]


def test_only_changed_manifests_are_read_and_changed_partitions_written(cli, table):
    first = table.data(rows(1, 2))
    table.commit(first, table.data(rows(3, p="b"))).commit(table.positions((first, [0])))
    sync(cli)
    for listed, _ in table.manifests:
        Path(listed["manifest_path"]).unlink()
    for entry, expected in ((table.data(rows(4)), [2, 3, 4]), (table.equal([{"id": 2}], {"p": "a"}), [3, 4])):
        table.commit(entry)
        report = sync(cli)
        assert (report["mode"], report["partitions_checked"], report["manifests_written"]) == ("incremental", 1, 2)
        assert ids(both(OnDisk, cli).rows()) == expected
    table.metadata["properties"]["owner"] = "finance"
    table.save()
    assert sync(cli)["mode"] == "unchanged"


def test_a_compaction_that_raced_an_equality_delete_does_not_bring_its_rows_back(cli, table):
    old = [table.data(rows(1)), table.data(rows(2))]
    table.commit(*old).commit(table.equal([{"id": 2}], {"p": "a"}))
    sync(cli)
    table.commit(removed=old)
    sync(cli)
    table.commit(table.data(rows(1, 2)) | {"sequence_number": 1})
    assert sync(cli)["mode"] == "incremental" and shown(cli) == [1]


def test_only_files_that_lose_a_row_are_copied_and_each_once(cli, table):
    table.commit(table.data(rows(*range(10_000))), table.data(rows(-1)))
    table.commit(table.equal([{"id": 5}, {"id": 9_999}], {"p": "a"}))
    assert sync(cli)["copies_made"] == 1
    table.commit(table.equal([{"id": 5}, {"id": -7}], {"p": "a"}))
    assert sync(cli)["copies_made"] == 0 and shown(cli) == [n for n in range(-1, 9_999) if n != 5]
    assert [file["deleted_rows"] for file in cli.report("files", "t")["files"]] == [2, 0]


def test_an_equality_delete_holds_after_its_column_is_promoted_or_dropped(cli, table):
    table.commit(table.data(rows(1, 2)), table.data(rows(3, v="y")))
    table.commit(table.equal([{"v": "y"}], {"p": "a"}))
    table.columns = {"id": (1, "long"), "p": table.columns["p"]}
    table.evolve().commit(table.equal([{"id": 1}], {"p": "a"}))
    sync(cli)
    assert shown(cli) == [2]


def test_defaults_fill_what_older_files_lack(cli, table):
    table.commit(table.data(rows(1)))
    sync(cli)
    point = {"type": "struct", "fields": [{"id": 9, "name": "x", "type": "int", "initial-default": 7}]}
    lists = {"type": "map", "key": "string", "value": {"type": "list", "element": "date"}}
    table.columns |= {"n": (4, "long"), "at": (5, point), "days": (6, lists)}
    defaults = {"n": 42, "at": {}, "days": {"keys": ["a", "b"], "values": [["2027-01-04"], []]}}
    table.evolve(**{name: {"initial-default": value} for name, value in defaults.items()})
    table.commit(table.data([rows(2)[0] | {"n": None}]))
    filled = {"at": {"x": 7}, "days": {"a": ["2027-01-04"], "b": []}}
    assert cat(cli, "t") == [rows(1)[0] | {"n": 42} | filled, rows(2)[0] | {"n": None} | filled]
    sync(cli)
    assert [(row["n"], row["at"]) for row in both(OnDisk, cli).rows()] == [(42, {"x": 7}), (None, {"x": 7})]


@pytest.mark.parametrize("key", ["t", "f", "größe", None])
def test_types_that_hive_lacks_show_as_text(cli, key):
    kinds = {"u": types.UUIDType(), "t": types.TimeType(), "f": types.FixedType(2), "größe": types.StringType()}
    schema = Schema(*(types.NestedField(n, *pair) for n, pair in enumerate(kinds.items(), 1)))
    folder, unique = ByPyIceberg(cli.folder / "t").create(schema), uuid.UUID(int=2**127 + 5)
    folder.append(u=[unique.bytes], t=[datetime.time(9, 30)], f=[b"\0\xff"], größe=["M"])
    if key:
        folder.table.update_spec().add_identity(key).commit()
        rewritten = folder.table.scan().to_arrow()
        folder.table.delete()
        folder.table.append(rewritten)
    folder.save()
    expected = {"u": str(unique), "t": "09:30:00.000000", "größe": "M"}
    assert cat(cli, "t") == [expected | {"f": "AP8="}]
    sync(cli)
    (row,) = both(OnDisk, cli).rows()
    assert {"größe" if name == "grosse" else name: value for name, value in row.items()} == expected | {"f": b"\0\xff"}


def test_a_partition_that_no_key_could_serve_stays_a_column(cli, written):
    written.append(id=[1, 2], p=["a", None])
    sync(cli)
    written.append(id=[3], p=[""])
    assert "has an empty value" in sync(cli)["warnings"][0] and both(OnDisk, cli).keys == []
    assert comparable(both(OnDisk, cli).rows()) == comparable([{"id": 1, "p": "a"}, {"id": 2}, {"id": 3, "p": ""}])


def test_imported_files_are_read_by_the_name_mapping(cli, written):
    pq.write_table(pa.table({"id": [1], "p": ["a"]}), cli.folder / "imported.parquet")
    written.table.add_files([str(cli.folder / "imported.parquet")])
    written.table.update_schema().rename_column("id", "key").commit()
    written.save()
    sync(cli)
    assert cat(cli, "t") == both(OnDisk, cli).rows() == [{"key": 1, "p": "a"}]
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 't'\nmanifests = 'other'")
    assert "outside the locations" in cli("run", status=1).stderr


@pytest.mark.parametrize("error", [-9, 1, 10**6])
def test_a_wrong_size_is_not_passed_on(cli, table, error):
    entry = table.data(rows(1))
    entry["data_file"]["file_size_in_bytes"] += error
    table.commit(entry)
    assert sync(cli)["copies_made"] == 0 and shown(cli) == [1]


@pytest.mark.parametrize("hint", [None, b"", b"1", b"2", b"99", b"3\r\n", b"\xef\xbb\xbf3", b"v2", b"../x", b"\xff"])
@pytest.mark.parametrize("ending", [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"])
def test_the_newest_version_is_found_whatever_the_hint(cli, table, hint, ending):
    table.commit(table.data(rows(1))).commit(table.data(rows(2)))
    folder = cli.folder / "t/metadata"
    body = (folder / "v3.metadata.json").read_bytes()
    for name in ("v1.metadata.json", "v3.metadata.json", "version-hint.text"):
        (folder / name).unlink()
    (folder / f"v3{ending}").write_bytes(gzip.compress(body) if "gz" in ending else body)
    if hint is not None:
        (folder / "version-hint.text").write_bytes(hint)
    assert ids(cat(cli, "t")) == [1, 2]


def test_versions_are_ordered_by_number(cli, table):
    for n in range(10):
        table.commit(table.data(rows(n)))
    (cli.folder / "t/metadata/version-hint.text").unlink()
    assert ids(cat(cli, "t")) == list(range(10))


def test_a_copied_table_is_read_only_as_moved(cli):
    old = ByHand(cli.folder / "old").create(["p"])
    first = old.data(rows(1, 2))
    old.commit(first).commit(old.positions((first, [0])))
    shutil.copytree(cli.folder / "old", cli.folder / "t")
    assert f"is at {old.location}" in (message := refusal(cli)) and "--moved" in message
    shutil.rmtree(cli.folder / "old")
    assert cli("files", "t", "--moved").stdout == f"{cli.folder}/t/data/0.parquet\n"
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 't'\nmoved = true")
    cli("run")
    assert ids(both(OnDisk, cli).rows()) == ids(cat(cli, "t", "--moved")) == [2]
    assert "the original's files" in cli("sync", "t", "--native", status=2).stderr


def test_a_table_that_was_written_through_a_link_has_not_moved(cli):
    (cli.folder / "t").mkdir()
    (cli.folder / "link").symlink_to("t")
    ByPyIceberg(f"file://{cli.folder}/link").create(ID_AND_P).append(id=[1], p=["a"])
    assert sync(cli)["copies_made"] == 0 and shown(cli) == [1]


def test_a_path_with_no_metadata_is_refused(cli):
    cli.write("t/data/f.parquet", parquet([("id", 1, "int", [1])]))
    cli.write("t/metadata/report.pdf.metadata.json", "{}")
    for command in ("sync", "files", "cat"):
        assert "Delta or Iceberg table at" in cli(command, "t", status=1).stderr
        assert "v1.metadata.json is missing" in cli(command, "t/metadata/v1.metadata.json", status=1).stderr
    assert not (cli.folder / ".lakereflex").exists()


def test_a_metastores_table_needs_its_metadata_file(cli, written):
    written.table.append(pa.table({"id": [1], "p": ["a"]}))
    message, file = refusal(cli), written.table.metadata_location
    assert "belongs to a metastore" in message and "--glue-table" in message and file in message
    cli("sync", file)
    assert ids(both(OnDisk, cli).rows()) == ids(cat(cli, file)) == [1]
    cli.write("t/metadata/version-hint.text", Path(file).name.removesuffix(".metadata.json"))
    assert sync(cli)["mode"] == "unchanged"
    written.table.append(pa.table({"id": [2], "p": ["a"]}))
    assert "through a metastore" in cli("sync", "t", status=1).stderr and both(OnDisk, cli).state("stale")


def test_a_metadata_file_in_a_folder_of_its_own_leads_to_its_table(cli):
    properties = {"write.metadata.path": str(cli.folder / "elsewhere")}
    table = ByPyIceberg(cli.folder / "t").create(ID_AND_P, properties=properties).table
    table.append(pa.table({"id": [1], "p": ["a"]}))
    assert ids(cat(cli, table.metadata_location)) == [1]
    cli("sync", f"file://{table.metadata_location}", "--table", "t")
    assert ids(both(OnDisk, cli).rows()) == [1]


def test_two_tables_in_one_folder_do_not_share_manifests(cli):
    old, new = (ByPyIceberg(cli.folder / "t").create(ID_AND_P).table for _ in range(2))
    for n, table in enumerate((old, new)):
        table.append(pa.table({"id": [n], "p": ["a"]}))
    cli("sync", old.metadata_location, "--table", "old")
    assert "another table" in cli("sync", new.metadata_location, status=2).stderr
    cli("sync", new.metadata_location, "--manifests", "new")
    assert (ids(both(OnDisk, cli, "old").rows()), ids(both(OnDisk, cli).rows())) == ([0], [1])


def test_of_two_names_that_differ_in_case_the_older_keeps_its_own(cli, table):
    table.columns = {"ID": (4, "int")} | table.columns
    table.evolve().commit(table.data([rows(1)[0] | {"ID": 2}]))
    assert "only in case" in sync(cli)["warnings"][0]
    assert [(row["id"], row["id_2"]) for row in both(OnDisk, cli).rows()] == [(1, 2)]


def test_a_manifest_outside_the_allowed_folders_is_not_read(cli, table):
    table.commit(table.data(rows(1), key_metadata=b""))
    snapshot = table.metadata["snapshots"][0]
    snapshot["manifest-list"] = str(shutil.move(snapshot["manifest-list"], cli.folder))
    table.save()
    cli.write("lakereflex.toml", "[[sync]]\nlocation = 't'")
    assert "outside the locations" in cli("run", status=1).stderr and ids(cat(cli, "t")) == [1]


class Native:
    """The native entry of the embedded catalog, and commits through it."""

    def __init__(self, cli, table):
        self.file, self.table, self.count = cli.folder / ".lakereflex/catalog/lake/t/table.json", table, 0
        sync(cli, "--native")

    def pointer(self):
        return json.loads(self.file.read_text())["parameters"]["metadata_location"]

    def point_at(self, file):
        entry = json.loads(self.file.read_text())
        entry["parameters"]["metadata_location"] = file
        self.file.write_text(json.dumps(entry))

    def write_on(self, parent):
        """Its log names only its parent."""
        metadata, self.count = json.loads(Path(parent).read_text()), self.count + 1
        metadata["metadata-log"] = [{"timestamp-ms": metadata["last-updated-ms"], "metadata-file": parent}]
        metadata["last-updated-ms"] += 1000
        return self.table.put(f"metadata/{self.count:05}-{uuid.uuid4()}.metadata.json", json.dumps(metadata).encode())


def test_a_pointer_that_someone_set_back_or_elsewhere_stays(cli, table):
    earlier = table.commit(table.data(rows(1))).file
    native, other = Native(cli, table.commit(table.data(rows(2)))), ByHand(cli.folder / "other").create().save()
    native.point_at(earlier)
    sync(cli, "--native")
    assert native.pointer() == earlier and ids(both(OnDisk, cli).rows()) == [1]
    native.point_at(other.file)
    table.commit(table.data(rows(3)))
    assert "forked" in cli("sync", "t", "--native", status=1).stderr and native.pointer() == other.file


def test_a_fork_lasts_until_it_is_ended_however_short_the_log(cli, table):
    native, parent = Native(cli, table), table.file
    for _ in range(2):
        native.point_at(native.write_on(native.pointer()))
    sync(cli, "--native")
    table.commit(table.data(rows(1)))
    assert "forked" in cli("sync", "t", "--native", status=1).stderr
    native.point_at(native.write_on(parent))
    shutil.rmtree(native.file.parent)
    sync(cli, "--native")
    assert native.pointer() == table.file and shown(cli) == [1]


def test_a_native_table_does_not_hide_commits_through_another_metastore(cli, table):
    native = Native(cli, table)
    under_way = native.write_on(table.file)
    sync(cli, "--native")
    native.write_on(under_way)
    assert "through a metastore" in cli("sync", "t", "--native", status=1).stderr


def test_a_native_table_with_commits_of_its_own_does_not_become_delta(cli, table):
    native = Native(cli, table)
    native.point_at(theirs := native.write_on(table.file))
    on_disk(cli).create(field("id", "long"))
    assert "one of Iceberg" in cli("sync", "t", "--native", status=1).stderr and native.pointer() == theirs


def test_a_folder_of_tables_has_both_formats_and_passes_over_a_metastores(cli):
    ByPyIceberg(cli.folder / "lake/ice").create(ID_AND_P).append(id=[1], p=["a"])
    ByPyIceberg(cli.folder / "lake/theirs").create(ID_AND_P)
    on_disk(cli, "lake/delta").create(field("id", "long"))
    assert "belongs to a metastore" in cli("sync", "lake/theirs", status=1).stderr
    report = cli.report("sync", "lake")
    assert [table["format"] for table in report["tables"]] == ["delta", "iceberg"]
    assert report["passed_over"] == [f"{cli.folder}/lake/theirs/"] and ids(both(OnDisk, cli, "ice").rows()) == [1]


def damage(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


def without_last_block(body):
    return body[: body.rindex(body[-16:], 0, -16) + 16]


FAULTS = {
    "is ORC": lambda t: t.commit(t.data(rows(9), file_format="ORC")),
    "is AVRO": lambda t: t.commit(t.entry(b"", {"p": "a"}, None, 1, file_format="avro")),
    "encrypted": lambda t: t.commit(t.data(rows(9), key_metadata=b"key")),
    "format version 4": lambda t: t.next_version(b'{"format-version": 4}'),
    "not Iceberg's table metadata": lambda t: t.next_version(b'{"format-version": 2, "loc'),
    "lacks the snapshot 7": lambda t: (t.metadata.update({"current-snapshot-id": 7}), t.save()),
    "twice": lambda t: t.commit(*[t.data(rows(9))] * 2),
    "-m0.avro is missing": lambda t: Path(t.manifests[0][0]["manifest_path"]).unlink(),
    "1 of its 2 live entries": lambda t: damage(t.manifests[0][0]["manifest_path"], without_last_block),
    ".avro: ": lambda t: damage(t.metadata["snapshots"][-1]["manifest-list"], lambda body: body[:-20]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_what_cannot_be_read_exactly_is_refused(cli, table, cause):
    table.commit(table.data(rows(1)), table.data(rows(2)))
    FAULTS[cause](table)
    assert cause in (message := refusal(cli)) and table.location in message


def test_files_that_cannot_be_read_exactly_leave_what_was_published(cli, table):
    first = table.data(rows(1, 2))
    table.metadata["properties"]["schema.name-mapping.default"] = '[{"field-id": 1, "names": ["id"]}]'
    table.commit(first)
    sync(cli)
    vector, without_ids = table.vector(first, [0]), parquet([("ID", None, "int", [3])])
    damage(vector["data_file"]["file_path"], lambda body: body[:-9] + b"\1" + body[-8:])
    for entry, cause in (
        (vector, "deletion vector in it is damaged"),
        (table.entry(without_ids, {"p": "a"}, None), "`ID` in another case"),
        (table.entry(table.held([{"v": "x"}]), {"p": "a"}, None, 2, equality_ids=[1]), "lacks the column `id`"),
        (table.data(rows(3), file_path="s3://bucket/f"), "not on local disk"),
    ):
        table.commit(entry)
        assert cause in cli("cat", "t", status=1).stderr and cause in cli("sync", "t", status=1).stderr
        assert cause in both(OnDisk, cli).state("stale") and ids(both(OnDisk, cli).rows()) == [1, 2]
        table.commit(removed=[entry])
    sync(cli)
    assert not both(OnDisk, cli).state("stale")
    table.metadata["properties"].clear()
    table.commit(table.entry(without_ids, {"p": "a"}, None))
    assert "no field ids" in cli("sync", "t", status=1).stderr


@pytest.mark.parametrize("kind", ["variant", "geometry(OGC:CRS84)"])
def test_a_column_that_glue_has_no_type_for_must_be_omitted(cli, table, kind):
    table.commit(table.data(rows(1)))
    table.columns["odd"] = (4, kind)
    table.evolve().save()
    assert kind in cli("sync", "t", status=1).stderr
    sync(cli, "--omit-column", "odd")
    assert both(OnDisk, cli).rows() == cat(cli, "t", "--omit-column", "odd") == rows(1)


def test_cat_prints_parquet_files(cli, table):
    table.commit(table.data(rows(*range(5_000))), table.data(rows(-1, p="b")))
    assert cat(cli, *cli("files", "t").stdout.splitlines()) == cat(cli, "t")
    assert "is not a Parquet file" in cli("cat", "t/data/0.parquet", "t", status=2).stderr
