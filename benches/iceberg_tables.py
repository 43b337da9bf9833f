#!/usr/bin/env python3
"""Seeded Iceberg tables for benches/iceberg.py, written by PyIceberg, and the peers' side of the races.

iceberg_tables.py listed FOLDER FILES COMMITS | large FOLDER FILES MIB | plan METADATA | duckdb FILE...
"""

import json
import random
import sys
import time
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import StaticTable, Table
from pyiceberg.typedef import Record

COLUMNS = {"id": pa.int64(), "amount": pa.float64(), "note": pa.string(), "day": pa.string(), "shop": pa.int32()}
PARTITIONS = 10_000
ROWS_IN_MIB = 40_000


def create(location: str, keys: list[str], **properties: str) -> Table:
    catalog = InMemoryCatalog("bench", warehouse=location, **properties)
    catalog.create_namespace("bench")
    table = catalog.create_table("bench.t", pa.schema(COLUMNS), location=location)
    with table.update_spec() as spec:
        for key in keys:
            spec.add_identity(key)
    return table


def entry(rng: random.Random, table: Table, partition: int, size: int) -> DataFile:
    """Of a file that is not written, with the statistics that make up most of a manifest."""
    day, shop, ids = f"d{partition // 100:04}", partition % 100, range(1, len(COLUMNS) + 1)
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"{table.location()}/data/day={day}/shop={shop}/00000-0-{uuid.UUID(int=rng.getrandbits(128))}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(day, shop),
        record_count=1000,
        file_size_in_bytes=size,
        column_sizes={n: rng.randrange(10**6) for n in ids},
        value_counts=dict.fromkeys(ids, 1000),
        null_value_counts=dict.fromkeys(ids, 0),
        lower_bounds={n: rng.randbytes(4 if n == 5 else 8) for n in ids},
        upper_bounds={n: rng.randbytes(4 if n == 5 else 8) for n in ids},
        split_offsets=[4],
    )


def append(table: Table, files: list[DataFile]) -> None:
    """Commits, and gives the folder the new version as a table with no catalog has it."""
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        for file in files:
            snapshot.append_data_file(file)
    as_folder_version(table)


def as_folder_version(table: Table) -> str:
    number = len(table.metadata.snapshots)
    metadata = table.io.new_input(table.metadata_location).open().read()
    for name, body in ((f"v{number}.metadata.json", metadata), ("version-hint.text", str(number).encode())):
        with table.io.new_output(f"{table.location()}/metadata/{name}").create(overwrite=True) as file:
            file.write(body)
    return f"{table.location()}/metadata/v{number}.metadata.json"


def listed(folder: str, files: int, commits: int) -> None:
    rng, table = random.Random(1), create(folder, ["day", "shop"])
    for start in range(commits):
        numbers = range(start * files // commits, (start + 1) * files // commits)
        append(table, [entry(rng, table, n % PARTITIONS, rng.randint(10**4, 10**8)) for n in numbers])


def large(folder: str, files: int, mib: int) -> None:
    table, rows = create(folder, []), mib * ROWS_IN_MIB
    for number in range(files):
        amounts, others = (pc.random(rows, initializer=2 * number + seed) for seed in (0, 1))
        columns = {
            "id": pa.arange(number * rows, (number + 1) * rows),
            "amount": amounts,
            "note": others.cast(pa.string()),
            "day": pc.floor(pc.multiply(others, 365)).cast(pa.string()),
            "shop": pc.floor(pc.multiply(amounts, 100)).cast(pa.int32()),
        }
        table.append(pa.table(columns))
    as_folder_version(table)


def plan(metadata: str) -> dict:
    table = StaticTable.from_metadata(metadata)
    start = time.perf_counter()
    tasks = list(table.scan().plan_files())
    return {"seconds": time.perf_counter() - start, "files": [task.file.file_path for task in tasks]}


def as_json(files: list[str]) -> dict:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    start = time.perf_counter()
    database.read_parquet(files).query("rows", "COPY rows TO '/dev/null' (FORMAT json, USE_TMP_FILE false)")
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    what, *arguments = sys.argv[1:]
    if what in ("listed", "large"):
        Path(arguments[0]).mkdir(parents=True)
        {"listed": listed, "large": large}[what](arguments[0], int(arguments[1]), int(arguments[2]))
    print(json.dumps(plan(*arguments) if what == "plan" else as_json(arguments) if what == "duckdb" else {}))
