#!/usr/bin/env python3
"""Converts one JSON Lines file to Snappy Parquet with one peer, given no schema, and prints a JSON line.

    peers.py PEER IN.jsonl OUT.parquet

`seconds` leaves out interpreter start and imports, which favours the peer. A peer named `-full` infers
from every record, which is what it needs in order not to fail on, or drop, a field that comes late.
"""

import json
import sys
import time
from collections.abc import Callable

Convert = Callable[[str, str], object]


def duckdb_peer(options: str) -> Convert:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar=false")
    return lambda src, dst: db.execute(
        f"COPY (FROM read_json('{src}', format='newline_delimited'{options})) "
        f"TO '{dst}' (FORMAT parquet, COMPRESSION snappy)"
    )


def polars_peer(sample: int | None) -> Convert:
    import polars

    return lambda src, dst: polars.scan_ndjson(src, infer_schema_length=sample).sink_parquet(dst, compression="snappy")


def pyarrow_peer() -> Convert:
    import pyarrow.json
    import pyarrow.parquet

    return lambda src, dst: pyarrow.parquet.write_table(pyarrow.json.read_json(src), dst, compression="snappy")


def clickhouse_peer(settings: str) -> Convert:
    import chdb

    chdb.query("SELECT 1")
    return lambda src, dst: chdb.query(
        f"INSERT INTO FUNCTION file('{dst}', Parquet) SELECT * FROM file('{src}', JSONEachRow) "
        f"SETTINGS engine_file_truncate_on_insert=1, output_format_parquet_compression_method='snappy'{settings}"
    )


PEERS: dict[str, Callable[[], Convert]] = {
    "duckdb": lambda: duckdb_peer(""),
    "duckdb-full": lambda: duckdb_peer(", sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0"),
    "polars": lambda: polars_peer(100),
    "polars-full": lambda: polars_peer(None),
    "pyarrow": pyarrow_peer,
    "clickhouse": lambda: clickhouse_peer(""),
    "clickhouse-full": lambda: clickhouse_peer(
        ", input_format_max_rows_to_read_for_schema_inference=1e12"
        ", input_format_max_bytes_to_read_for_schema_inference=1e12"
    ),
}

if __name__ == "__main__":
    peer, src, dst = sys.argv[1:]
    convert = PEERS[peer]()
    start = time.perf_counter()
    try:
        convert(src, dst)
        print(json.dumps({"seconds": time.perf_counter() - start}))
    except Exception as error:
        print(json.dumps({"error": str(error).splitlines()[0][:160]}))
