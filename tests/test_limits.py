"""Just under each stated limit the input converts; past it comes a refusal that names the limit."""

import gzip
import json

import pytest


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_record_size(cli):
    record = {"s": "x" * (31 << 20)}
    cli("convert", cli.write("under", lines([{"n": 1}, record, {"n": 2}])), "--to", "t")
    assert cli.cat() == [{"n": 1}, record, {"n": 2}]
    endless = gzip.compress(b'{"n":1}\n{"s":"') + gzip.compress(b"x" * (64 << 20)) * 100
    error = cli("convert", cli.write("over", endless), "--to", "t", status=1).stderr
    assert "the record at byte 8 is over the limit of 32 MiB" in error


@pytest.mark.parametrize(("opener", "closer"), [('{"a":', "}"), ("[", "]")])
def test_depth(cli, opener, closer):
    under, over = (f'{{"d":{opener * levels}1{closer * levels}}}\n' for levels in (999, 100_000))
    report = cli.report("convert", cli.write("a", under + over + under), "--to", "t", status=3)
    assert (report["records"], report["rejected"]) == (2, 1)
    assert cli("cat", "t").stdout == under * 2
    assert "limit of 1000 levels" in next(cli.folder.glob("t/_lakereflex/rejects/*")).read_text()


def test_the_deepest_columns_open_in_other_readers(cli):
    cli("convert", cli.write("a", f'{{"d":{"[" * 29}1{"]" * 29}}}'), "--to", "t")
    assert cli.rows()[0]["_rescued"] is None


def test_partitions(cli):
    source = cli.write("a", lines({"k": n} for n in range(10_001)))
    assert "limit of 10000 partitions" in cli("convert", source, "--to", "t", "--partition-by", "k", status=1).stderr
    assert not (cli.folder / "t").exists()


def test_paths(cli):
    def tree(name, depth):
        return {f"{name}{key}": tree(name + key, depth - 1) for key in "abcdefghij"} if depth else 1

    assert (
        "limit of 50000 distinct paths"
        in cli("convert", cli.write("a", json.dumps(tree("k", 5))), "--to", "t", status=1).stderr
    )
    cli("convert", cli.write("b", json.dumps(tree("k", 4) | {"more": tree("m", 3)})), "--to", "t")
    assert cli.cat() == [tree("k", 4) | {"more": tree("m", 3)}]


def test_pointers_that_outgrow_their_values_give_way_to_whole_records(cli):
    record = f'{{"n":1,"{"k" * 1000}":[0,{",".join(["1e400"] * 30_000)}]}}\n'
    cli("convert", cli.write("a", record + '{"n":2}\n'), "--to", "t")
    assert cli("cat", "t").stdout == record + '{"n":2}\n'
    assert [(row["n"], row["_rescued"]) for row in cli.rows()] == [(1, {"": record.strip()}), (2, None)]
