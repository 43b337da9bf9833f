"""Files of each format, and what a crawl makes of them."""

import io
import json

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _columnar(write, rows, schema):
    body = io.BytesIO()
    write(pa.Table.from_pylist(list(rows), schema), body)
    return body.getvalue()


def parquet(*rows, schema=None):
    return _columnar(pyarrow.parquet.write_table, rows, schema)


def orc(*rows, schema=None):
    return _columnar(pyarrow.orc.write_table, rows, schema)


def _avro_type(name, value):
    if isinstance(value, dict):
        fields = [{"name": key, "type": _avro_type(key, member)} for key, member in value.items()]
        return {"type": "record", "name": f"{name}_record", "fields": fields}
    return {int: "long", str: "string", float: "double"}[type(value)]


def avro(*rows):
    body = io.BytesIO()
    fastavro.writer(body, _avro_type("row", rows[0]), rows)
    return body.getvalue()


def columns(table):
    return {column["Name"]: column["Type"] for column in table["StorageDescriptor"]["Columns"]}


def causes(report):
    """Each problem's cause, by the last part of its location."""
    return {problem["location"].rstrip("/").rsplit("/")[-1]: problem["cause"] for problem in report["problems"]}


def crawl(bucket, *options, status=0):
    return bucket.cli.report("crawl", f"s3://{bucket.name}/d/", *options, status=status)


def define(glue, database, name, location, key, kind="string"):
    """A table as someone else would define it."""
    if database not in [found["Name"] for found in glue.get_databases()["DatabaseList"]]:
        glue.create_database(DatabaseInput={"Name": database})
    serde = {"SerializationLibrary": "their.SerDe", "Parameters": {"k": "v"}}
    storage = {"Columns": [{"Name": "a", "Type": "int"}], "Location": location, "SerdeInfo": serde}
    table = {"Name": name, "StorageDescriptor": storage, "PartitionKeys": [{"Name": key, "Type": kind}]}
    glue.create_table(DatabaseName=database, TableInput=table)
