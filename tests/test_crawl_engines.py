"""Trino reads crawled tables through Glue."""

import bz2
import datetime
import gzip
from decimal import Decimal

import pyarrow as pa
import pytest
from crawled import avro, causes, columns, crawl, jsonl, orc, parquet


@pytest.fixture
def query(bucket, trino):
    return lambda what, table="t": trino.sql(f"SELECT {what} FROM hive.{bucket.name}.{table} ORDER BY 1")


@pytest.mark.parametrize("write", [jsonl, parquet, orc, avro])
@pytest.mark.parametrize("folders", [("p=1/", "p=2/"), ("", "")], ids=["partitioned", "flat"])
def test_a_column_and_a_struct_field_are_added(bucket, query, write, folders):
    bucket.put(f"d/t/{folders[0]}a", write({"id": 1, "s": {"b": "one"}}))
    bucket.put(f"d/t/{folders[1]}b", write({"id": 2, "s": {"b": "two"}}))
    crawl(bucket)
    assert query("id, s.b") == [[1, "one"], [2, "two"]]
    bucket.put(f"d/t/{folders[0]}c", write({"id": 3, "s": {"b": "three", "a": 1.5}, "late": "x"}))
    assert crawl(bucket)["read"] == 1
    assert columns(bucket.table()) == {"id": "bigint", "s": "struct<b:string,a:double>", "late": "string"}
    assert query("id, s.b, s.a, late") == [[1, "one", None, None], [2, "two", None, None], [3, "three", 1.5, "x"]]


@pytest.mark.parametrize("write", [jsonl, parquet, avro])
def test_a_field_that_comes_first_in_its_file_is_appended(bucket, query, write):
    bucket.put("d/t/p=1/a", write({"id": 1, "s": {"b": "one"}}))
    crawl(bucket)
    bucket.put("d/t/p=2/a", write({"new": "x", "s": {"a": "first", "b": "two"}, "id": 2}))
    crawl(bucket)
    assert list(columns(bucket.table()).values()) == ["bigint", "struct<b:string,a:string>", "string"]
    assert query("id, s.a, s.b, new, p") == [[1, None, "one", None, "1"], [2, "first", "two", "x", "2"]]


def test_plain_csv_has_types_and_gains_a_column(bucket, query):
    bucket.put(
        "d/t/p=1/a.csv",
        "\ufeffSales, 2027\r\n\r\nId;Zip Code;Price;Day;Paid\r\n1;01234;1.5;2027-01-04;true\r\n2;9;;;\r\n",
    )
    crawl(bucket)
    day = datetime.date(2027, 1, 4)
    assert query("*") == [[1, "01234", 1.5, day, True, "1"], [2, "9", None, None, None, "1"]]
    bucket.put(
        "d/t/p=1/b.csv.gz", gzip.compress(b"Sales\n\nId;Zip Code;Price;Day;Paid;Note\n3;7;2;;;a\\b\n4;8;3;;;x\n")
    )
    crawl(bucket)
    assert query("id, zip_code, price, note")[1:3] == [[2, "9", None, None], [3, "7", 2.0, "a\\b"]]


def test_quoted_csv_keeps_commas_quotes_and_backslashes(bucket, query):
    bucket.put("d/t/p=1/a.csv", 'id,name\n1,"Doe, J."\n2,"say ""hi"""\n3,C:\\new\n4,"C:\\new, too"\n5,\n')
    crawl(bucket)
    assert query("id, name") == [
        ["1", "Doe, J."],
        ["2", 'say "hi"'],
        ["3", "C:\\new"],
        ["4", "C:\\new, too"],
        ["5", ""],
    ]
    bucket.put("d/t/p=2/a.csv", "id,name,town\n6,plain,Oslo\n")
    crawl(bucket)
    assert query("id, town, p")[-2:] == [["5", None, "1"], ["6", "Oslo", "2"]]


def test_odd_json_keys_are_mapped(bucket, query):
    row = {"@timestamp": "x", "User Id": 7, "tags": {"aws:ec2/x.y": "1"}, "none": {}, "p": "own", "1st": [1]}
    bucket.put("d/t/p=1/a.json.bz2", bz2.compress(jsonl(row)))
    bucket.put("d/twins/a.json", jsonl({"URL": "upper", "Url": "mixed", "tags": {"Name": "x", "name": "y"}}))
    crawl(bucket)
    assert "struct<>" not in columns(bucket.table()).values()
    assert query('"timestamp", user_id, tags.aws_ec2_x_y, p') == [["x", 7, "1", "1"]]
    assert query("url, url_2, tags.name, tags.name_2", "twins") == [["upper", "mixed", "y", "x"]]


def test_json_values_of_several_types_and_any_size_keep_their_text(bucket, query):
    text = '{"id":1,"v":1,"n":1,"big":18446744073709551616}\n{"id":2,"v":"a","n":1.5,"big":1}\n{"id":3,"v":{"k":[1]}}\n'
    bucket.put("d/t/a.json", text)
    crawl(bucket)
    assert query("*") == [[1, "1", 1.0, "18446744073709551616"], [2, "a", 1.5, "1"], [3, '{"k":[1]}', None, None]]


def test_json_with_a_byte_order_mark_and_cr_lf(bucket, query):
    bucket.put("d/t/a.json", '\ufeff{"id":1}\r\n{"id":2}\r\n')
    crawl(bucket)
    assert query("id") == [[1], [2]]


def test_a_conflict_is_reported_and_the_table_still_answers(bucket, query):
    bucket.put("d/t/p=1/a.parquet", parquet({"cost": 1.5}))
    crawl(bucket)
    bucket.put("d/t/p=2/b.parquet", parquet({"cost": 2}, schema=pa.schema({"cost": pa.int32()})))
    assert causes(crawl(bucket, status=3)) == {"b.parquet": "its column `cost` is int, and the table's is double"}
    assert query("cost, p") == [[1.5, "1"]]


@pytest.mark.parametrize("write", [parquet, orc])
def test_columnar_types(bucket, query, write):
    row = {
        "i": 1,
        "price": Decimal("1.25"),
        "day": datetime.date(2027, 1, 4),
        "at": datetime.datetime(2027, 1, 4, 9),
        "raw": b"\x00",
        "list": [1, None],
        "m": [("k", 1)],
    }
    kinds = pa.int16(), pa.decimal128(5, 2), pa.date32(), pa.timestamp("ms"), pa.binary(), pa.list_(pa.int32())
    bucket.put("d/t/a", write(row, schema=pa.schema(zip(row, [*kinds, pa.map_(pa.string(), pa.int64())], strict=True))))
    crawl(bucket)
    assert query("*") == [list((row | {"m": {"k": 1}}).values())]


def test_odd_partition_values_and_bare_folders(bucket, query):
    for number, folder in enumerate(["k=a b", "k=50%25", "k=a%2Fb", "k=__HIVE_DEFAULT_PARTITION__", "k=東京"]):
        bucket.put(f"d/t/{folder}/a.csv", f"n,k\n{number},own\n")
    bucket.put("d/bare/2027/01/04/a.json", jsonl({"n": 1}))
    crawl(bucket)
    assert query("k_value, k")[0][0] == "own"
    assert query("n, k") == [[0, "a b"], [1, "50%"], [2, "a/b"], [3, None], [4, "東京"]]
    assert query("*", "bare") == [[1, "2027", "01", "04"]]


def test_logs(bucket, query):
    apache = '192.0.2.1 - ann [04/Jan/2027:09:00:00 +0000] "GET /a?q=\\"x\\" HTTP/1.1" 200 - "-" "curl/8 (x)"\n'
    alb = (
        "https 2027-01-04T09:00:00.1Z app/lb/1 192.0.2.1:443 - -1 -1 -1 503 - 34 366 "
        '"GET https://example.com:443/a b HTTP/1.1" "curl/8" ECDHE TLSv1.2 arn "Root=1" "-" "-" 0 '
        '2027-01-04T09:00:00.0Z "forward" "-" "-" "-" "-" "-" "-" TID_1 "later"\n'
    )
    s3 = "o b [04/Jan/2027:09:00:00 +0000] 192.0.2.1 - R1 REST.GET.OBJECT k "
    s3 += '"GET /k HTTP/1.1" 200 - 5 5 7 - "-" "cli" -\n'
    front = "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes cs(Host)\n2027-01-04\t09:00:00\tOSL\t-\th\n"
    flow = "version account-id srcaddr dstaddr bytes log-status\n2 012345678901 - - - NODATA\n"
    for name, text in {"apache": apache, "alb": alb, "s3": s3, "front": front, "flow": flow}.items():
        bucket.put(f"d/{name}/a.log.gz", gzip.compress(text.encode()))
    found = {table["table"].split(".")[1]: table["classification"] for table in crawl(bucket)["tables"]}
    assert found == {
        "apache": "combined_apache",
        "alb": "alb",
        "s3": "s3_access",
        "front": "cloudfront",
        "flow": "vpc_flow",
    }
    assert query("auth, request, status, bytes, user_agent", "apache") == [
        ["ann", 'GET /a?q=\\"x\\" HTTP/1.1', 200, None, "curl/8 (x)"]
    ]
    assert query("client_port, target_ip, elb_status_code, request_url, conn_trace_id", "alb") == [
        [443, None, 503, "https://example.com:443/a b", "TID_1"]
    ]
    assert query("key, http_status, bytes_sent, turnaround_time", "s3") == [["k", 200, 5, None]]
    assert query("x_edge_location, sc_bytes, cs_host", "front") == [["OSL", None, "h"]]
    assert query("account_id, bytes, log_status", "flow") == [["012345678901", None, "NODATA"]]
