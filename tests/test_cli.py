import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from support import ROOT, parse_all


def test_the_quickstart_shows_what_the_readme_says(cli):
    (cli.folder / "examples").symlink_to(ROOT / "examples")
    script, readme = (ROOT / "examples/quickstart").read_text(), (ROOT / "README.md").read_text()
    outputs = [cli(*shlex.split(line)).stdout for line in re.findall(r"^lakereflex (.*)", script, re.MULTILINE)]
    shown = re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1]
    assert shown in outputs[1]
    sources = sorted((ROOT / "examples/orders").iterdir())
    assert parse_all(outputs[2]) == parse_all("".join(path.read_text() for path in sources))
    totals = duckdb.connect(config={"autoinstall_known_extensions": False}).execute(
        "SELECT placed_at_day::text, sum(total) FROM read_parquet(?) GROUP BY ALL ORDER BY 1",
        [f"{cli.folder}/lake/orders/*/*.parquet"],
    )
    assert totals.fetchall() == [("2027-01-04", 59.5), ("2027-01-05", 87.25)]


def test_schema_shows_choices_and_counts(cli):
    cli.write("a", '{"id":1,"l":[1,"x"],"a b":null}\n{"id":"x","l":[]}\noops')
    assert cli("schema", "a", status=3).stdout == (
        "record    object 2\n"
        "├─ id     choice: string 1 | bigint 1\n"
        "├─ l      array 2\n"
        "│  └─ []  choice: string 1 | bigint 1\n"
        '└─ "a b"  null 1\n'
        "2 records in 1 object, 1 broken\n"
    )
    assert sorted(path.name for path in cli.folder.iterdir()) == ["a"]


def test_describe_traces_each_column_to_its_key(cli):
    cli("convert", cli.write("dt=1/a", '{"a.b":1,"L":[{"X y":2}]}'), "--to", "t", "--database", "db")
    described = cli.report("describe", "db.t")
    first, second = described["columns"][:2]
    assert (first["name"], first["source"]) == ("a_b", '$["a.b"]')
    assert second["fields"] == [{"name": "x_y", "type": "bigint", "source": '$.L[*]["X y"]'}]
    assert described["partitions"] == [["1"]] and "`l` array<struct<`x_y`:bigint>>" in described["ddl"]


def test_run_converts_what_is_new_or_changed(cli):
    cli.write("conf/c.toml", "[[convert]]\nsource='raw'\nexclude=['*.md']\n[[convert.target]]\nlocation='t'")
    for name, body in {"a": '{"n":1}', "b": '{"n":2}', "notes.md": "# hi", "_SUCCESS": ""}.items():
        cli.write(f"conf/raw/{name}", body)
    assert cli.report("run", "--config", "conf/c.toml")["skipped"] == 2
    cli.write("conf/raw/a", '{"n":3}')
    report = cli.report("run", "--config", "conf/c.toml")
    assert (report["objects"], report["unchanged"]) == (1, 1)
    assert cli.cat("conf/t") == [{"n": 3}, {"n": 2}]


def test_a_source_counts_once_however_it_is_reached(cli):
    (cli.folder / "latest.json").symlink_to(cli.write("a.json", '{"n":1}'))
    for source in (".", "./", "a.json", cli.folder / "a.json"):
        cli("convert", source, "--to", "t")
    assert cli.cat() == [{"n": 1}]


def test_processes_racing_on_one_table_agree(cli):
    sources = [
        cli.write(f"{n}.json", json.dumps({"p": n % 2, "v": [n, str(n), [n]][n % 3], f"k{n}": n})) for n in range(6)
    ]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda source: cli("convert", source, "--to", "t", "--partition-by", "p"), sources * 2))
    assert cli.cat() == parse_all("".join(source.read_text() for source in sources[::2] + sources[1::2]))


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("convert nowhere --to t", 1, "nowhere does not exist"),
        ("convert raw/a --to raw", 2, "lies in the table's folder"),
        ("convert raw --to gs://b/t", 2, "neither a local path nor"),
        ("convert raw --to t --partition-by week(ts)", 2, "`week` is not one of"),
        ("convert raw --to t --exclude *", 1, "found nothing to convert"),
        ("convert raw --to other/first", 2, "the table lake.first exists at"),
        ("convert raw --to first --partition-by n", 2, "made with no partition_by"),
        ("convert raw --to first/v2", 2, "lies inside the table at"),
        ("convert raw --to t --partition-by N", 0, "check their spelling"),
        ("convert raw", 2, "--to"),
        ("cat raw", 1, "no converted, Delta or Iceberg table"),
        ("describe missing", 1, "no table lake.missing"),
        ("run", 2, "needs a config"),
        ("run --config raw/a", 2, "TOML"),
    ],
)
def test_a_mistake_gets_its_cause(cli, command, status, message):
    cli("convert", cli.write("raw/a", '{"n":1}'), "--to", "first")
    assert message in cli(*command.split(), status=status).stderr


def test_bash_completes_commands_and_options_also_beside_a_broken_config(cli):
    cli.write("lakereflex.toml", "broken [")
    script = (
        cli("completions", "bash").stdout
        + """
        ask() {
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _lakereflex "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"
        }
        ask lakereflex doc; ask lakereflex convert --part"""
    )
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["doctor", "--partition-by"]
