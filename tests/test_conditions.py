"""Conditions and lookups on random data, beside DuckDB."""

import json
import os
import random

import deltalake
import duckdb
import pyarrow
import pyarrow.csv
import pyarrow.parquet
import pytest
from support import configure, lines, rejects

SEEDS = range(int(os.environ.get("LAKEREFLEX_SEEDS", 4)))
WORDS = ["", "a", "A", "ab", "b_c", "50%", "été", "Été", " a ", "it's"]
TYPES = "{n:'BIGINT',i:'BIGINT',j:'BIGINT',x:'DOUBLE',s:'VARCHAR',t:'VARCHAR',b:'BOOLEAN',ts:'TIMESTAMP',"
TYPES += "o:'STRUCT(k BIGINT, \"odd key\" VARCHAR)',l:'BIGINT[]'}"


def random_record(r, n):
    record = {
        "i": r.randint(-3, 3),
        "j": r.randint(-3, 3),
        "x": r.choice([r.randint(-3, 3), r.randint(-12, 12) / 4]),
        "s": r.choice(WORDS),
        "t": r.choice(WORDS),
        "b": r.random() < 0.5,
        "ts": f"2027-01-0{r.randint(3, 5)}T{r.choice(['00', '12'])}:00:00",
        "o": r.choice([{"k": r.randint(-3, 3), "odd key": r.choice(WORDS)}, {}]),
        "l": [r.choice([None, 1, 2]) for _ in range(r.randrange(3))],
    }
    return {"n": n} | {key: None if r.random() < 0.1 else value for key, value in record.items() if r.random() < 0.9}


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def expression(r, kind, depth):
    simple = {
        "number": ["i", "J", "x", "o.k", "l[2]", "len(l)", str(r.randint(-3, 3)), str(r.randint(-12, 12) / 4)],
        "text": ["s", "t", 'o."odd key"', quoted(r.choice(WORDS))],
        "truth": [
            "b",
            "o IS NULL",
            "1 = ANY (l)",
            "i < ALL (l)",
            "i * 0.1 + 0.2 = 0.3",
            "ts >= TIMESTAMP '2027-01-04 12:00:00'",
            "CAST(ts AS DATE) = DATE '2027-01-04'",
        ],
    }
    forms = {
        "number": "(N + N)|(N - N)|(N * N)|(N / 4)|(i % 2)|(- N)|abs(N)|length(T)|coalesce(N, N)|nullif(N, N)"
        "|CASE WHEN B THEN N ELSE N END|CASE T WHEN T THEN N END|TRY_CAST(T AS DOUBLE)",
        "text": "lower(T)|upper(T)|trim(T)|(T ~~ T)|coalesce(T, T)|CAST(i AS VARCHAR)",
        "truth": "(B AND B)|(B OR B)|(NOT B)|(B AND B OR NOT B)|(N ? N)|(T ? T)|(B = B)|(N IS NULL)|(T IS NOT NULL)"
        "|(B IS TRUE)|(B IS NOT FALSE)|(N IS DISTINCT FROM N)|(T IS NOT DISTINCT FROM T)|(N IN (1, N))"
        "|(N NOT IN (1, 2, NULL))|(T NOT IN (T, T))|(N BETWEEN N AND N)|(N NOT BETWEEN -1 AND N)|(T LIKE 'a%')"
        "|(T NOT LIKE '_')|(T LIKE '%')|(T LIKE '%t_%')|(T ILIKE '%TÉ')"
        "|(T LIKE '%!%' ESCAPE '!')|starts_with(T, T)|regexp_matches(T, '^[a-b]+$')",
    }
    if depth == 0 or r.random() < 0.15:
        return f"({r.choice(simple[kind])})"
    form = r.choice(forms[kind].split("|")).replace("~~", "||").replace("?", r.choice("= <> < <= > >= !=".split()))
    kinds = {"N": "number", "T": "text", "B": "truth"}
    words = form.replace("(", "( ").replace(")", " )").replace(",", " ,").split(" ")
    return " ".join(expression(r, kinds[word], depth - 1) if word in kinds else word for word in words)


@pytest.fixture
def db():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


def numbers(cli, table):
    files = cli.files(table)
    return sorted(n for file in files for n in pyarrow.parquet.read_table(file, columns=["n"])["n"].to_pylist())


@pytest.mark.parametrize("seed", SEEDS)
def test_conditions_agree_with_duckdb(cli, db, seed):
    r = random.Random(seed)
    source = cli.write("raw/a", lines(random_record(r, n) for n in range(300)))
    rule, conditions = f"({expression(r, 'truth', 2)}) OR n > 40", [expression(r, "truth", 3) for _ in range(100)]
    targets = "".join(
        f"[[convert.target]]\nlocation = 'where{index}'\nselect = ['n']\nwhere = {json.dumps(condition)}\n"
        for index, condition in enumerate(conditions)
    )
    configure(cli, f"validate = [{json.dumps(rule)}]", targets)
    cli("run", status=None)

    db.execute(f"CREATE TABLE records AS FROM read_json('{source}', columns = {TYPES})")

    def selected(condition):
        return [n for (n,) in db.execute(f"SELECT n FROM records WHERE {condition} ORDER BY n").fetchall()]

    assert [json.loads(line["text"])["n"] for line in rejects(cli)] == selected(f"({rule}) IS NOT TRUE")
    sizes = set()
    for index, condition in enumerate(conditions):
        expected = selected(f"({rule}) AND ({condition})")
        assert numbers(cli, f"where{index}") == expected, condition
        sizes.add(len(expected))
    assert len(sizes) > 30


def write_dimension(cli, rows, form):
    table = pyarrow.Table.from_pylist(rows)
    if form == "jsonl":
        cli.write("dim.jsonl", lines(rows))
    elif form == "csv":
        pyarrow.csv.write_csv(table, cli.folder / "dim.csv")
    elif form == "parquet":
        pyarrow.parquet.write_table(table, cli.folder / "dim.parquet")
    elif form == "parts":
        pyarrow.parquet.write_to_dataset(table, cli.folder / "dim.parts", max_rows_per_file=4, row_group_size=4)
    else:
        deltalake.write_deltalake(cli.folder / "dim.delta", table, partition_by=["i"])
    return table


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "parts", "delta"])
@pytest.mark.parametrize("seed", SEEDS)
def test_lookups_agree_with_duckdb(cli, db, seed, form):
    r = random.Random(seed)
    source = cli.write("raw/a", lines(random_record(r, n) for n in range(300)))
    keys = r.sample([(i, word) for i in [None, *range(-3, 4)] for word in WORDS[1:]], 50)
    rows = [{"i": i, "word": w, "label": r.choice([None, "p", "q,r"]), "rate": r.randrange(99) / 8} for i, w in keys]
    db.register("dim", write_dimension(cli, rows, form))
    miss, (number, text) = r.choice(["null", "reject"]), r.choice([("i", "s"), ("x", "t"), ("o.k", 'o."odd key"')])
    on = f"{{ '{number}' = 'i', '{text}' = 'word' }}"
    configure(
        cli, f"lookup = [{{ location = 'dim.{form}', on = {on}, miss = '{miss}' }}]", "select = ['n', 'label', 'rate']"
    )
    report = cli.report("run", status=None)

    expected = db.execute(f"""
        SELECT n, label, rate FROM read_json('{source}', columns = {TYPES}) AS r
        {"LEFT" if miss == "null" else ""} JOIN dim ON r.{number} = dim.i AND r.{text} = word ORDER BY n""").fetchall()
    assert [(row["n"], row["label"], row["rate"]) for row in cli.rows()] == expected
    assert report["rejected"] == 300 - len(expected) and sum(rate is not None for *_, rate in expected) > 20
