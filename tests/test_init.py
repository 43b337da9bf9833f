"""`init` writes a config that works, and parameters that the template takes."""

import gzip
import json
import shlex
import tomllib

import deltalake
import pyarrow
import pyarrow.parquet
import pytest
from deployed import Stack
from support import columns


def parameters(cli):
    options = tomllib.loads((cli.folder / "samconfig.toml").read_text())["default"]["deploy"]["parameters"]
    return dict(shlex.split(pair)[0].split("=", 1) for pair in options["parameter_overrides"])


def test_a_folder_of_many_kinds_becomes_tables(cli):
    cli.write("data/events/click/2027/01/04/09/a.gz", gzip.compress(b'{"n":1}{"n":2}'))
    cli.write("data/events/view/2027-01-05/a.json", '[{"n":3}]')
    cli.write("data/old/click/country=DE/a.jsonl", '{"n":4}\n')
    cli.write("data/shops/a.csv", "id,name\n1,Ann\n2,Bo\n")
    cli.write("data/latin/a.csv", "id,name\n1,Zoë\n2,Bo\n".encode("cp1252"))
    cli.write('data/say "hi"/a.json', '{"n":5}')
    cli.write("data/photos/a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    cli.write("data/stray.json", '{"n":6}')
    cli.write("data/sales/_SUCCESS", "")
    pyarrow.parquet.write_table(pyarrow.table({"id": [1]}), cli.folder / "data/sales/a.parquet")
    deltalake.write_deltalake(cli.folder / "data/bookings", pyarrow.table({"id": [1]}))

    left_out = cli.report("init", "data", status=3)["left_out"]
    assert [line.split(": ")[0].split("/data/")[1] for line in left_out] == ["stray.json", "photos/"]
    assert not (cli.folder / "samconfig.toml").exists()
    cli("doctor")
    cli("run")
    assert cli.cat("lake/click") == [{"n": 1}, {"n": 2}]
    assert [file.parent.name for table in ("click", "view", "old_click") for file in cli.files(f"lake/{table}")] == [
        "dt=2027-01-04",
        "dt=2027-01-05",
        "country=DE",
    ]
    assert cli.cat("lake/say_hi") == [{"n": 5}]
    assert cli.cat("lake/latin")[0]["name"] == "Zoë"
    assert [list(columns(cli, table)) for table in ("shops", "sales", "bookings_athena")] == [
        ["id", "name"],
        ["id"],
        ["id"],
    ]


def test_files_in_the_working_directory_leave_out_what_we_write_there(cli):
    cli.write("a.json", '{"n":1}')
    cli("init", ".")
    for _ in range(2):
        cli("run")
    [table] = (cli.folder / "lake").iterdir()
    assert cli.cat(table) == [{"n": 1}]


def test_a_dry_run_writes_nothing_and_wrong_arguments_are_named(cli):
    cli.write("data/a.json", '{"n":1}')
    assert "[[convert]]" in cli("init", "data", "--dry-run").stdout
    assert "found no files" in cli("init", "nothing", status=1).stderr
    assert "is a file" in cli("init", "data/a.json", status=2).stderr
    assert not (cli.folder / "lakereflex.toml").exists()


@pytest.mark.parametrize("keeps_config", [True, False])
def test_a_new_folder_never_gets_the_table_of_another(cli, keeps_config):
    for number, region in enumerate(["eu", "ap"]):
        cli.write(f"data/{region}/events/a.json", f'{{"n":{number}}}')
        cli("init", "data")
        cli("run")
        if not keeps_config:
            (cli.folder / "lakereflex.toml").unlink()
    assert cli.cat("lake/events") == [{"n": 0}] and cli.cat("lake/ap_events") == [{"n": 1}]
    assert (cli.folder / "lake/eu_events").exists() != keeps_config


def test_folders_as_services_and_people_lay_them_out(cli):
    trail = "AWSLogs/111111111111/CloudTrail{}/{}/2027/01/04/a.json.gz"
    event = {"eventVersion": "1.08", "eventSource": "s3.amazonaws.com", "userIdentity": {"type": "Root"}}
    for region in ("eu-west-1", "us-east-1"):
        cli.write("d/" + trail.format("", region), gzip.compress(json.dumps({"Records": [event] * 2}).encode()))
    for number, path in enumerate(
        [
            trail.format("-Digest", "eu-west-1"),
            "stream/2027/01/04/09/a",
            "stream/processing-failed/2027/01/04/a",
            "all/2026/a",
            "all/orders/a",
            "jobs/3f2b8c1e-1111-4111-8111-111111111111/a",
            "jobs/4f2b8c1e-1111-4111-8111-111111111111/a",
            "stores/1001/01/02/a",
            "days/20270104/a",
            "mixed/a.json",
        ]
    ):
        cli.write(f"d/{path}", f'{{"n":{number}}}')
    pyarrow.parquet.write_table(pyarrow.table({"id": [1]}), cli.folder / "d/mixed/b.parquet")
    left_out = cli.report("init", "d", status=3)["left_out"]
    assert sorted(line.split("/: ")[0].rsplit("/")[-1] for line in left_out) == [
        "CloudTrail-Digest",
        "mixed",
        "processing-failed",
    ]
    cli("run")
    tables = {table.name: [row.get("n") for row in cli.cat(table)] for table in (cli.folder / "lake").iterdir()}
    numbers = {"stream": [1], "all": [3], "orders": [4], "jobs": [5, 6], "stores": [7], "days": [8]}
    assert {name: sorted(own) for name, own in tables.items() if name in numbers} == numbers
    assert tables.keys() - numbers.keys() == {"cloudtrail"} and len(tables["cloudtrail"]) == 4
    keys = {name: cli.report("describe", name)["partition_keys"] for name in ("cloudtrail", "stream", "stores", "days")}
    assert keys == {"cloudtrail": ["region", "dt"], "stream": ["dt"], "stores": [], "days": ["dt"]}


def test_a_bucket_gives_a_config_and_parameters_that_fit_it(aws, bucket):
    cli, name = bucket.cli, bucket.name
    del cli.env["LAKEREFLEX_CONFIG"]
    key = aws.client("kms").create_key()["KeyMetadata"]
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key["KeyId"]}
    rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
    bucket.s3.put_bucket_encryption(Bucket=name, ServerSideEncryptionConfiguration=rules)
    bucket.put("raw data/orders/2027/01/04/a.json", '{"n":1}')
    bucket.put("raw data/users/a.json", '{"n":2}')
    bucket.put("landing/shops/a.csv", "id,name\n1,Ann\n2,Bo\n")
    cli("init", f"s3://{name}", "--database", name)
    assert parameters(cli) == {
        **dict.fromkeys(["SourceBucket", "LakeBucket", "CrawlBucket", "ConfigBucket", "Database"], name),
        "SourcePrefix": "raw data/",
        "LakePrefix": "lake/",
        "CrawlPrefix": "landing/shops/",
        "ConfigKey": "_lakereflex/lakereflex.toml",
        "LakeKeyArns": key["Arn"],
    }
    functions = Stack(**parameters(cli)).of_type("Serverless::Function")
    assert set(functions) == {f"{name}Function" for name in ("Convert", "Classify", "Partitions", "Sweep")}
    cli("run")
    assert cli.cat(f"s3://{name}/lake/users/") == [{"n": 2}]
    assert [partition["Values"] for partition in bucket.partitions("orders")] == [["2027-01-04"]]
    assert bucket.table("shops")["StorageDescriptor"]["Location"] == f"s3://{name}/landing/shops/"

    # `sam deploy` keeps the last value of a parameter that is left out.
    bucket.put("more/a.json", '{"n":3}')
    deltalake.write_deltalake(cli.folder / "d", pyarrow.table({"id": [1]}))
    for file in (cli.folder / "d").rglob("*.*"):
        bucket.put(str(file.relative_to(cli.folder)), file.read_bytes())
    assert "--force" in cli("init", f"s3://{name}", status=2).stderr
    cli("init", f"s3://{name}", "--force")
    expected = {"SourcePrefix": "", "Database": name, "SyncPrefix": "d/", "SyncReadFrom": None}
    assert {key: parameters(cli).get(key) for key in expected} == expected


def test_a_config_with_sources_in_two_buckets_needs_two_stacks(bucket):
    job = "[[convert]]\nsource = 's3://{0}/'\n[[convert.target]]\nlocation = 's3://lake/{0}/'\n"
    bucket.put("lakereflex.toml", job.format("one") + job.format("two"))
    assert "a stack of its own" in bucket.cli("init", status=2).stderr
