"""Dimensions as people keep them. test_conditions.py compares random joins with DuckDB's."""

from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import pyarrow
import pyarrow.parquet
import pytest
from stack import Lambda
from support import BINARIES, add, columns, configure, rejects, s3_event

DONE = {"batchItemFailures": []}


def test_keys_that_look_like_fractions_match_by_their_spelling(cli):
    cli.write("dim.csv", "code,name\n1.10,ten\n1.1,one\n2.0,two\n3.50,half\n")
    configure(cli, "lookup = [{ location = 'dim.csv', on = 'code' }]")
    names = {"1.10": "ten", "1.1": "one", "2.0": "two", "3.5": None, 1.1: "one", 2: "two", 3.5: "half"}
    assert add(cli, "a", *({"code": code} for code in names))["unmatched"] == 1
    assert [record.get("name") for record in cli.cat()] == list(names.values())


def test_the_files_of_a_dimension_are_read_alike_in_the_encoding_that_is_given(cli):
    cli.write("dim/a.csv", "Shop;City;Zip\r\n1;Köln;50667\r\n".encode("cp1252"))
    cli.write("dim/b.csv", "Shop;City;Zip\r\n2;Görlitz;02826\r\n".encode("cp1252"))
    configure(cli, "lookup = [{ location = 'dim', on = 'shop' }]")
    cli.write("raw/a", "{}")
    assert "`encoding`" in cli("run", status=2).stderr
    configure(cli, "lookup = [{ location = 'dim', on = 'shop', encoding = 'windows-1252' }]")
    add(cli, "a", {"shop": 1}, {"shop": 2})
    assert [(row["city"], row["zip"]) for row in cli.rows()] == [("Köln", "50667"), ("Görlitz", "02826")]
    assert list(columns(cli)) == ["shop", "city", "zip"]


@pytest.mark.parametrize(
    ("dimension", "cause"),
    [
        ("id,name\n1,a\n2,b\n1,c\n", "rows 1 and 3 have the same id"),
        ('{"id":1}\n{"id":', "broken row"),
        ("", "it is empty"),
        (None, "no such file"),
    ],
)
def test_a_faulty_dimension_publishes_nothing(cli, dimension, cause):
    if dimension is not None:
        cli.write("dim", dimension)
    configure(cli, "lookup = [{ location = 'dim', on = 'id' }]")
    cli.write("raw/a", '{"id":2}')
    assert cause in cli("run", status=2).stderr and not cli.files()


def test_a_record_that_has_a_column_of_the_dimension_is_set_aside(cli):
    cli.write("dim.csv", "id,name\n1,shop\n")
    configure(cli, "lookup = [{ location = 'dim.csv', on = 'id' }]")
    add(cli, "a", {"id": "1"}, {"id": 1, "name": "own"}, status=3)
    assert "prefix" in rejects(cli)[0]["reason"] and cli.cat() == [{"id": "1", "name": "shop"}]


def test_a_parquet_dimension_keeps_its_values(cli):
    at = datetime(2027, 1, 4, 9, tzinfo=UTC)
    values = {"id": [1], "price": [Decimal("1.10")], "day": [date(2027, 1, 4)], "tags": [[{"k": "v"}]]}
    values |= {unit: pyarrow.array([at], pyarrow.timestamp(unit, "UTC")) for unit in ("ms", "us", "ns")}
    pyarrow.parquet.write_table(pyarrow.table(values), cli.folder / "dim.parquet")
    configure(
        cli,
        "lookup = [{ location = 'dim.parquet', on = 'id' }]",
        "resolve = { ms = 'timestamp', us = 'timestamp', ns = 'timestamp' }",
    )
    add(cli, "a", {"id": 1})
    (row,) = cli.rows()
    assert [row[name] for name in values] == [1, 1.1, "2027-01-04", [{"k": "v"}], at, at, at]


@pytest.mark.parametrize("form", ["csv", "delta"])
def test_a_warm_function_reads_a_dimension_again_only_when_it_changes(aws, bucket, tmp_path, form):
    def publish(city):
        if form == "csv":
            return bucket.put("dim", f"id,city\n1,{city}\n")
        deltalake.write_deltalake(tmp_path / "dim", pyarrow.table({"id": [1], "city": [city]}), mode="overwrite")
        for file in (tmp_path / "dim").rglob("*.*"):
            if not bucket.keys(key := str(file.relative_to(tmp_path))):
                bucket.put(key, file.read_bytes())

    def requests(name):
        bucket.put(f"raw/{name}", '{"id":1}')
        aws.calls()
        assert function.invoke(s3_event(bucket.name, f"raw/{name}")) == DONE
        return sum(aws.calls().values())

    bucket.configure(f"[[convert.lookup]]\nlocation = 's3://{bucket.name}/dim'\non = 'id'")
    publish("Oslo")
    with Lambda(BINARIES / "lakereflex-convert", bucket.env) as function:
        requests("a")
        assert requests("b") == 8
        publish("Rome")
        assert requests("c") > 8
        # A config with a mistake leaves the last valid one in use.
        bucket.configure("where = 'id ='")
        assert "line 6" in function.invoke(s3_event(bucket.name, "elsewhere/a"))["errorMessage"]
        assert requests("d") == 8
    bucket.configure()
    assert [record["city"] for record in bucket.records()] == ["Oslo", "Oslo", "Rome", "Rome"]
