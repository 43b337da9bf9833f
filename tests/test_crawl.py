"""Which tables a crawl finds, and what it reports."""

import gzip
import shlex

import pytest
from crawled import avro, causes, columns, crawl, jsonl, parquet

A, B = jsonl({"a": 1, "b": 2, "c": 3, "d": 4}), jsonl({"x": 1, "y": 2})
NEAR_A = jsonl({"a": 1, "b": 2, "c": 3, "e": 5})


def found(cli, files, *options, status=0):
    """Each table's name, folder, keys and partition count."""
    for name, body in files.items():
        cli.write(f"d/{name}", body)
    report = cli.report("crawl", "d", *options, status=status)
    folder = str(cli.folder / "d")
    return {
        table["table"].removeprefix("lake."): (
            table["location"].removeprefix(folder).strip("/"),
            table["partition_keys"],
            table["partitions"],
        )
        for table in report["tables"]
    }


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({"a.json": A}, [], {"d": ("", [], 0)}),
        ({"t/y=1/m=1/f": A, "t/y=1/m=2/f": B, "t/y=2/m=1/f": A}, [], {"t": ("t", ["y", "m"], 3)}),
        (
            {"t/2027/01/04/f": A, "t/2027/01/05/f": A},
            [],
            {"t": ("t", ["partition_0", "partition_1", "partition_2"], 2)},
        ),
        ({"one/f": A, "two/f": B}, [], {"one": ("one", [], 0), "two": ("two", [], 0)}),
        ({"t/eu/f": A, "t/us/f": NEAR_A, "u/f": B}, [], {"t": ("t", ["partition_0"], 2), "u": ("u", [], 0)}),
        ({"eu/f": A, "us/f": NEAR_A}, ["--similarity", "0.8"], {"eu": ("eu", [], 0), "us": ("us", [], 0)}),
        ({"eu/f": A, "us/f": A}, ["--table-depth", "1"], {"eu": ("eu", [], 0), "us": ("us", [], 0)}),
        ({"eu/f": A, "us/f": B}, ["--table-depth", "0"], {"d": ("", ["partition_0"], 2)}),
        ({"j/f": A, "c/f": "a,b,c,d\n1,2,3,4\n"}, ["--prefix", "x_"], {"x_c": ("c", [], 0), "x_j": ("j", [], 0)}),
        ({"a/t/f": A, "b/t/f": B}, [], {"t": ("a/t", [], 0), "b_t": ("b/t", [], 0)}),
        ({"t/f": A, "old/f": B, "t/g.tmp": "?"}, ["--exclude", "old/", "--exclude", "*.tmp"], {"t": ("t", [], 0)}),
        (
            {
                "README.md": "# Hi",
                "t/_SUCCESS": "",
                "t/p=1/f": A,
                "t/p=1/.f.crc": "?",
                "t_$folder$": "",
                "n/readme.txt": "a,b",
            },
            [],
            {"t": ("t", ["p"], 1)},
        ),
        (
            {"delta/f": A, "delta/_delta_log/0.json": B, "ice/data/f": A, "ice/metadata/v1.metadata.json": B, "t/f": A},
            [],
            {"t": ("t", [], 0)},
        ),
    ],
)
def test_grouping(cli, files, options, expected):
    assert found(cli, files, *options) == expected


def test_a_dry_run_says_why_and_writes_nothing(cli):
    found(cli, {"t/p=1/f": A, "g/eu/f": A, "g/us/f": NEAR_A, "one/f": B}, "--dry-run")
    said = cli("crawl", "d", "--dry-run").stdout
    assert "would create" in said and "key=value" in said and "75% of their columns" in said
    assert [path.name for path in cli.folder.iterdir()] == ["d"]


def test_the_cap_on_tables(cli):
    files = {f"t{n}/f": jsonl({f"c{n}": 1}) for n in range(3)}
    assert list(found(cli, files, "--max-tables", "2", status=3)) == ["t0", "t1"]
    assert "max_tables = 2" in causes(cli.report("crawl", "d", "--max-tables", "2", status=3))["t2"]


def test_a_published_root_stays_when_a_twin_appears(cli):
    found(cli, {"eu/f": A})
    assert found(cli, {"us/f": A}) == {"eu": ("eu", [], 0), "us": ("us", [], 0)}


def test_a_second_crawl_reads_only_what_is_new_or_changed(cli):
    found(cli, {"t/a": A, "t/b": A})
    assert cli.report("crawl", "d")["read"] == 0
    cli.write("d/t/b", NEAR_A + NEAR_A)
    cli.write("d/t/c", A)
    report = cli.report("crawl", "d")
    assert (report["read"], report["tables"][0]["changed_columns"]) == (2, ["e"])


def test_bad_objects_are_named_and_stop_nothing(cli):
    good = parquet({"a": 1})
    bad = {
        "empty": (b"", "empty"),
        "cut.parquet": (good[:-20], "footer"),
        "cut.gz": (gzip.compress(A * 9)[:-12], ""),
        "noise": (bytes(range(256)), "no format"),
        "page.xml": (b"<a><b/></a>", "XML"),
        "head.avro": (b"Obj\x01\x02", "header"),
        "name.avro": (avro({"s": {"a b": 1}}), "field name"),
        "foot.orc": (b"ORC\x00\x01\x02\xff", "footer"),
    }
    files = {f"t/p={name}/{name}": body for name, (body, _) in bad.items()} | {"t/p=good/f": good}
    assert found(cli, files, status=3) == {"t": ("t", ["p"], 1)}
    said = causes(cli.report("crawl", "d", status=3))
    assert said.keys() == bad.keys()
    assert all(word in said[name] for name, (_, word) in bad.items()), said


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("f.csv", b'id,note\n1,"a\nb"\n2,c\n', "line 2 has a line break inside quotes"),
        ("f.csv", "id,note\n1,a\n2,ø\n".encode("utf-16"), "UTF-16"),
        ("f.csv", "id,note\n1,a\n2,ø\n".encode("latin1"), "not UTF-8"),
        ("f.csv", b"id,note\n1,a\n\n2,c\n", "line 3 is empty"),
        ("f.csv", b"id, note\n1, a\n2, c\n", "space after each delimiter"),
        ("f", gzip.compress(b"id,note\n1,a\n2,c\n"), "name that ends in .gz"),
        ("f.json", b'[{"id":1},{"id":2}]', "array"),
        ("f.json", b'{\n "id": 1\n}\n{\n "id": 2\n}\n', "span lines"),
        ("f.json", b'{"id":1}{"id":2}\n', "run together"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_serde_reads_comes_with_a_convert_command_that_works(cli, name, body, cause):
    cli.write(f"d/my t/{name}", body)
    report = cli.report("crawl", "d", status=3)
    (problem,) = report["problems"]
    assert report["tables"] == [] and cause in problem["cause"]
    cli(*shlex.split(problem["hint"])[1:])
    assert [row["id"] for row in cli.rows("d/my t_parquet")] == [1, 2]


def test_types_stay_until_a_redefinition_is_asked_for(bucket):
    bucket.put("d/t/p=1/a.json", jsonl({"v": 1}))
    crawl(bucket)
    bucket.put("d/t/p=2/b.json", jsonl({"v": "x", "more": 1}))
    assert causes(crawl(bucket, status=3)) == {"b.json": "its column `v` is string, and the table's is bigint"}
    assert (columns(bucket.table()), len(bucket.partitions())) == ({"v": "bigint"}, 1)
    crawl(bucket, "--redefine")
    assert [columns(entry) for entry in [bucket.table(), *bucket.partitions()]] == [
        {"v": "string", "more": "bigint"}
    ] * 3


def test_tables_carry_a_crawlers_parameters(bucket):
    bucket.put("d/t/a.csv.gz", gzip.compress(b"name|town\nAnn|Oslo\nBo|Rome\n"))
    crawl(bucket)
    table = bucket.table()
    expected = {
        "classification": "csv",
        "compressionType": "gzip",
        "typeOfData": "file",
        "delimiter": "|",
        "skip.header.line.count": "1",
        "columnsOrdered": "true",
        "areColumnsQuoted": "false",
    }
    assert expected.items() <= table["Parameters"].items()
    assert expected.items() <= table["StorageDescriptor"]["Parameters"].items()
    assert (table["TableType"], table["PartitionKeys"], list(columns(table))) == (
        "EXTERNAL_TABLE",
        [],
        ["name", "town"],
    )


def test_a_crawlers_table_is_left_alone_until_it_is_adopted(bucket):
    bucket.glue.create_database(DatabaseInput={"Name": bucket.name})
    storage = {
        "Columns": [{"Name": "a", "Type": "int", "Comment": "theirs"}],
        "Location": f"s3://{bucket.name}/d/t/",
        "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
        "SerdeInfo": {"SerializationLibrary": "org.openx.data.jsonserde.JsonSerDe"},
    }
    keys, parameters = [{"Name": "p", "Type": "string"}], {"UPDATED_BY_CRAWLER": "nightly", "classification": "json"}
    theirs = {"Name": "old", "StorageDescriptor": storage, "PartitionKeys": keys, "Parameters": parameters}
    bucket.glue.create_table(DatabaseName=bucket.name, TableInput=theirs)
    bucket.put("d/t/p=1/a.json", jsonl({"a": 1, "b": "x"}))
    report = crawl(bucket)
    assert report["tables"] == [] and "--adopt" in report["other_tables"][0][1]
    crawl(bucket, "--adopt")
    table = bucket.table("old")
    assert table["StorageDescriptor"]["Columns"] == [*storage["Columns"], {"Name": "b", "Type": "string"}]
    assert parameters.items() <= table["Parameters"].items() and len(bucket.partitions("old")) == 1
