"""Files that others wrote, from ../shared/data, classified as their READMEs say."""

import collections
import csv
import gzip
import json
import tarfile

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from support import ROOT

DATA = ROOT.parent / "shared" / "data"
pytestmark = pytest.mark.skipif(not (DATA / "formats").exists(), reason="needs ../shared/data")

LOGS = {
    "apache_combined": "combined_apache",
    "alb": "alb",
    "nlb": "nlb",
    "cloudfront": "cloudfront",
    "s3_access": "s3_access",
    "vpc_flow": "vpc_flow",
}
# The delimiter, columns and records.
DELIMITED = {
    "airports.csv": (",", 7, 3376),
    "zipcodes.csv.gz": (",", 6, 42049),
    "birdstrikes.csv.gz": (",", 14, 10000),
    "seattle_weather.csv": (",", 6, 1461),
    "unemployment.tsv": ("\t", 2, 3218),
    "edu_recipients_fy09.csv": (",", 10, 52),
    "ks_1033.csv": (",", 14, 1575),
    "census_il_2010.csv.gz": (",", 101, 1000),
    "utf8_bom.csv": (",", 3, 2),
    "utf16_little.csv": (",", 3, 2),
    "latin1.csv": (",", 3, 2),
    "mac_newlines.csv": (",", 3, 2),
}
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "vslash": "|"}


def files(pattern):
    found = [path for path in sorted(DATA.glob(pattern)) if path.name not in ("README.md", "LICENSES.txt")]
    return pytest.mark.parametrize("path", [p for p in found if p.name[0] != "."], ids=lambda path: path.name)


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def classified(cli, path):
    """Under a name that says nothing but its compression."""
    blind = cli.write("object.gz" if path.suffix == ".gz" else "object", path.read_bytes())
    (found,) = json.loads(cli("classify", blind, "--json", status=None).stdout)["files"]
    assert found["compression"] == (["gzip"] if path.suffix == ".gz" else [])
    return found | {"types": {column["name"]: column["type"] for column in found["columns"]}}


def hive(kind):
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'{field.name}:{hive(field.type)}' for field in kind)}>"
    if pa.types.is_map(kind):
        return f"map<{hive(kind.key_type)},{hive(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{hive(kind.value_type)}>"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_union(kind):
        return "a union"
    names = {"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint", "uint64": "bigint"}
    name = str(kind).split("[")[0]
    return (names | {"bool": "boolean", "halffloat": "float16", "date32": "date"}).get(name, name)


@files("formats/*/*")
def test_formats(cli, path):
    found, folder = classified(cli, path), path.parent.name
    expected = LOGS[path.name.split(".")[0]] if folder == "logs" else "json" if path.suffix == ".jsonl" else folder
    assert found["format"] == expected
    assert (found["obstacle"] is not None) == (expected in ("xml", "ion", "bson"))
    if expected in ("parquet", "orc"):
        schema = pyarrow.parquet.read_schema(path) if expected == "parquet" else pyarrow.orc.ORCFile(path).schema
        assert found["types"] == {field.name: hive(field.type) for field in schema}
    elif expected == "avro":
        with path.open("rb") as file:
            assert list(found["types"]) == [field["name"] for field in fastavro.reader(file).writer_schema["fields"]]


@files("real/*")
def test_real_json(cli, path):
    found = classified(cli, path)
    assert found["format"] == ("cloudtrail" if path.name == "cloudtrail.json.gz" else "json")
    if found["format"] == "json":
        first = json.JSONDecoder().raw_decode(content(path).decode())[0]
        assert set(first[0] if isinstance(first, list) else first) <= set(found["types"])
        is_one_a_line = ".jsonl" in path.name or len(content(path).splitlines()) == 1 and isinstance(first, dict)
        assert (found["obstacle"] is None) == is_one_a_line, found["obstacle"]


@pytest.mark.parametrize("name", DELIMITED)
def test_real_csv(cli, name):
    found, (delimiter, width, records) = classified(cli, DATA / "csv" / name), DELIMITED[name]
    assert (found["format"], found["delimiter"], found["header"], len(found["columns"])) == (
        "csv",
        delimiter,
        True,
        width,
    )
    assert (found["obstacle"] is not None) == (name in ("utf16_little.csv", "latin1.csv", "mac_newlines.csv"))
    assert all(found["types"][code] == "string" for code in {"zip_code", "iata", "Code"} & set(found["types"]))
    cli("convert", DATA / "csv" / name, "--to", "t", *(["--encoding", "latin1"] if name == "latin1.csv" else []))
    assert len(cli.rows()) == records


@files("csv/csv-spectrum/*.csv")
def test_csv_spectrum(cli, path):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = classified(cli, path)
    assert (found["format"], found["delimiter"], list(found["types"])) == ("csv", ",", list(expected[0]))
    cli("convert", path, "--to", "t")
    filled = [{key: value for key, value in row.items() if value} for row in expected]
    assert [{key: str(value) for key, value in row.items()} for row in cli.cat()] == filled


def test_the_delimiter_is_right_as_often_as_with_duckdb(cli):
    with pa.input_stream(DATA / "csv/dialects.tar.zst", "zstd") as packed, tarfile.open(None, "r|", packed) as archive:
        archive.extractall(cli.folder, filter="data")
    with (DATA / "csv/dialects.truth.tsv").open() as file:
        truth = {row["file"]: DELIMITERS[row["delimiter"]] for row in csv.DictReader(file, delimiter="\t")}
    paths = [cli.folder / name for name in truth]
    ours = json.loads(cli("classify", *paths, "--json", status=None).stdout)["files"]
    right = collections.Counter()
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        for path, delimiter, found in zip(paths, truth.values(), ours, strict=True):
            try:
                (theirs,) = db.execute(
                    "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true)", [str(path)]
                ).fetchone()
            except duckdb.Error:
                theirs = None
            for who, guess in (("ours", found["delimiter"]), ("duckdb", theirs)):
                right[who] += guess == delimiter
                right[who, "not comma"] += guess == delimiter != ","
    print(right)
    assert right["ours"] >= right["duckdb"] > 350
    assert right["ours", "not comma"] >= right["duckdb", "not comma"]
