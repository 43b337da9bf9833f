import itertools
import os

import pytest
from hdfs import Hdfs
from stack import Aws, Trino
from support import Cli

BUCKET_NUMBERS = itertools.count()


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def aws():
    with Aws() as server:
        yield server


def installed(variable):
    if variable not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs a server: install micromamba or set {variable}")
    return os.environ[variable]


@pytest.fixture(scope="session")
def trino(aws):
    with Trino(aws, installed("TRINO_HOME")) as server:
        yield server


@pytest.fixture(scope="module")
def hdfs():
    with Hdfs(installed("HADOOP_JARS")) as server:
        yield server


class Bucket:
    """A bucket of its own for one test, and a Glue database of the same name."""

    def __init__(self, aws, folder):
        self.name, self.s3, self.glue = f"bucket{next(BUCKET_NUMBERS)}", aws.client("s3"), aws.client("glue")
        self.s3.create_bucket(Bucket=self.name)
        self.env = {**aws.env, "LAKEREFLEX_CONFIG": f"s3://{self.name}/lakereflex.toml"}
        self.cli = Cli(folder, self.env)
        self.configure()

    def configure(self, settings="", source="raw/", target="lake/t/"):
        self.put(
            "lakereflex.toml",
            f"database = '{self.name}'\n[[convert]]\nsource = 's3://{self.name}/{source}'\n"
            f"[[convert.target]]\nlocation = 's3://{self.name}/{target}'\n{settings}",
        )

    def put(self, key, body):
        self.s3.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.s3.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix):
        return [o["Key"] for o in self.s3.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])]

    def records(self):
        return self.cli.cat(f"s3://{self.name}/lake/t/")

    def table(self, name="t"):
        return self.glue.get_table(DatabaseName=self.name, Name=name)["Table"]

    def partitions(self, name="t"):
        return self.glue.get_partitions(DatabaseName=self.name, TableName=name)["Partitions"]


@pytest.fixture
def bucket(aws, tmp_path):
    return Bucket(aws, tmp_path)
