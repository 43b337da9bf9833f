"""Nothing leads a write outside its table, and no table has us read outside what the config allows."""

import json
import shutil
import urllib.parse

import pytest
from delta_log import field, on_disk, remove
from iceberg_writers import ByHand
from support import add, configure, lines

OUTSIDE = "outside the locations that the config allows"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def link_out(cli, name):
    """Moves a file or folder to `elsewhere`, or makes a folder there, and leaves a link in its place."""
    path, target = cli.folder / name, cli.folder / "elsewhere" / "moved"
    target.parent.mkdir(exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target) if path.exists() else target.mkdir()
    path.symlink_to(target)


def test_dots_in_keys_captures_values_and_names_stay_text(cli):
    values = ["..", "../../x", "%2E%2E%2F", "/x", "..\\x"]
    for value in values:
        folder = urllib.parse.quote(value, safe="").replace(".", "%2E")
        cli.write(f"raw/{folder}/d={folder}/{folder}", lines([{"k": value, value: [{"n": 1}]}]))
    target = "location = 'a/b/lake/{type}/'\ntable = '../{type}'\nrelationalize = true"
    keys = """partition_by = ["k", "{d}", "up=../{type}"]"""
    cli.write("lakereflex.toml", f"[[convert]]\nsource = 'raw/{{type}}/'\n[[convert.target]]\n{target}\n{keys}")
    before = set(contents(cli.folder))
    assert cli.report("run", "--database", "../../d")["records"] == len(values)
    made = [str(path.relative_to(cli.folder)) for path in set(contents(cli.folder)) - before if path.is_file()]
    assert all(path.startswith(("a/b/lake/", ".lakereflex/catalog/")) for path in made), made
    data = [path.split("/")[3:] for path in made if path.endswith(".parquet")]
    assert len(data) == 2 * len(values) and {len(parts) for parts in data} == {5}


@pytest.mark.parametrize(
    ("form", "folder"),
    [("parquet", "k=2"), ("parquet", "_lakereflex"), ("delta", "k=1"), ("delta", "_lakereflex/receipts")],
)
def test_a_link_in_a_table_is_not_written_through(cli, form, folder):
    configure(cli, target=f"partition_by = ['k']\nformat = '{form}'")
    add(cli, "a", {"k": 1, "n": 1})
    link_out(cli, f"t/{folder}")
    before = contents(cli.folder / "elsewhere")
    cli.write("raw/a", lines([{"k": 1, "n": 2}, {"k": 2, "n": 3}]))
    assert f"t/{folder} leads to another folder" in cli("run", status=1).stderr
    assert contents(cli.folder / "elsewhere") == before


def test_a_link_in_a_table_is_not_deleted_through(cli):
    configure(cli, target="partition_by = ['k']")
    add(cli, "a", {"k": 1, "n": 1})
    link_out(cli, "t/k=1")
    before = contents(cli.folder / "elsewhere")
    cli.write("raw/a", lines([{"k": 2, "n": 2}]))
    assert "leads to another folder" in cli("run", status=1).stderr
    assert contents(cli.folder / "elsewhere") == before


def test_a_link_is_followed_where_the_config_names_it_and_not_where_a_capture_does(cli):
    link_out(cli, "lake")
    (cli.folder / "lake/b").symlink_to(cli.write("other/f", "").parent)
    (cli.folder / "other/f").unlink()
    cli.write("lakereflex.toml", "[[convert]]\nsource = 'raw/{type}/'\ntarget = [{ location = 'lake/{type}/' }]")
    add(cli, "a/f", {"n": 1})
    cli.write("raw/b/f", '{"n":2}')
    assert "leads to another folder" in cli("run", status=1).stderr
    assert cli.cat("lake/a") == [{"n": 1}] and not contents(cli.folder / "other")


def test_a_receipt_cannot_have_a_file_far_away_deleted(cli):
    configure(cli)
    add(cli, "a", {"n": 1})
    (path,) = cli.folder.glob("t/_lakereflex/receipts/*")
    receipt, other = json.loads(path.read_text()), cli.write("other/f", "kept")
    receipt["output"]["files"].append("_lakereflex/../../other/f")
    path.write_text(json.dumps(receipt))
    add(cli, "a", {"n": 2}, status=1)
    assert other.exists()


def allow(cli, *folders):
    cli.write("lakereflex.toml", f"[[sync]]\nlocation = 't'\nread_from = {json.dumps(folders)}")


def check_needs_allowing(cli):
    allow(cli)
    assert OUTSIDE in cli("sync", "t", status=1).stderr
    assert not list(cli.folder.glob("t/_lakereflex/sync/copies/*/*"))
    allow(cli, "elsewhere")
    assert cli.report("sync", "t")["tables"][0]["copies_made"] == 1


@pytest.fixture(params=["first run", "later run"])
def log(cli, request):
    log = on_disk(cli).create(field("id", "long"))
    if request.param == "later run":
        allow(cli)
        cli("sync", "t")
    return log


@pytest.mark.parametrize(
    "spelling",
    ["../elsewhere/f", "x/../../elsewhere/f", "%2E%2E%2Felsewhere/f", "@/elsewhere/f", "file://@/t/../elsewhere/f"],
)
def test_a_delta_file_elsewhere(cli, log, spelling):
    log.commit(log.add("../elsewhere/f", {"id": [1]}, logged=spelling.replace("@", str(cli.folder))))
    check_needs_allowing(cli)


@pytest.mark.parametrize("way", ["absolute", "prefix", "link"])
def test_a_deletion_vector_elsewhere(cli, log, way):
    action = log.without(log.add("f", {"id": [1, 2]}), [0])
    (path,) = cli.folder.glob("t/*.bin")
    vector, moved = action["add"]["deletionVector"], cli.write(f"elsewhere/{path.name}", path.read_bytes())
    path.unlink()
    if way == "absolute":
        vector |= {"storageType": "p", "pathOrInlineDv": moved.as_uri()}
    elif way == "prefix":
        vector["pathOrInlineDv"] = "..%2Felsewhere" + vector["pathOrInlineDv"]
    else:
        path.symlink_to(moved)
    log.commit(action)
    check_needs_allowing(cli)


@pytest.mark.parametrize("name", ["d", "d/_f", "_delta_log/00000000000000000001.json"])
def test_a_link_out_of_a_delta_table(cli, log, name):
    log.commit(log.add("d/_f", {"id": [1]}))
    link_out(cli, f"t/{name}")
    check_needs_allowing(cli)


@pytest.mark.parametrize("name", ["data/0.*", "data/1.*", "metadata/*-m0.avro", "metadata/snap-*", "metadata/v2.*"])
def test_a_link_out_of_an_iceberg_table(cli, name):
    table = ByHand(cli.folder / "t").create()
    data = table.data([{"id": 1}, {"id": 2}])
    table.commit(data, table.positions((data, [0])))
    link_out(cli, next(cli.folder.glob(f"t/{name}")))
    check_needs_allowing(cli)


@pytest.mark.parametrize("kind", ["data", "positions", "equal", "vector"])
@pytest.mark.parametrize("spelling", ["@/t/../elsewhere/f", "file:@/elsewhere/f"])
def test_an_iceberg_file_elsewhere(cli, kind, spelling):
    table = ByHand(cli.folder / "t").create(format_version=3)
    entries = {"data": (data := table.data([{"id": 1}, {"id": 2}])), "positions": table.positions((data, [0]))}
    entries |= {"equal": table.equal([{"id": 1}], {}), "vector": table.vector(data, [0])}
    file = entries[kind]["data_file"]
    cli.write("elsewhere/f", (cli.folder / file["file_path"]).read_bytes())
    file["file_path"] = spelling.replace("@", str(cli.folder))
    table.commit(data)
    if kind != "data":
        table.commit(entries[kind])
    check_needs_allowing(cli)


def test_a_dimension_reads_only_its_own_folder(cli):
    log = on_disk(cli, "dimension").create(field("id", "long"))
    log.commit(log.add("../elsewhere/f", {"id": [1]}))
    configure(cli, "lookup = [{ location = 'dimension', on = 'id' }]")
    cli.write("raw/a", '{"id":1}')
    assert OUTSIDE in cli("run", status=2).stderr and not cli.files()


def test_compaction_copies_no_rows_from_elsewhere(cli):
    log = on_disk(cli).create(field("id", "long"))
    log.commit(*(adds := [log.add(path, {"id": [1]}) for path in ("../elsewhere/f", "a", "b", "linked")]))
    link_out(cli, "t/linked")
    assert OUTSIDE in cli("compact", "t", "--writers-commit-conditionally", status=1).stderr
    log.commit(remove(adds[-1]))
    cli("compact", "t", "--writers-commit-conditionally")
    files = cli("files", "t").stdout.splitlines()
    assert len(files) == 2 and f"{cli.folder}/elsewhere/f" in files
