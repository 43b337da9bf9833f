"""delta-kernel-rs's test tables, where a copy lies beside the checkout. Its README says what each must give."""

import re
import tarfile

import pyarrow as pa
import pytest
from published import OnDisk, both, comparable, parquet, read_by_deltalake
from support import ROOT

DATA = ROOT.parent / "shared" / "data" / "delta"
README = (DATA / "README.md").read_text() if DATA.exists() else ""
pytestmark = pytest.mark.skipif(not README, reason=f"needs the tables in {DATA}")

COUNTED = re.findall(r"^\| `(.+?)` \|.*\| (\d+) \| (\d+) \| (\d+|-) \| (\d+) \| (.+) \|$", README, re.M)
REFUSED = re.findall(r"^\| `(.+?)` \|", README.partition("## 4.")[2].partition("## 5.")[0], re.M)


def unpack(cli, name):
    archive = "hive" if name.startswith("deltatbl-") else name
    with tarfile.open(fileobj=pa.input_stream(DATA / f"{archive}.tar.zst", compression="zstd"), mode="r|") as tar:
        tar.extractall(cli.folder, filter="data")
    return cli.folder / archive / "delta" / (name if archive == "hive" else "")


@pytest.mark.parametrize(
    ("name", "version", "files", "partitions", "rows", "truth"), COUNTED, ids=[c[0] for c in COUNTED]
)
def test_a_table_gives_its_files_partitions_and_rows(cli, name, version, files, partitions, rows, truth):
    root, omit = unpack(cli, name), []
    if name == "unshredded-variant":
        assert "variant" in cli("sync", root, status=1).stderr
        columns = ["v", "array_of_variants", "struct_of_variants", "map_of_variants", "array_of_struct_of_variants"]
        omit = [f"--omit-column={column}" for column in [*columns, "struct_of_array_of_variants"]]
    cli("sync", root, "--table", "t", *omit)
    table = both(OnDisk, cli)
    assert (table.state("version"), str(len(table.partitions)) if table.keys else "-") == (version, partitions)
    assert sum(map(len, table.files().values())) == len(cli("files", root).stdout.splitlines()) == int(files)
    found = table.rows()
    assert len(found) == cli("cat", root, *omit).stdout.count("\n") == int(rows)
    if "E" in truth:
        expected = [row for file in root.glob("../expected/[!.]*.parquet") for row in parquet(file).read().to_pylist()]
        # Its writer's zone is not in the log.
        for row in found + expected if name == "data-reader-partition-values" else ():
            row.pop("as_timestamp")
        assert comparable(found) == comparable(expected)
    elif "D" in truth and not omit:
        assert comparable(found) == comparable(read_by_deltalake(root))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("canonicalized-paths-normal-a", []),
        ("canonicalized-paths-special-a", []),
        ("checkpoint", ["15"]),
        ("delete-re-add-same-file-different-transactions", ["bar", "foo"]),
        ("log-replay-special-characters-b", ["special p@#h"]),
    ],
)
def test_a_log_without_data_gives_its_files(cli, name, expected):
    root = unpack(cli, name)
    cli("sync", root, "--table", "t")
    listed = [url for urls in both(OnDisk, cli).files().values() for url in urls]
    assert listed == cli("files", root).stdout.splitlines() == [f"{root}/{file}" for file in expected]


@pytest.mark.parametrize("name", REFUSED)
def test_a_broken_table_is_refused_with_nothing_written(cli, name):
    root = unpack(cli, name)
    before = sorted(cli.folder.rglob("*"))
    for command in ("sync", "files", "cat"):
        done = cli(command, root, status=1)
        assert str(root) in done.stderr and not done.stdout
        assert re.search(r"at version \d|no (converted, )?Delta or Iceberg table", done.stderr)
    assert sorted(cli.folder.rglob("*")) == before


def test_every_table_is_tried():
    assert (len(COUNTED), len(REFUSED)) == (67, 8)
