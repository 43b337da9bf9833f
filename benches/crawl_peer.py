#!/usr/bin/env python3
"""The parts of crawl.py that need large imports. Each prints a JSON line.

crawl_peer.py write FILE
crawl_peer.py crawl URL DATABASE
"""

import json
import sys
import time


def write(path: str) -> dict:
    import pyarrow.parquet

    rows = [{"id": n, "user": f"user{n}", "price": n / 4, "tags": ["a"], "place": {"x": n, "y": n}} for n in range(100)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return {}


def crawl(url: str, database: str) -> dict:
    import awswrangler
    import boto3

    session = boto3.Session(region_name="us-east-1")
    awswrangler.catalog.create_database(database, boto3_session=session)
    start = time.perf_counter()
    *_, partitions = awswrangler.s3.store_parquet_metadata(
        path=url, database=database, table="events", dataset=True, path_suffix=".parquet", boto3_session=session
    )
    return {"seconds": time.perf_counter() - start, "partitions": len(partitions or ())}


if __name__ == "__main__":
    print(json.dumps(write(sys.argv[2]) if sys.argv[1] == "write" else crawl(*sys.argv[2:])))
