"""For each function, a history that makes it use every kind of call. Each yields its events as they become due."""

import base64
import random

import pyarrow as pa
from conftest import Bucket
from crawled import define, jsonl, parquet
from delta_log import field, on_s3, remove
from iceberg_writers import ByPyIceberg, s3_properties
from support import SCHEDULE, bridge_event, deleted_event

CONFIG_KEY = "etc/stack.toml"


def bulky():
    """Text that needs an upload in parts, also once it is compressed."""
    text = base64.b64encode(random.Random(1).randbytes(7 << 20)).decode()
    return [text[start : start + 4096] for start in range(0, len(text), 4096)]


class Site:
    """A bucket or database of its own for each of the stack's parameters, so that no right stands in for another."""

    def __init__(self, aws, folder):
        buckets = [Bucket(aws, folder) for _ in range(7)]
        self.config, self.source, self.lake, self.sync, self.elsewhere, self.crawl, self.theirs = buckets
        self.glue, self.database = self.config.glue, self.config.name
        # By operation, what to do before its next call. It gives whether to refuse the call.
        self.once_before = {}
        self.parameters = {
            "ConfigBucket": self.config.name,
            "ConfigKey": CONFIG_KEY,
            "Database": self.database,
            "CatalogAccount": "210987654321",
            "SyncReadFrom": f"arn:aws:s3:::{self.elsewhere.name}/shared/*",
            "SyncDatabase": self.sync.name,
            "PartitionsDatabase": self.theirs.name,
        }
        places = {"Source": self.source, "Lake": self.lake, "Sync": self.sync, "Crawl": self.crawl}
        for name, bucket in (places | {"Partitions": self.theirs}).items():
            self.parameters |= {f"{name}Bucket": bucket.name, f"{name}Prefix": "in/"}

    def configure(self, entries):
        self.config.put(CONFIG_KEY, f"database = '{self.database}'\n{entries}")

    def is_optional(self, call):
        """A new table looks for one above it, as far up as it is let."""
        return (call.bucket, call.key) == (self.lake.name, "_lakereflex/schema.json")

    def refuses(self, call):
        return self.is_optional(call) or self.once_before.pop(call.operation, bool)()


def landed(bucket, key, body):
    bucket.put(key, body)
    return bridge_event(bucket.name, key)


def deleted(bucket, key):
    bucket.s3.delete_object(Bucket=bucket.name, Key=key)
    return deleted_event(bucket.name, key)


def convert(site):
    source, lake = site.source, site.lake
    site.configure(f"""
        [[convert]]
        source = 's3://{source.name}/in/small/'
        on_delete = 'forget'
        target = [
            {{ location = 's3://{lake.name}/in/plain/', partition_by = ['p'], quiet_minutes = 0 }},
            {{ location = 's3://{lake.name}/in/delta/', partition_by = ['p'], format = 'delta' }},
        ]
        [[convert]]
        source = 's3://{source.name}/in/large/'
        target = [{{ location = 's3://{lake.name}/in/large/' }}]
    """)
    yield landed(source, "in/small/a", jsonl({"p": 1, "s": {"a": 1}}, {"p": 2}) + b"{broken\n")
    lake.s3.create_multipart_upload(Bucket=lake.name, Key="in/delta/p=1/part-0123456789abcdef.parquet")
    yield landed(source, "in/small/b+c", jsonl({"p": 1, "s": {"b": 1}}))
    yield landed(source, "in/small/a", jsonl({"p": 1, "s": {"a": 0.5}}))
    yield deleted(source, "in/small/a")
    event = landed(source, "in/large/a", jsonl(*({"text": text} for text in bulky())))
    site.once_before["CompleteMultipartUpload"] = lambda: True
    yield event


def manifests(site):
    sync, elsewhere = site.sync, site.elsewhere
    site.configure(f"""
        [[sync]]
        location = 's3://{sync.name}/in/ice/'
        glue_table = '{sync.name}.ice'
        [[sync]]
        location = 's3://{sync.name}/in/delta/'
        read_from = ['s3://{elsewhere.name}/shared/']
        grace_minutes = 0
    """)
    table = ByPyIceberg(f"s3://{sync.name}/in/ice", s3_properties(sync)).create(pa.schema({"id": pa.int64()})).table
    table.append(pa.table({"id": [1]}))
    entry = {"Name": "ice", "Parameters": {"table_type": "ICEBERG", "metadata_location": table.metadata_location}}
    site.glue.create_database(DatabaseInput={"Name": sync.name})
    site.glue.create_table(DatabaseName=sync.name, TableInput=entry)
    log = on_s3(sync, "in/delta/t").create(field("id", "long"), field("p", "string"), keys=["p"])
    yield bridge_event(sync.name, table.metadata_location.removeprefix(f"s3://{sync.name}/"))

    def committed(*actions):
        return bridge_event(sync.name, f"in/delta/t/{log.commit(*actions)}")

    shared = on_s3(elsewhere, "shared").add("f", {"id": [1]}, {"p": "a"}, f"s3://{elsewhere.name}/shared/f")
    yield committed(shared, log.without(log.add("g", {"id": [2, 3]}, {"p": "b"}), [0]))
    yield committed(remove(shared), log.add("h", {"id": [4]}, {"p": "b"}))
    # What a crash can leave: half an upload, and no finished state.
    sync.s3.create_multipart_upload(Bucket=sync.name, Key="in/delta/t/_lakereflex/sync/copies/half.parquet")
    deleted(sync, "in/delta/t/_lakereflex/sync/state.json")
    yield SCHEDULE


def classify(site):
    crawl, url = site.crawl, f"s3://{site.crawl.name}/in"
    site.configure(f"crawl = [{{ root = '{url}/a/' }}, {{ root = '{url}/b/', state = '{url}/state/' }}]")
    for root in "ab":
        for name in "xy":
            yield landed(crawl, f"in/{root}/t{root}/p=1/{name}.json", jsonl({"s": {name: 1}}))
    # The object goes while its partition is being made.
    site.once_before["BatchCreatePartition"] = lambda: not deleted(crawl, "in/a/ta/p=2/x.json")
    yield landed(crawl, "in/a/ta/p=2/x.json", jsonl({"s": {"x": 1}}))
    yield landed(crawl, "in/a/logged/p=1/x.parquet", parquet({"a": 1}))
    yield landed(crawl, f"in/a/logged/_delta_log/{0:020}.json", "{}")


def partitions(site):
    crawl, theirs = site.crawl, site.theirs
    for database, name in ((site.database, "near"), (theirs.name, "far")):
        define(site.glue, database, name, f"s3://{theirs.name}/in/{name}", "p")
    site.configure(f"""
        partitions = [{{ table = 'near' }}, {{ table = '{theirs.name}.far' }}]
        crawl = [{{ root = 's3://{crawl.name}/in/c/' }}]
    """)
    for name in ("near", "far"):
        yield landed(theirs, f"in/{name}/p=1/a+b", "1")
        yield deleted(theirs, f"in/{name}/p=1/a+b")
    crawl.put("in/c/tc/p=1/a.json", jsonl({"a": 1}))
    crawl.cli("crawl", f"s3://{crawl.name}/in/c/", "--database", site.database)
    yield deleted(crawl, "in/c/tc/p=1/a.json")


SCENARIOS = {scenario.__name__: scenario for scenario in (convert, manifests, classify, partitions)}
