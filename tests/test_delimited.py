"""Delimited text as people save it, through `convert` and `crawl`."""

import gzip

import pytest

CLEAN = "id,zip,name,price\n1,01234,Ann,1.5\n2,20095,Bo,2\n3,80331,Zoë,\n"
ROWS = [
    {"id": 1, "zip": "01234", "name": "Ann", "price": 1.5},
    {"id": 2, "zip": "20095", "name": "Bo", "price": 2.0},
    {"id": 3, "zip": "80331", "name": "Zoë", "price": None},
]
# These can be read in place too.
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte order mark": "\ufeff" + CLEAN,
    "cr lf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted header": CLEAN.replace("id,zip,name,price", '"id","zip","name","price"'),
}
CONVERTED = {
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "empty rows": CLEAN + ",,,\n,,,\n",
    "joined files": CLEAN.replace("\n3,", "\nid,zip,name,price\n3,"),
    "decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "quoted": CLEAN.replace("Ann", '"Ann"').replace("\n2,", '\n"2",'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned and quoted": CLEAN.replace(",", ",   ").replace("Ann", '"Ann"'),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def rows(cli):
    return [{name: value for name, value in row.items() if name[0] != "_"} for row in cli.rows()]


@pytest.mark.parametrize("name", SAME | CONVERTED)
def test_convert_gives_the_rows_of_the_clean_file(cli, name):
    cli("convert", cli.write("in", (SAME | CONVERTED)[name]), "--to", "t")
    assert rows(cli) == ROWS


@pytest.mark.parametrize("name", SAME)
def test_crawl_gives_the_table_of_the_clean_file(bucket, trino, name):
    bucket.put("d/t/in", SAME[name].encode())
    bucket.cli("crawl", f"s3://{bucket.name}/d/")
    found = trino.sql(f"SELECT id, zip, name, price FROM hive.{bucket.name}.t ORDER BY id")
    assert found == [list(row.values()) for row in ROWS]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,town\nAnn,Oslo\nBo,Rome\n", ["name", "town"]),
        ("1,Ann\n2,Bo\n", ["col0", "col1"]),
        ("land,2026,2027\nDE,1.5,2.5\nFR,3.5,4.5\n", ["land", "2026", "2027"]),
        ("tags,more\n1;2;3,4;5;6\na;b;c,d;e;f\n", ["tags", "more"]),
        ("name\nAnn\nBo\nDoe; J.\n", ["name"]),
        ("a,a,\n1,2,3\n", ["a", "a_2", "col2"]),
    ],
)
def test_the_header(cli, text, names):
    (found,) = cli.report("classify", cli.write("in.csv", text))["files"]
    assert [column["name"] for column in found["columns"]] == names


def test_spaces_are_dropped_only_where_every_delimiter_has_them(cli):
    cli("convert", cli.write("spaced", 'id, name\n1, "Doe,  J.\nJr"\n2, Bo\n'), "--to", "t")
    assert [row["name"] for row in cli.cat()] == ["Doe,  J.\nJr", "Bo"]
    cli("convert", cli.write("tight", "id,name\n1, Ann\n2,Bo\n"), "--to", "u")
    assert [row["name"] for row in cli.rows("u")] == [" Ann", "Bo"]


def test_options_overrule_what_is_found(cli):
    cli.write("in", "Ann:Oslo\nZoë:Rome\n".encode("cp1252"))
    cli("convert", "in", "--to", "t", "--delimiter", ":", "--header", "false", "--encoding", "windows-1252")
    assert rows(cli) == [{"col0": "Ann", "col1": "Oslo"}, {"col0": "Zoë", "col1": "Rome"}]


def test_a_code_far_down_makes_its_whole_column_text(cli):
    cli.write("in.csv", "n,zip\n" + "1,20095\n" * 100_000 + "2,01234\n")
    cli("convert", "in.csv", "--to", "t")
    assert {row["zip"] for row in rows(cli)} == {"20095", "01234"}
    cli("convert", cli.write("later.csv", "n,zip\n3,80331\n"), "--to", "t")
    assert {row["zip"] for row in rows(cli)} == {"20095", "01234", "80331"}


def test_broken_rows_are_set_aside_and_their_neighbours_kept(cli):
    good = b"".join(b"%d,x\n" % n for n in range(20))
    cli.write("in.csv", b"id,name\n" + good + b"20,a,extra\n21,caf\xe9\n22,last\n")
    cli("convert", "in.csv", "--to", "t", status=3)
    assert [row["id"] for row in rows(cli)] == [*range(20), 22]
    said = next((cli.folder / "t/_lakereflex/rejects").iterdir()).read_text()
    assert "20,a,extra" in said and "--encoding" in said


def test_a_quoted_cell_whose_lines_look_like_rows_stays_one_cell(cli):
    note = "first" + "".join(f"\n{number},more" for number in range(12))
    cli("convert", cli.write("a.csv", f'id,note\n1,"{note}"\n'), "--to", "t")
    assert cli.cat() == [{"id": 1, "note": note}]
