#!/usr/bin/env python3
"""Does one job of shaping.py with one peer, in the working directory, and prints a JSON line.

    shaping_peers.py PEER JOB IN.jsonl DIMENSION

`seconds` leaves out interpreter start and imports. Each peer reads the input once, and is given no schema.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

# Whole numbers are cheaper keys than ours, which stay the same when an object comes again.
RELATIONALIZE = """
CREATE TEMP TABLE orders AS SELECT row_number() OVER () AS _row_id, * FROM {source};
COPY (
    SELECT _row_id, order_id, placed_at, channel, customer.id AS customer_id, customer.tier AS customer_tier,
        customer.address.country AS customer_address_country, customer.address.zip AS customer_address_zip,
        customer.address.geo.lat AS customer_address_geo_lat, customer.address.geo.lon AS customer_address_geo_lon,
        len(items) AS items_count, coupon.code AS coupon_code, coupon.percent AS coupon_percent, paid
    FROM orders
) TO 't/0.parquet' (COMPRESSION snappy);
CREATE TEMP VIEW items AS
    SELECT _row_id AS _parent_id, unnest(range(len(items))) AS _index, unnest(items) AS item FROM orders;
COPY (
    SELECT _parent_id * 8 + _index AS _row_id, _parent_id, _index, item.sku, item.qty, item.price,
        len(item.tags) AS tags_count
    FROM items
) TO 't_items/0.parquet' (COMPRESSION snappy);
COPY (
    SELECT _parent_id * 8 + _index AS _parent_id, unnest(range(len(item.tags))) AS _index, unnest(item.tags) AS value
    FROM items
) TO 't_items_tags/0.parquet' (COMPRESSION snappy);
"""

FAN_OUT = """
CREATE TEMP TABLE joined AS
    SELECT records.*, dimension.* EXCLUDE ({key}), coalesce({rule}, false) AS is_valid
    FROM {source} AS records LEFT JOIN '{dimension}' AS dimension ON records.{field} = dimension.{key};
COPY (SELECT * EXCLUDE (is_valid) FROM joined WHERE NOT is_valid) TO 'rejects.json';
COPY (SELECT * EXCLUDE (is_valid) FROM joined WHERE is_valid) TO 'whole/0.parquet' (COMPRESSION snappy);
COPY (SELECT * EXCLUDE (is_valid) FROM joined WHERE is_valid AND {where}) TO 'some/0.parquet' (COMPRESSION snappy);
COPY (SELECT {select} FROM joined WHERE is_valid) TO 'slim' (FORMAT parquet, COMPRESSION snappy, PARTITION_BY ({by}));
"""

JOBS = {
    "flat": {
        "field": "path",
        "key": "path",
        "rule": "status BETWEEN 100 AND 599 AND bytes >= 100",
        "where": "status >= 400",
        "select": "id, ts, user_id, latency_ms, category, country",
        "by": "country",
    },
    "nested": {
        "field": "customer.id",
        "key": "id",
        "rule": "order_id IS NOT NULL AND customer.address.geo.lat > -88",
        "where": "paid AND channel = 'web'",
        "select": "order_id, placed_at, segment, credit, channel",
        "by": "channel",
    },
}


def duckdb_peer(job: str, source: str, dimension: str) -> Callable[[], object]:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar=false; SET preserve_insertion_order=false")
    records = f"read_json('{source}', format='newline_delimited')"
    script = FAN_OUT if job in JOBS else RELATIONALIZE
    return lambda: db.execute(script.format(source=records, dimension=dimension, **JOBS.get(job, {})))


def polars_peer(job: str, source: str, dimension: str) -> Callable[[], object]:
    import polars as pl

    settings = JOBS[job]

    def run() -> object:
        table = pl.scan_csv(dimension) if dimension.endswith(".csv") else pl.scan_parquet(dimension)
        table = table.rename({settings["key"]: "key"})
        joined = pl.scan_ndjson(source).with_columns(key=pl.sql_expr(settings["field"]))
        joined = joined.join(table, on="key", how="left").drop("key").collect().lazy()
        is_valid = pl.sql_expr(settings["rule"]).fill_null(False)
        valid = joined.filter(is_valid)
        slim = valid.select(settings["select"].split(", "))
        return pl.collect_all(
            [
                joined.filter(~is_valid).sink_ndjson("rejects.json", lazy=True),
                valid.sink_parquet("whole/0.parquet", compression="snappy", lazy=True),
                valid.filter(pl.sql_expr(settings["where"])).sink_parquet(
                    "some/0.parquet", compression="snappy", lazy=True
                ),
                slim.sink_parquet(
                    pl.PartitionBy("slim", key=settings["by"], include_key=False),
                    compression="snappy",
                    mkdir=True,
                    lazy=True,
                ),
            ]
        )

    return run


def count_rows() -> dict[str, int]:
    import pyarrow.parquet

    rows: dict[str, int] = {}
    for file in Path().rglob("*.parquet"):
        rows[file.parts[0]] = rows.get(file.parts[0], 0) + pyarrow.parquet.read_metadata(file).num_rows
    return rows


if __name__ == "__main__":
    if sys.argv[1] == "count":
        print(json.dumps(count_rows()))
        sys.exit()
    peer, job, source, dimension = sys.argv[1:]
    for folder in ("whole", "some") if job in JOBS else ("t", "t_items", "t_items_tags"):
        Path(folder).mkdir()
    work = {"duckdb": duckdb_peer, "polars": polars_peer}[peer](job, source, dimension)
    start = time.perf_counter()
    work()
    print(json.dumps({"seconds": time.perf_counter() - start}))
