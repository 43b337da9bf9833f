"""Text from data stays text: in the terminal, in hints, in keys, in Glue and in manifests."""

import json
import os
import pty
import re
import shlex
import subprocess

import pyarrow
from deltalake import write_deltalake
from support import BINARIES, cat

ODD = "a\x1b[2J\x9b31m\u202e\nforged: 'q' `b` ${x} s<t>:,\\"
CONTROLS = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]|^forged", re.MULTILINE)


def on_terminal(cli, *args):
    ours, theirs = pty.openpty()
    command, shown = [BINARIES / "lakereflex", *args], b""
    with subprocess.Popen(command, cwd=cli.folder, env=cli.env | {"TERM": "dumb"}, stdout=theirs, stderr=theirs):
        os.close(theirs)
        try:
            while more := os.read(ours, 1 << 16):
                shown += more
        except OSError:  # how Linux tells that the other side has closed
            os.close(ours)
    return shown.decode().replace("\r\n", "\n")


def test_no_command_lets_data_drive_the_terminal(cli):
    record = {ODD: ODD, "p": ODD[5:], "s": {ODD: 1}}
    cli.write(f"raw/{ODD}/{ODD}.json", json.dumps(record) + f"\n{{{ODD}\n")
    cli.write(f"raw/{ODD}/{ODD}.xml", "<?xml version='1.0'?><a/>")
    cli.write(f"raw/csv/k={ODD}/a.csv", f'id,"{ODD[:12]}"\n1,x\n2,y\n')
    write_deltalake(cli.folder / "d", pyarrow.table({ODD: [ODD], "p": [ODD]}), partition_by=["p"])
    commands = [
        ("init", "raw"),
        ("convert", f"raw/{ODD}", "--to", "t", "--partition-by", "p"),
        ("schema", f"raw/{ODD}/{ODD}.json"),
        ("classify", f"raw/{ODD}/{ODD}.json"),
        ("crawl", "raw"),
        ("describe", "t"),
        ("status", "t"),
        ("cat", "t"),
        ("sync", "d"),
        ("describe", "d_athena"),
        ("cat", "d"),
    ]
    for command in commands:
        shown = on_terminal(cli, *command) + on_terminal(cli, *command, "--json")
        assert "forged" in shown and not CONTROLS.search(shown), (command, shown)
    assert json.loads(on_terminal(cli, "cat", "t")) == record


def test_a_hint_can_be_pasted_into_a_shell(cli):
    key = "it's $(x)"
    source = cli.write("a.json", json.dumps({key: [{"n": n} for n in range(2_000)]}))
    [hint] = re.findall("use (--record-path .*), or record_path", cli("convert", source, "--to", "t").stderr)
    assert cli.report("convert", source, "--to", "u", *shlex.split(hint))["records"] == 2_000


def test_keys_glue_and_manifests_hold_only_what_they_can_carry(bucket):
    cli, name = bucket.cli, bucket.name
    records = [{ODD: 1, "s": {ODD: [{ODD: 2}]}, "p": value} for value in ("../../x", "a=b/c", "%2F 'q'", ODD)]
    text = "".join(json.dumps(record) + "\n" for record in records)
    bucket.put("raw/a", text)
    bucket.put("landing/crawled/a.json", text)
    bucket.configure("partition_by = ['p']\nformat = 'delta'")
    cli("run")
    cli("crawl", f"s3://{name}/landing/")
    assert {record["p"]: record for record in cat(cli, f"s3://{name}/lake/t/")} == {own["p"]: own for own in records}

    files = [key for key in bucket.keys("") if key.endswith(".parquet")]
    assert len(files) == 4 and all(re.fullmatch(r"lake/t/p=[^/=\0-\x1f]+/[\w-]+\.parquet", key) for key in files)
    manifests = bucket.keys("lake/t/_symlink_format_manifest/")
    lines = [line for key in manifests for line in bucket.s3.get_object(Bucket=name, Key=key)["Body"].iter_lines()]
    assert sorted(line.decode() for line in lines) == [f"s3://{name}/{key}" for key in sorted(files)]
    for table in ("t", "t_athena", "t_spectrum", "crawled"):
        for column in bucket.table(table)["StorageDescriptor"]["Columns"]:
            assert re.fullmatch(r"[a-z0-9_]+ [a-z0-9_<>:,]+", f"{column['Name']} {column['Type']}")
            assert column["Type"].count("<") == column["Type"].count(">")
    serde = bucket.table("crawled")["StorageDescriptor"]["SerdeInfo"]["Parameters"]
    assert all(re.fullmatch(r"[\w.]+", key) for key in serde) and ODD.lower() in serde.values()
