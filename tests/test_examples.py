"""The folders in examples/, run as their README says."""

import json
import shutil
from datetime import datetime
from decimal import Decimal

import pytest
from stack import Lambda
from support import BINARIES, ROOT, columns, rejects, s3_event

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(cli, request):
    name = request.node.name.removeprefix("test_").replace("_", "-")
    shutil.copytree(EXAMPLES / name, cli.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("lake", ".*"))
    return cli


def test_each_example_is_listed_and_tested():
    for name in (config.parent.name for config in EXAMPLES.glob("*/lakereflex.toml")):
        assert f"test_{name.replace('-', '_')}" in globals()
        assert f"[{name}]" in (EXAMPLES / "README.md").read_text()


def test_resolve(example):
    report = example.report("run")
    assert (report["records"], report["misfits"], report["unseen_fields"]) == (3, 2, [])
    assert columns(example, "products") == {
        "product_id": "string",
        "size": "bigint",
        "maker": "string",
        "code_bigint": "bigint",
        "code_string": "string",
        "color": "struct<bigint:bigint,string:string>",
        "price": "decimal(10,2)",
        "added": "timestamp",
        "seen": "timestamp",
        "expires": "date",
        "stock": "map<string,bigint>",
        "extra": "string",
        "payload": "struct<source:string>",
    }
    first, second, third = example.rows("lake/products")
    assert [row["size"] for row in (first, second, third)] == [41, 42, None]
    assert (second["_rescued"], third["_rescued"]) == ({"/maker": '{"name":"Bolt"}'}, {"/size": '"XL"'})
    assert (first["price"], second["price"]) == (Decimal("19.90"), Decimal("5.00"))
    assert [str(first[name]) for name in ("added", "seen", "expires")] == [
        "2027-01-04 09:30:00+00:00",
        "2027-01-04 10:30:00+00:00",
        "2027-12-31",
    ]
    assert (first["extra"], second["extra"], second["stock"]) == ('{"gift":true}', "[1,2]", {"rome": 1, "oslo": 0})
    assert example.cat("lake/products")[2] == {"product_id": "C-3", "size": "XL"}


def test_privacy(example):
    example("run", status=3)
    assert example.cat("lake/signups") == [
        {"id": 1, "user": {"country": "NO"}, "contacts": [{"kind": "home"}]},
        {"id": 2, "user": {"country": "IT"}},
    ]
    assert columns(example, "countries") == {"id": "bigint", "user": "struct<country:string>"}
    for table in ("signups", "countries"):
        assert [sorted(line) for line in rejects(example, f"lake/{table}")] == [
            ["length", "offset", "reason", "source"]
        ]


def test_drift(example):
    example("run")
    shutil.copy(example.folder / "later.jsonl", example.folder / "raw")
    example("run", status=3)
    assert ["humidity" in columns(example, table) for table in ("evolved", "rescued", "strict")] == [True, False, False]
    assert example.cat("lake/rescued") == example.cat("lake/evolved")
    assert example.cat("lake/strict") == example.cat("lake/evolved")[:2]
    assert [line["reason"] for line in rejects(example, "lake/strict")] == [
        "the table has no bigint column for $.humidity"
    ]


def test_relationalize(example):
    assert example.report("run")["tables"][0]["children"] == {"lake.posts_comments": 2, "lake.posts_comments_tags": 2}
    assert list(columns(example, "posts")) == ["_row_id", "id", "stats_views", "comments_count"]
    assert list(columns(example, "posts_comments")) == ["_row_id", "_parent_id", "_index", "text", "tags_count"]
    assert example.report("describe", "posts")["columns"][2]["source"] == "stats.views"
    posts, comments, tags = (example.rows(f"lake/posts{child}") for child in ("", "_comments", "_comments_tags"))
    assert [post["comments_count"] for post in posts] == [2, 0]
    assert [(row["_parent_id"], row["_index"]) for row in comments] == [(posts[0]["_row_id"], n) for n in (0, 1)]
    assert [(row["_parent_id"], row["value"]) for row in tags] == [
        (comments[0]["_row_id"], t) for t in ("kind", "short")
    ]


def test_envelopes(example):
    example("run")
    source = example.folder / "raw/places.geojson"
    for row in example.rows("lake/places"):
        assert row["_source_object"] == str(source)
        assert (
            json.JSONDecoder().raw_decode(source.read_text(), row["_source_offset"])[0]["properties"]
            == row["properties"]
        )
    assert [row["requestparameters"] for row in example.rows("lake/trail")] == ['{"key":"a.json"}', '{"key":[1]}']
    assert example.cat("lake/logs") == [
        {"logGroup": "/app", "id": "1", "message": {"level": "info"}},
        {"logGroup": "/app", "id": "2", "message": "starting"},
    ]
    assert example.cat("lake/items") == [{"pk": "a", "count": 3, "sizes": [1, 2], "meta": {"new": True}}]


def test_lookup(example):
    example("run")
    assert example.cat("lake/sales") == [
        {"sale": 1, "shop_id": 2, "shop_city": "Rome", "shop_floor_m2": 85},
        {"sale": 2, "shop_id": 9},
    ]


def test_validate(example):
    example("run", status=3)
    assert [line["rule"] for line in rejects(example, "lake/payments")] == ["known currency", "amount > 0"]
    config = example.folder / "lakereflex.toml"
    config.write_text(config.read_text().replace("'USD')", "'USD', 'NOK')"))
    for converted in (1, 0):
        report = example.report("replay", status=3)
        assert (report["records"], report["rejected"]) == (converted, 1)
        assert [row["id"] for row in example.rows("lake/payments")] == [1, 2]
    assert example.report("run")["unchanged"] == 1


def test_fan_out(example):
    example("run")
    assert len(example.files("lake/requests")) == 2
    assert [row["path"] for row in example.rows("lake/errors")] == ["/cart"]
    assert example.cat("lake/timings") == [{"path": "/", "ms": 12}, {"path": "/cart", "ms": 950}]


def test_shop(bucket, trino):
    """In the function, on S3 and Glue."""
    config = (EXAMPLES / "shop/lakereflex.toml").read_text()
    for folder in ("raw/", "dim/", "lake/"):
        config = config.replace(f'"{folder}', f'"s3://{bucket.name}/{folder}')
    bucket.put("lakereflex.toml", f"database = '{bucket.name}'\n{config}")
    for key in ("raw/monday.jsonl", "raw/tuesday.jsonl", "dim/shops.csv"):
        bucket.put(key, (EXAMPLES / "shop" / key).read_bytes())
    with Lambda(BINARIES / "lakereflex-convert", bucket.env) as function:
        for key in ("raw/monday.jsonl", "raw/tuesday.jsonl", "raw/monday.jsonl"):
            assert function.invoke(s3_event(bucket.name, key)) == {"batchItemFailures": []}

    lake = f"hive.{bucket.name}"
    assert trino.sql(f"SELECT order_id, placed_at, total, city, placed_at_day FROM {lake}.orders ORDER BY 1") == [
        [1, datetime(2027, 1, 4, 9, 15), Decimal("25.50"), "Oslo", "2027-01-04"],
        [2, datetime(2027, 1, 4, 17, 40), Decimal("10.00"), "Rome", "2027-01-04"],
        [4, datetime(2027, 1, 5, 8, 5), Decimal("16.50"), "Rome", "2027-01-05"],
    ]
    revenue = f"""
        SELECT city, sum(qty * price) FROM {lake}.paid JOIN {lake}.paid_items AS item ON item._parent_id = paid._row_id
        GROUP BY 1 ORDER BY 1"""
    assert trino.sql(revenue) == [["Oslo", Decimal("25.50")], ["Rome", Decimal("16.50")]]
    assert trino.sql(f"""
        SELECT sku, tag._index, value FROM {lake}.paid_items AS item
        JOIN {lake}.paid_items_tags AS tag ON tag._parent_id = item._row_id ORDER BY 2""") == [
        ["cup", 0, "gift"],
        ["cup", 1, "blue"],
    ]
    assert "customer_email" not in [column["Name"] for column in bucket.table("paid")["StorageDescriptor"]["Columns"]]

    bucket.put("dim/shops.csv", "shop_id,city\n1,Oslo\n2,Rome\n3,Bern\n")
    bucket.cli("replay", status=3)
    assert trino.sql(revenue) == [["Bern", Decimal("10.00")], ["Oslo", Decimal("25.50")], ["Rome", Decimal("16.50")]]
    assert trino.sql(f"SELECT count(*) FROM {lake}.orders") == [[4]]
