"""No function's log or reply holds a record's values, other than those of partitions."""

import gzip

import pytest
from crawled import avro, define, jsonl, orc, parquet
from delta_log import field, on_s3
from iceberg_writers import ByHand, s3_properties
from stack import Lambda
from support import BINARIES, SCHEDULE, bridge_event

TEXT, NUMBER = "hush", 7_391_846_205_731
CELLS = f"{TEXT},{NUMBER}\n"
GOOD = {"p": "shown", "n": NUMBER, "text": TEXT, "at": "2027-01-04", "s": {"l": [TEXT]}, "shop": TEXT}
FILES = {
    "good.json": jsonl(GOOD),
    "mistyped.json": jsonl(GOOD | {"n": TEXT, "text": NUMBER, "at": TEXT, "s": TEXT, "payload": f"{{{TEXT}"}),
    "fraction.json": jsonl(GOOD | {"n": NUMBER + 0.5}),
    "invalid.json": jsonl(GOOD | {"n": -NUMBER}),
    "broken.json": jsonl(GOOD) + f'{{"text":{TEXT}}}\n{{"text":"\xff{TEXT}"}}\n{{"text":"{TEXT}'.encode("latin-1"),
    "array.json": f'[{{"text":"{TEXT}"}}, {TEXT}, "{TEXT}", {NUMBER}',
    "headless.csv": CELLS * 3,
    "ragged.csv": f'text,n\n{CELLS}{TEXT},{TEXT},{TEXT}\n"{TEXT}"{TEXT},1\n"{TEXT}\n',
    "prose.txt": f"{TEXT} {NUMBER}",
    "page.xml": f"<a>{TEXT}</a>",
    "cut.json.gz": gzip.compress(jsonl(GOOD), 0)[:-12],
    "good.parquet": parquet(GOOD),
    "mistyped.parquet": parquet({"n": TEXT}),
    "cut.parquet": parquet(GOOD)[:-20] + TEXT.encode() * 4 + b"PAR1",
    "good.orc": orc(GOOD),
    "cut.avro": avro({"text": TEXT})[:-5],
}


def logged(bucket, name, entries, keys):
    """All that the function says of these objects, or the sweep if it comes upon them."""
    bucket.put("lakereflex.toml", f"database = '{bucket.name}'\n{entries}")
    events = [SCHEDULE] if name == "sweep" else [bridge_event(bucket.name, key) for key in keys]
    with Lambda(BINARIES / f"lakereflex-{name}", bucket.env) as function:
        replies = [function.invoke(event) for event in events]
    return f"{function.output()}\n{replies}"


def assert_discreet(log, *expected):
    assert [line for line in log.splitlines() if TEXT in line.lower() or str(NUMBER) in line] == []
    assert [word for word in expected if word not in log] == [], log


def land(bucket, *folders):
    files = {
        f"{folder}/{name}".format(name.replace(".", "_")): body for folder in folders for name, body in FILES.items()
    }
    for key, body in files.items():
        bucket.put(key, body)
    return list(files)


@pytest.mark.parametrize("name", ["convert", "sweep"])
def test_conversion(bucket, name):
    url = f"s3://{bucket.name}"
    entries = f"""
        [[convert]]
        source = '{url}/raw/'
        parse_json = ['payload']
        validate = ['n > 0']
        lookup = [{{ location = '{url}/shops.csv', on = {{ shop = 'id' }}, prefix = 'shop_' }}]
        target = [
            {{ location = '{url}/lake/t/', partition_by = ['p'], resolve = {{ at = 'date' }}, drift = 'reject' }},
            {{ location = '{url}/lake/d/', partition_by = ['day(text)'], format = 'delta', relationalize = true }},
        ]
        [[convert]]
        source = '{url}/twice/'
        lookup = [{{ location = '{url}/twice.csv', on = {{ shop = 'id' }}, prefix = 'shop_' }}]
        target = [{{ location = '{url}/lake/twice/' }}]
    """
    bucket.put("shops.csv", f"id,size\n{CELLS}")
    bucket.put("twice.csv", f"id,size\n{CELLS * 2}")
    bucket.put("twice/a", jsonl(GOOD))
    log = logged(bucket, name, entries, [*land(bucket, "raw"), "twice/a"])
    assert_discreet(log, "page.xml", "cut.json.gz", "twice.csv", "lake/d/")
    assert TEXT.encode() in b"".join(map(bucket.get, bucket.keys("lake/t/_lakereflex/rejects/")))


@pytest.mark.parametrize("name", ["classify", "sweep"])
def test_crawling(bucket, name):
    keys = land(bucket, "d/mixed/p=shown", "d/{}")
    log = logged(bucket, name, f"[[crawl]]\nroot = 's3://{bucket.name}/d/'", keys)
    assert_discreet(log, "broken.json", "ragged.csv", "headless_csv", "cut.parquet")


def test_partitions(bucket):
    define(bucket.glue, bucket.name, "t", f"s3://{bucket.name}/d", "p", "int")
    assert_discreet(logged(bucket, "partitions", "[[partitions]]\ntable = 't'", land(bucket, "d/p=x")), "good.json")


@pytest.mark.parametrize("name", ["manifests", "sweep"])
def test_publishing(bucket, name):
    keys, stats = [], f'{{"numRecords":2,"minValues":{{"v":"{TEXT}"}}'
    for table, kind in (("good", "string"), ("mistyped", "long"), ("damaged", "string"), ("torn", "string")):
        log = on_s3(bucket, f"lakes/{table}").create(field("v", kind))
        add = log.without(log.add("f", {"v": [TEXT] * 2}), [0])
        add["add"]["stats"] = stats + "}" * (table != "damaged")
        keys.append(f"lakes/{table}/{log.commit(add)}")
    bucket.put("lakes/damaged/f", FILES["cut.parquet"])
    bucket.put(keys[-1], jsonl({"add": add["add"] | {"size": "?"}})[:-9])
    for table, kind in (("ice", "string"), ("ice_mistyped", "int")):
        ice = ByHand(f"s3://{bucket.name}/lakes/{table}", s3_properties(bucket)).create()
        entries = ice.data([{"id": n, "v": f"{TEXT}{n}"} for n in range(2)])
        ice.commit(entries).commit(ice.equal([{"v": f"{TEXT}0"}], {}))
        ice.columns["v"] = (3, kind)
        keys.append(ice.evolve().commit().file.removeprefix(f"s3://{bucket.name}/"))
    log = logged(bucket, name, f"[[sync]]\nlocation = 's3://{bucket.name}/lakes/'", keys)
    assert_discreet(log, "lakes/good", "lakes/mistyped", "lakes/damaged", "lakes/torn", "lakes/ice/", "ice_mistyped")
