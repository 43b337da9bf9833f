"""A target's settings, through the CLI, and tables that others defined."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from support import add, columns, configure, lines, rejects


@pytest.mark.parametrize(
    ("job", "target", "line", "cause"),
    [
        ("validate = [\n'a > 0',\n'a >'\n]", "", 5, "Expected: an expression"),
        ("validate = ['a = NULL']", "", 3, "IS NULL"),
        ("validate = [{ name = 'x', check = 'a' }]", "", 3, "rule ="),
        ("validate = ['a + 1']", "", 3, "not a condition"),
        ("record_path = '$..a'", "", 3, "$.features[*]"),
        ("unwrap = 'kinesis'", "", 3, "cloudwatch_logs"),
        ("lookup = [{ location = 'dim.csv', on = 'b' }]", "", 3, "it has a, name"),
        ("lookup = [{ location = 'dim.csv', on = [] }]", "", 3, "names no field"),
        ("", "where = 'median(a) > 1'", 6, "`median(a)` is not supported"),
        ("", "where = 'a > 1; DROP TABLE t'", 6, "Expected: EOF"),
        ("", f"where = '{' OR '.join(['a = 1'] * 400)}'", 6, "use IN"),
        ("", f"where = '{'(' * 200}a{')' * 200}'", 6, "recursion limit"),
        ("", "drop = ['a[0]']", 6, "items[*].sku"),
        ("", "where = 'tags[0] = 1'", 6, "from 1"),
        ("", "validate = ['a']", 6, "under [[convert]]"),
        ("", "[convert.lookup]\non = 'a'", 6, "in two"),
        ("", "select = []", 4, "names no field"),
        ("", "resolve = { id = 'int', ID = 'string' }", 6, "two actions"),
        ("", "rename = { 'a.b' = 'a.c' }", 6, "only its new key"),
        ("", "drift = 'ignore'", 6, "`rescue`"),
        ("", "weight = 0", 6, "nonzero"),
        ("", "choices = 'widest'", 6, "cast:TYPE"),
        ("", "[convert.target.resolve]\nb = 'json'\na.x = 'decimal(40,2)'", 8, "decimal(P,S)"),
        ("", "resolve = { a = 'timestamp:yyyy-MM-dd' }", 6, "%Y"),
        ("", "rename = { a = 'b' }\ndrop = ['b']", 7, "as the records have it"),
        ("", "drop = ['a']\npartition_by = ['day(a)']", 4, "leaves out"),
        ("", "rename = { a = 'b' }\npartition_by = ['a']", 4, "new name, `b`"),
        ("", "partition_by = ['week(a)']", 4, "year, month, day"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_reported_with_its_line_before_data_is_read(cli, job, target, line, cause):
    cli.write("raw/a.gz", b"\x1f\x8b reading this would fail in another way")
    cli.write("dim.csv", "a,name\n1,x\n")
    configure(cli, job, target)
    error = cli("run", status=2).stderr
    assert f"line {line}" in error and cause in error, error
    assert not (cli.folder / "t").exists()


def test_the_longest_condition_is_evaluated(cli):
    configure(cli, target=f"where = 'a{' + 1' * 990} IN ({', '.join(map(str, range(992, 5000)))})'")
    assert add(cli, "a", {"a": 1}, {"a": 2})["records"] == 1


def test_a_field_that_no_record_has_is_named(cli):
    configure(cli, "validate = ['user IS NULL OR id > 0 OR l.n > 0']", "drop = ['emial', 'user.id', 'home_phone']")
    in_array, mistyped, in_string = add(cli, "a", {"id": 1, "user": "u", "l": [{"n": 1}], "Home Phone": 1})[
        "unseen_fields"
    ]
    assert mistyped == "line 6 of the config: drop `emial`: no record has `emial`"
    assert "`l.n` outside an array" in in_array and "parse_json" in in_string


@pytest.mark.parametrize("setting", ["drop = ['user.email', 'home_phone']", "select = ['n', 'user.id']"])
@pytest.mark.parametrize("more", ["", "relationalize = true", "resolve = { user = 'json' }", "choices = 'cast:string'"])
def test_a_dropped_field_shows_nowhere(cli, setting, more):
    configure(cli, "validate = ['n > 0']", f"{setting}\n{more}")
    cli.write(
        "raw/a",
        '{"n":1,"user":{"id":1,"email":"SECRET"},"Home Phone":"SECRET"}\n'
        '{"n":2,"n":2,"user":{"id":2,"id":2,"\\u0065mail":"SECRET"}}\n'
        '{"n":3,"user":[{"id":3,"EMAIL":["SECRET",1e999]}]}\n'
        '{"n":4,"user":"{\\"email\\":\\"SECRET\\"}"}\n'
        '{"n":4,"user":"INFO {\\"\\\\u0065mail\\":\\"SECRET"}\n'
        '{"n":4,"user.email":"SECRET"}\n'
        '{"n":0,"user":{"email":"SECRET"}}\n'
        '{"n":5,"user":{"email":"SECRET\n',
    )
    cli.write("raw/b.csv", "n,Home Phone\n6,SECRET\n7,SECRET\n8,SECRET,one too many\n9,SECRET\n")
    done = cli("run", "--json", status=3)
    report = json.loads(done.stdout)
    assert (report["records"], report["rejected"]) == (9, 3) and report["discarded"] >= 2
    tables = [folder.name for folder in cli.folder.glob("t*")]
    state = [file.read_text() for table in tables for file in (cli.folder / table).rglob("*.json*")]
    assert "SECRET" not in str([[cli.rows(table) for table in tables], state, done.stdout, done.stderr])


def test_drop_takes_the_names_of_columns(cli):
    configure(cli, target="relationalize = true\ndrop = ['customer_home_phone', 'contact_info.email', 'm.*.e']")
    cli.write(
        "raw/a",
        '{"customer":{"Home Phone":1,"id":2},"Contact Info":{"email":3},'
        '"m":{"33333":{"v":4},"44444":{"e":5,"v":6},"33333":{"v":7}}}',
    )
    assert cli.report("run")["unseen_fields"] == []
    assert list(columns(cli)) == ["_row_id", "customer_id", "m_keys"]
    assert {row["_key"]: row["v"] for row in cli.rows("t_m")} == {"33333": 7, "44444": 6}


def test_a_replay_takes_the_text_out_of_rejects_once_a_field_is_dropped(cli):
    configure(cli, "validate = ['n > 0']")
    add(cli, "a", {"n": 1}, {"n": 0, "ssn": "SECRET"}, status=3)
    configure(cli, "validate = ['n > 0']", "drop = ['ssn']")
    assert cli.report("run")["outdated"] == 1
    cli("replay", status=3)
    assert [line.get("text") for line in rejects(cli)] == [None] and cli.cat() == [{"n": 1}]


def test_cells_are_judged_and_replayed_alike_whatever_their_column_holds(cli):
    configure(cli, "validate = ['a > b']")
    cli.write("raw/1.csv", "code,a,b\nx,10,9\ny,9,10\nz,NA2,NA1\n")
    cli.write("raw/2.csv", "code,a,b\n1.50,1,2\n2.50,1,3\n")
    cli("run", status=3)
    assert [row["code"] for row in cli.rows()] == ["x", "z"]
    configure(cli)
    cli("replay")
    assert sorted(row["code"] for row in cli.rows()) == ["1.50", "2.50", "x", "y", "z"]


@pytest.mark.parametrize(
    ("condition", "passing", "failing"),
    [
        ("CAST(a AS DECIMAL(9,2)) + 2.20 = 3.3", 1.1, 1.11),
        ("round(a + 2.2, 2) = 3.3", 1.1, 1.11),
        ("a = 18446744073709551615", 2**64 - 1, 2**64 - 2),
        ("a >= '2027-01-01'", 1_800_000_000_000, 1_700_000_000_000),
        ("strptime(a, '%d/%m/%Y') >= DATE '2027-01-01'", "04/01/2027", "05/01/2026"),
        ("a IS NOT NULL AND 0 < ALL (a.qty)", [{"qty": 1}, {"qty": 2}], [{"qty": 1}, {}]),
        ("0 < ANY (a.qty)", {"qty": 1}, {"qty": 0}),
        ("'gift' = ANY (a)", [None, "gift"], []),
        ("a > 5", "10", "ten"),
    ],
)
def test_conditions_on_values_as_records_have_them(cli, condition, passing, failing):
    configure(cli, target=f'where = "{condition}"\nselect = ["n"]')
    add(cli, "a", {"n": 1, "a": passing}, {"n": 2, "a": failing}, {"n": 3})
    assert cli.cat() == [{"n": 1}]


def test_a_misfit_stays_one(cli):
    configure(cli, target="resolve = { 'm.*' = 'double', 'm.a' = 'double', n = 'int' }\npartition_by = ['n']")
    record = {"m": {"a": "n/a"}, "n": 42.5}
    assert add(cli, "a", record)["null_partition"] == 1
    assert cli.cat() == [record]


def test_an_empty_array_keeps_its_count_when_the_table_takes_no_new_columns(cli):
    configure(cli, target="relationalize = true\ndrift = 'rescue'")
    add(cli, "a", {"n": 1, "l": []})
    add(cli, "b", {"l": []}, {"l": [1]})
    assert [(row["l_count"], row["_rescued"]) for row in cli.rows()] == [(0, None), (0, None), (None, {"/l": "[1]"})]


def test_a_full_table_keeps_its_commonest_fields_and_says_so(cli):
    configure(cli, target="relationalize = true")
    wide = {f"part_{a}": {f"{a}{'x' * n}": 1 for n in range(60)} for a in "abcdefghijklmnopqrstuvwxyzABCD"}
    assert add(cli, "a", wide, *[{"late": {"id": 1}}] * 3)["tables"][0]["full_tables"] == ["lake.t"]
    assert "late_id" in columns(cli)


@pytest.mark.parametrize(
    ("choices", "first", "later"),
    [
        ("cast:string", {"a": "string", "l": "array<string>"}, 7),
        ("project:bigint", {"a": "bigint", "l": "array<bigint>"}, "7"),
        (
            "make_struct",
            {"a": "struct<bigint:bigint,string:string>", "l": "array<struct<bigint:bigint,boolean:boolean>>"},
            "7",
        ),
    ],
)
def test_choices_resolve_every_path_that_has_several_types(cli, choices, first, later):
    configure(cli, target=f"choices = '{choices}'")
    add(cli, "a", {"a": 1, "l": [1, True], "plain": 1}, {"a": "x"})
    assert columns(cli) == first | {"plain": "bigint"}
    add(cli, "b", {"a": 2, "plain": "7"})
    assert columns(cli).items() >= first.items() and cli.cat()[2]["plain"] == later
    assert ("plain_string" in columns(cli)) == (choices == "make_struct")


def test_misfits_are_rescued_or_discarded_and_counted(cli):
    hints = "resolve = { a = 'bigint', d = 'decimal(4,1)', 'l[*]' = 'boolean' }"
    configure(cli, target=f"{hints}\n[[convert.target]]\nlocation = 'u'\n{hints}\nmisfits = 'discard'")
    record = {"a": [1], "d": 1.25, "l": ["true", "maybe"]}
    kept, discarded = add(cli, "a", {"a": "1"}, record)["tables"]
    assert [(table["misfits"], table["discarded"]) for table in (kept, discarded)] == [(3, 0), (0, 3)]
    assert cli.rows()[1]["_rescued"] == {"/a": "[1]", "/d": "1.25", "/l/1": '"maybe"'}
    assert cli.cat("u") == [{"a": 1}, {"d": Decimal("1.3"), "l": [True, None]}]
    cli.write("raw/b", '{"a":"SECRET","z":1,"z":2}')
    cli("run")
    assert cli.cat("u")[2] == {"z": 2}


def test_a_rename_merges_and_loses_nothing(cli):
    configure(cli, target="rename = { userId = 'user_id', a = 'b', b = 'a', 'l.x' = 'y' }")
    add(cli, "a", {"userId": 1, "a": 1, "b": "x"}, {"user_id": 2, "l": [{"x": 1}]}, {"userId": 3, "user_id": 4})
    assert cli.cat() == [{"user_id": 1, "b": 1, "a": "x"}, {"user_id": 2, "l": [{"y": 1}]}, {"userId": 3, "user_id": 4}]


def test_json_keeps_its_text_however_many_keys_it_has(cli):
    configure(cli, target="resolve = { extra = 'json' }\n[[convert.target]]\nlocation = 'u'")
    texts = ['{"z": 1.50, "a": null}', '{"a":1,"z":2}', '"text"', json.dumps({f"k{n}": n for n in range(5000)})]
    cli.write("raw/a", "".join(f'{{"extra":{text}}}\n' for text in texts))
    cli("run")
    assert [row["extra"] for row in cli.rows()] == texts
    assert cli.cat("u")[1] == {"extra": {"a": 1, "z": 2}}


def test_settings_are_fixed_for_fields_that_have_columns(cli):
    configure(cli, target="resolve = { at = 'date' }")
    add(cli, "a", {"at": "2027-01-04", "email": "e", "Home Phone": 1})
    for target, named in [
        ("", "resolve `at` = `date`"),
        ("resolve = { at = 'date' }\ndrop = ['email']", "drop `email`"),
        ("resolve = { at = 'date' }\ndrop = ['home_phone']", "drop `home_phone`"),
        ("resolve = { at = 'date' }\nrelationalize = true", "relationalize"),
    ]:
        configure(cli, target=target)
        assert named in cli("run", status=2).stderr
    configure(cli, target="resolve = { at = 'date', due = 'date' }\ndrop = ['phone']\nwhere = 'due IS NOT NULL'")
    add(cli, "b", {"due": "2027-02-01", "phone": "p"})
    assert columns(cli) == {"at": "date", "email": "string", "home_phone": "bigint", "due": "date"}


def test_each_target_reads_cells_as_it_would_alone(cli):
    configure(cli, target="resolve = { zip = 'string' }\n[[convert.target]]\nlocation = 'u'\nsource_columns = true")
    cli.write("raw/a.csv", "zip,n\n1.50,1\n2.5,2\n")
    cli("run")
    assert [row["zip"] for row in cli.rows()] == ["1.50", "2.5"]
    assert [(row["zip"], row["_source_offset"]) for row in cli.rows("u")] == [(1.5, 6), (2.5, 13)]


def test_two_ways_into_one_table_are_refused(cli):
    configure(cli, target="where = 'a = 1'\n[[convert.target]]\nlocation = 't'\nwhere = 'a = 2'")
    cli.write("raw/a", '{"a":1}\n{"a":2}')
    assert "two targets with different settings" in cli("run", status=2).stderr


def test_a_child_table_never_takes_over_another(cli):
    cli.write("other.json", '{"n":1}')
    cli("convert", "other.json", "--to", "t_items")
    configure(cli, target="relationalize = true")
    cli.write("raw/a", '{"items":[1]}')
    assert "holds another's rows" in cli("run", status=2).stderr
    assert cli.cat("t_items") == [{"n": 1}] and not cli.files()


def test_trino_reads_every_hinted_type(bucket, trino):
    values = {
        "tinyint": (-128, -128),
        "smallint": ("300", 300),
        "int": (7.0, 7),
        "float": (0.5, 0.5),
        "date": ("1969-12-31", date(1969, 12, 31)),
        "timestamp": ("2027-01-04T09:30:00.125+01:00", datetime(2027, 1, 4, 8, 30, 0, 125000)),
        "decimal(9,2)": (-0.05, Decimal("-0.05")),
        "decimal(18,0)": ("9" * 18, Decimal("9" * 18)),
        "decimal(20,1)": ("-" + "9" * 19, Decimal("-" + "9" * 19)),
        "decimal(38,0)": (10**38 - 1, Decimal(10**38 - 1)),
    }
    bucket.configure("[convert.target.resolve]\n" + "".join(f"c{n} = '{hint}'\n" for n, hint in enumerate(values)))
    record = {f"c{n}": given for n, (given, _) in enumerate(values.values())}
    # Once with a dictionary, and once without.
    bucket.put("raw/a", lines([record] * 5 + [{}]))
    bucket.put("raw/b", lines([record]))
    assert bucket.cli.report("run")["misfits"] == 0
    found = trino.sql(f"""SELECT {", ".join(record)} FROM hive.{bucket.name}.t
        WHERE c0 < 0 AND c4 = DATE '1969-12-31' AND c5 > TIMESTAMP '2027-01-04 08:30:00' AND c6 = -0.05 AND c8 < 0""")
    assert found == [[expected for _, expected in values.values()]] * 6
    assert bucket.records()[0]["c9"] == 10**38 - 1


def define_table(bucket, listed, keys, location="lake/t"):
    parquet = "org.apache.hadoop.hive.ql.io.parquet."
    storage = {
        "Columns": [{"Name": name, "Type": kind} for name, kind in listed.items()],
        "Location": f"s3://{bucket.name}/{location}",
        "InputFormat": parquet + "MapredParquetInputFormat",
        "OutputFormat": parquet + "MapredParquetOutputFormat",
        "SerdeInfo": {"SerializationLibrary": parquet + "serde.ParquetHiveSerDe"},
    }
    keys = [{"Name": name, "Type": kind} for name, kind in keys.items()]
    table = {"Name": "t", "TableType": "EXTERNAL_TABLE", "StorageDescriptor": storage, "PartitionKeys": keys}
    bucket.glue.create_database(DatabaseInput={"Name": bucket.name})
    bucket.glue.create_table(DatabaseName=bucket.name, TableInput=table)


def test_match_catalog_fills_a_table_that_someone_else_defined(bucket, trino):
    listed = {
        "orderid": "int",
        "placedat": "timestamp",
        "coupon_code": "varchar(10)",
        "items": "array<struct<sku:string,price:decimal(8,2)>>",
        "stock": "map<string,smallint>",
        "photo": "binary",
    }
    define_table(bucket, listed, {"dt": "date"})
    before = bucket.table()
    bucket.configure("choices = 'match_catalog'\npartition_by = ['dt=day(placedAt)']")
    first = {"orderId": "1", "placedAt": "2027-01-04T09:00:00Z", "Coupon Code": 5, "stock": {"a": 1}, "new": True}
    bucket.put("raw/a", lines([first | {"items": [{"SKU": "x", "price": 2.5}]}, {"orderId": "n/a", "photo": "AA"}]))
    assert bucket.cli.report("run")["misfits"] == 1
    assert bucket.table() == before
    query = f"SELECT orderid, coupon_code, items[1].price, stock, photo, dt FROM hive.{bucket.name}.t ORDER BY 1"
    assert trino.sql(query) == [[1, "5", Decimal("2.50"), {"a": 1}, None, date(2027, 1, 4)], [None] * 6]
    assert bucket.records()[0]["new"] and bucket.records()[1] == {"orderid": "n/a", "photo": "AA"}


def test_match_catalog_refuses_what_would_break_the_table(bucket):
    bucket.configure("choices = 'match_catalog'")
    bucket.put("raw/a", '{"n":1,"year":"soon"}')
    assert "does not exist" in bucket.cli("run", status=2).stderr
    define_table(bucket, {"n": "int"}, {"year": "int"})
    assert 'cannot be "soon"' in bucket.cli("run", status=1).stderr and not bucket.partitions()
    bucket.configure("choices = 'match_catalog'\ntable = 't'", target="lake/other/")
    assert "is at s3://" in bucket.cli("run", status=2).stderr


def test_replay_refuses_a_name_that_is_no_table_of_the_config(cli):
    cli.write("raw/click/a.json", '{"n":1}')
    job = "[[convert]]\nsource = 'raw/{type}/'\n[[convert.target]]\nlocation = 'lake/{type}/'\n"
    cli.write("lakereflex.toml", job)
    cli("run")
    cli("replay", "click")
    for name in ("clik", "other.click"):
        assert name in cli("replay", name, status=2).stderr
