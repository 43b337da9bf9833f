"""Record paths and the envelopes of AWS services."""

import gzip
import json
import random

import pytest
from support import EXACT, ROOT, columns, rejects

REAL = ROOT.parent / "shared" / "data" / "real"
needs_real_files = pytest.mark.skipif(not REAL.is_dir(), reason="no real files")


def read(name):
    body = (REAL / name).read_bytes()
    return (gzip.decompress(body) if name.endswith(".gz") else body).decode()


@needs_real_files
@pytest.mark.parametrize(
    ("name", "path", "count"),
    [
        ("earthquakes.geojson.gz", "$.features[*]", 1707),
        ("unemployment.json", "$[*]", 1708),
        ("penguins.json", "$[*]", 344),
        ("football.json.gz", "$[*]", 6508),
        ("world_110m.topojson", "$.objects.countries.geometries[*]", 177),
        ("github_events.json.gz", "$[*]", 100),
        ("github_issues.json.gz", "$[*]", 100),
        ("ethereum_blocks.json.gz", "$[*]", 2),
        ("rasa_bot_event.json.gz", "$", 1),
        ("github_webhooks.jsonl.gz", "$", 270),
        ("nginx_plus_status.jsonl.gz", "$", 500),
        ("cloudtrail.json.gz", "$.Records[*]", 2),
        ("cloudtrail_events_wrapped.json", "$.test_events[*]", 9),
        ("cloudwatch_logs_subscription.gz", "$.logEvents[*]", 2),
        ("dynamodb_stream_event.json", "$.Records[*]", 2),
        ("dynamodb_export.jsonl", "$.Item", 2),
    ],
)
def test_real_files_have_their_records_at_their_paths(cli, name, path, count):
    assert cli.report("convert", REAL / name, "--to", "t", "--record-path", path)["records"] == count
    values = [EXACT.decode(text) for text in (read(name).splitlines() if ".jsonl" in name else [read(name)])]
    for key in path.removesuffix("[*]").split(".")[1:]:
        values = [value[key] for value in values]
    assert cli.cat() == (values[0] if path.endswith("[*]") else values)
    assert len(cli.rows()) == count


@needs_real_files
@pytest.mark.parametrize(
    ("name", "service", "column", "kind"),
    [
        ("cloudtrail.json.gz", "cloudtrail", "requestparameters", "string"),
        ("cloudwatch_logs_subscription.gz", "cloudwatch_logs", "loggroup", "string"),
        ("dynamodb_export.jsonl", "dynamodb", "favoritenumbers", "array<bigint>"),
        ("dynamodb_stream_event.json", "dynamodb", "dynamodb", "keys:struct<val:string,key:string>"),
    ],
)
def test_real_files_unwrap_by_name(cli, name, service, column, kind):
    assert cli.report("convert", REAL / name, "--to", "t", "--unwrap", service)["records"] == 2
    assert kind in columns(cli)[column]


def convert(cli, text, *options, status=0):
    cli.write("a.json", text)
    return cli.report("convert", "a.json", "--to", "t", *options, status=status)


def test_a_document_that_is_mostly_one_array_gets_its_path_named(cli):
    document = {"meta": {"page": 1}, "the data": {"rows": [{"n": n} for n in range(50)]}}
    path = convert(cli, json.dumps(document))["record_path"]
    assert path == '$."the data".rows[*]'
    assert cli.report("convert", "a.json", "--to", "t", "--record-path", path)["replaced"] == 1
    assert cli.cat() == document["the data"]["rows"]
    assert convert(cli, json.dumps(document) * 2)["record_path"] is None


def test_a_document_over_the_record_limit_streams_by_its_path(cli):
    rows = ",".join(f'{{"n":{n},"text":"{"x" * 990}"}}' for n in range(36_000))
    cli.write("a.json", f'{{"skipped":[{rows[: rows.index(",{", 3 << 20)]}],"rows":[{rows}],"after":1}}')
    assert "--record-path '$.rows[*]'" in cli("convert", "a.json", "--to", "t", status=1).stderr
    assert cli.report("convert", "a.json", "--to", "t", "--record-path", "$.rows[*]")["records"] == 36_000


@pytest.mark.parametrize("path", ["$.data.rows[*]", "data.rows", "$['data'].ROWS[]"])
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 0}])
def test_each_document_gives_its_records(cli, path, layout):
    rows = [[{"n": 1}, {"n": 2, "rows": [3]}], [], None, {"n": 4}, [5, [6]]]
    text = "\n".join(json.dumps({"id": "]}", "data": {"rows": own, "z": [{}]}}, **layout) for own in rows)
    convert(cli, "\ufeff" + text, "--record-path", path)
    assert cli.cat() == [{"n": 1}, {"n": 2, "rows": [3]}, {"n": 4}, 5, [6]]


def test_elements_on_lines_of_their_own_are_no_documents(cli):
    convert(cli, '{"data":[\n{"id":1,"data":{"x":1}},\n{"id":2,"data":[]}\n]}', "--record-path", "$.data[*]")
    assert cli.cat() == [{"id": 1, "data": {"x": 1}}, {"id": 2, "data": []}]


@pytest.mark.parametrize("text", ['[{"Item":ITEM},{"Item":ITEM}]', '{"Items":[ITEM,ITEM],"Count":2}', "ITEM ITEM"])
def test_dynamodb_items_in_other_layouts(cli, text):
    convert(cli, text.replace("ITEM", '{"a":{"N":"1"}}'), "--unwrap", "dynamodb")
    assert cli.cat() == [{"a": 1}] * 2


def test_a_path_that_no_document_has_fails(cli):
    cli.write("a.json", '{"rows":[{"n":1}]}')
    assert "nothing at $.row[*]" in cli("convert", "a.json", "--to", "t", "--record-path", "$.row[*]", status=1).stderr
    assert "--record-path `$.a[0]`" in cli("convert", "a.json", "--to", "t", "--record-path", "$.a[0]", status=2).stderr
    assert not (cli.folder / "t").exists()


def test_what_is_no_record_is_set_aside(cli):
    text = '{"rows":[{"n":1},{"n":oops},{"n":2}]}\n{"error":"busy"}\nlog line\n{"rows":"none"}\n{"rows":[{"n":3}]}'
    convert(cli, text, "--record-path", "$.rows[*]", status=3)
    assert cli.cat() == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert [line["text"] for line in rejects(cli)] == ['{"n":oops}', '{"error":"busy"}', "log line", '"none"']
    assert all(text[line["offset"] :].startswith(line["text"]) for line in rejects(cli))


def test_a_line_that_is_cut_anywhere_leaves_the_next(cli):
    line = '{"id":"x","meta":{"a":[1]},"rows":[{"n":1,"o":{"a":[1,{"b":2}]}},{"n":2}],"z":true}'
    for cut in range(1, len(line)):
        cli.write(f"raw/{cut:03}", f'{line[:cut]}\n{{"rows":[{{"next":{cut}}}]}}\n')
    cli("convert", "raw", "--to", "t", "--record-path", "$.rows[*]", status=3)
    records = cli.cat()
    assert [record["next"] for record in records if "next" in record] == list(range(1, len(line)))
    whole = sum(line.index(end) + len(end) <= cut for end in ("}]}}", '"n":2}') for cut in range(len(line)))
    assert len(records) == len(line) - 1 + whole
    assert len({line["source"] for line in rejects(cli)}) == len(line) - 1


def test_records_cross_the_window_at_any_byte(cli):
    r = random.Random(1)
    documents = [
        {"k" * r.randrange(1, 9): 12345, "rows": [r.randrange(10**9), {"é": "\n" * r.randrange(9)}]}
        for _ in range(90_000)
    ]
    convert(cli, "".join(json.dumps(document) for document in documents), "--record-path", "$.rows[*]")
    assert cli.cat() == [row for document in documents for row in document["rows"]]


def test_dynamodb_keeps_every_digit_and_sets_aside_what_is_no_item(cli):
    change = {
        "Metadata": {"at": 1},
        "Keys": {"k": {"N": "1" * 38}},
        "NewImage": {"l": {"L": [{"NULL": True}, {"N": ".5"}]}},
    }
    convert(cli, json.dumps(change) + '\n{"Item":{"k":"plain"}}\n{"itemCount":2}', "--unwrap", "dynamodb", status=3)
    assert cli.cat() == [{"Metadata": {"at": 1}, "Keys": {"k": int("1" * 38)}, "NewImage": {"l": [None, ".5"]}}]
    assert [line["reason"] for line in rejects(cli)] == ["expected a DynamoDB item or stream record"] * 2


def test_other_reading_settings_convert_an_object_again(cli):
    cli.write("a.csv", "a;b,c\n1;2,3\n")
    cli("convert", "a.csv", "--to", "t", "--delimiter", ",")
    assert cli.report("convert", "a.csv", "--to", "t", "--delimiter", ";")["replaced"] == 1
    assert cli.report("convert", "a.csv", "--to", "t", "--delimiter", ";")["unchanged"] == 1
    assert [sorted(record) for record in cli.cat()] == [["a", "b,c"]]
