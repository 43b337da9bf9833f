"""The test tables of duckdb-iceberg and Impala, where a copy lies beside the checkout. Its README has their counts."""

import json
import re
import tarfile

import pyarrow as pa
import pytest
from published import OnDisk, both
from support import ROOT

DATA = ROOT.parent / "shared" / "data" / "iceberg"
README = (DATA / "README.md").read_text() if DATA.exists() else ""
pytestmark = pytest.mark.skipif(not README, reason=f"needs the tables in {DATA}")

LISTED = re.findall(
    r"^\| (`.+?`|the same) \|.*\| `(\S+)` \| (.+?) \| (\d+) \| \S+ \| (\d+) \| [TP, ]+ \|$", README, re.M
)
COUNTED = [(name.strip("`") if "`" in name else "iceberg_v1_repro", *rest) for name, *rest in LISTED]


def unpack(cli, name, current):
    with tarfile.open(fileobj=pa.input_stream(DATA / f"{name}.tar.zst", compression="zstd"), mode="r|") as tar:
        tar.extractall(cli.folder, filter="data")
    (file,) = cli.folder.rglob(f"metadata/{current}{'*' if current.endswith('-') else ''}.metadata.json")
    return file


def rows_of(cli, location):
    return [json.loads(line) for line in cli("cat", location, "--moved").stdout.splitlines()]


@pytest.mark.parametrize(("name", "current", "hint", "files", "rows"), COUNTED, ids=[c[0] + c[1] for c in COUNTED])
def test_a_table_gives_its_files_and_rows(cli, name, current, hint, files, rows):
    file = unpack(cli, name, current)
    location = file.parent.parent
    for command in ("sync", "files", "cat"):
        assert "--moved" in cli(command, file, status=1).stderr
        if hint == "none":
            assert "belongs to a metastore" in cli(command, location, "--moved", status=1).stderr
        if "mixed_file_format" in name:
            assert "is ORC" in cli(command, location, "--moved", status=1).stderr
    assert not (cli.folder / ".lakereflex").exists() and not (location / "_symlink_format_manifest").exists()
    if "mixed_file_format" in name:
        return
    location = file if hint == "none" else location
    listed = cli("files", location, "--moved").stdout.splitlines()
    assert len(listed) == int(files) and all((cli.folder / path).is_file() for path in listed)
    cli("sync", location, "--moved", "--table", "t")
    table = both(OnDisk, cli)
    assert sum(map(len, table.files().values())) == int(files)
    assert len(table.rows()) == len(rows_of(cli, location)) == int(rows)


@pytest.mark.parametrize(
    ("name", "current", "columns", "expected"),
    [
        ("add_columns_with_defaults", "00003-", "col_integer", [[342342], [342342], [453243]]),
        ("iceberg_v1_repro", "00004-", "id", [[2], [3], [4], [6]]),
        ("equality_deletes", "v7", "id", [[4], [5]]),
        ("equality_delete_extra_column", "vfinal", "id", [[1], [3]]),
        ("legacy_bare_deletion_vector", "00002-", "id", [[1], [3]]),
        ("iceberg_v2_partitioned_position_deletes", "v3", "id", [[n] for n in range(2, 21, 2)]),
        (
            "iceberg_v2_positional_not_all_data_files_have_delete_files",
            "v7",
            "i s",
            [[n, text] for n, text in enumerate("abcdXf", 1)],
        ),
        ("iceberg_v2_delete_both_eq_and_pos", "v4", "i s", [[2, "str2_updated"], [3, "str3"]]),
        (
            "iceberg_v2_equality_delete_schema_evolution",
            "v6",
            "i str j",
            [[1, "str1", None], [5, "str5", None], [44, "str4", 4444]],
        ),
        ("iceberg_v3_deletion_vectors", "v3", "i", [[1], [3], [5]]),
        ("name_mapping", "v7", "b", [[None]] * 10_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_gives_its_values(cli, name, current, columns, expected):
    file = unpack(cli, name, current)
    cli("sync", file, "--moved", "--table", "t")
    for rows in (rows_of(cli, file), both(OnDisk, cli).rows()):
        assert sorted([row.get(column) for column in columns.split()] for row in rows) == expected


def test_columns_that_files_lack_come_from_their_partitions(cli):
    root = unpack(cli, "hive_partitioned_table", "v4").parent.parent
    assert "`event_type` is not a partition key" in cli("sync", root, "--moved", "--table", "t").stderr
    table = both(OnDisk, cli)
    assert table.keys == [("event_date", "date")]
    assert all(row["event_date"] and row["event_type"] for row in table.rows() + rows_of(cli, root))


def test_names_that_differ_in_case_keep_their_own_values(cli):
    file = unpack(cli, "case_sensitive_names", "00001-")
    cli("sync", file, "--moved", "--table", "t")
    found = [(row["user_id"], row["user_id_2"]) for row in both(OnDisk, cli).rows()]
    assert found == [(row["user_id"], row["uSeR_Id"]) for row in rows_of(cli, file)]


def test_every_table_is_tried():
    assert len(COUNTED) == 21 and {name for name, *_ in COUNTED} == {file.name[:-8] for file in DATA.glob("*.zst")}
