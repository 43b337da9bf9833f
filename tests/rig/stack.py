"""Starts the local stack on loopback: strict S3 and Glue, Trino (the engine behind Athena), and a Lambda function.

    with Aws() as aws, Trino(aws, TRINO_HOME) as trino, Lambda(BINARY, aws.env) as function:
        function.invoke(event)
        trino.sql("SELECT count(*) FROM hive.lake.events")

tests/run.py installs what this needs, and sets TRINO_HOME.
"""

import importlib.resources
import json
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import boto3
import trino

Env = dict[str, str]


def free_port() -> int:
    with socket.socket() as s:
        s.bind(("127.0.0.1", 0))
        return s.getsockname()[1]


class Server:
    stop_signal = signal.SIGKILL

    def start(self, command: list[str], ready: Callable[[], bool], seconds: int, env: Env | None = None) -> Self:
        self.log = tempfile.TemporaryFile()
        self.process = subprocess.Popen(command, stdout=self.log, stderr=subprocess.STDOUT, env=env)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if ready():
                    return self
            except Exception:
                pass
            time.sleep(0.2)
        self.__exit__()
        raise RuntimeError(f"{command[0]} did not start:\n{self.output()[-2000:]}")

    def output(self) -> str:
        """Standard output and error so far. The file's position is the server's too, and stays where it is."""
        return os.pread(self.log.fileno(), os.fstat(self.log.fileno()).st_size, 0).decode(errors="replace")

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Aws(Server):
    def __init__(self, *options: str) -> None:
        self.options, self.port = options, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "LAKEREFLEX_"))},
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self) -> Self:
        command = [sys.executable, str(Path(__file__).with_name("strict_aws.py")), str(self.port), *self.options]
        return self.start(command, lambda: self.calls() is not None, 60)

    def client(self, service: str) -> Any:
        return boto3.client(
            service,
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )

    def calls(self) -> dict[str, int]:
        """Requests by operation since the last call of this method."""
        return json.load(urllib.request.urlopen(urllib.request.Request(f"{self.url}/_calls", method="DELETE")))


class Lambda(Server):
    """One function under the emulator that `sam local invoke` runs in its container. It takes one event at a time.

    Without the two address flags the emulator listens on every interface, and it takes --help for a function's name.
    """

    stop_signal = signal.SIGTERM  # lets the emulator end the function's process too

    def __init__(self, binary: Path, env: Env) -> None:
        self.binary, self.env, self.port = binary, env, free_port()

    def __enter__(self) -> Self:
        folder = importlib.resources.files("samcli") / "local" / "rapid"
        emulator = folder / f"aws-lambda-rie-{'x86_64' if platform.machine() == 'x86_64' else 'arm64'}"
        command = [
            str(emulator),
            "--runtime-interface-emulator-address",
            f"127.0.0.1:{self.port}",
            "--runtime-api-address",
            f"127.0.0.1:{free_port()}",
            str(self.binary),
        ]
        return self.start(command, self.is_listening, 10, self.env)

    def is_listening(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def invoke(self, event: object) -> Any:
        """The function's reply, or its error object. The first call starts the function."""
        url = f"http://127.0.0.1:{self.port}/2015-03-31/functions/function/invocations"
        return json.load(urllib.request.urlopen(url, json.dumps(event).encode()))


class Trino(Server):
    """Catalogs `hive` (plain and symlink tables), `delta` and `iceberg`, all backed by Glue."""

    def __init__(self, aws: Aws, home: str) -> None:
        self.aws, self.home, self.port = aws, Path(home), free_port()

    def __enter__(self) -> Self:
        self.dir = tempfile.TemporaryDirectory()
        etc = Path(self.dir.name)
        for folder in ("catalog", "plugin"):
            (etc / folder).mkdir()
        glue = {
            "region": "us-east-1",
            "endpoint-url": self.aws.url,
            "aws-access-key": "test",
            "aws-secret-key": "test",
            "partitions-segments": 1,
        }
        s3 = {
            "region": "us-east-1",
            "endpoint": self.aws.url,
            "aws-access-key": "test",
            "aws-secret-key": "test",
            "path-style-access": "true",
        }
        common = {f"hive.metastore.glue.{k}": v for k, v in glue.items()} | {f"hive.s3.{k}": v for k, v in s3.items()}
        files: dict[str, dict[str, object]] = {
            "catalog/hive": {
                "connector.name": "hive",
                "hive.metastore": "glue",
                "hive.recursive-directories": "true",
                "hive.timestamp-precision": "MICROSECONDS",
                # moto has no column statistics, and Trino would retry for a minute.
                "hive.table-statistics-enabled": "false",
                **common,
            },
            "catalog/delta": {"connector.name": "delta_lake", "hive.metastore": "glue", **common},
            "catalog/iceberg": {"connector.name": "iceberg", "iceberg.catalog.type": "glue", **common},
            "config": {
                "coordinator": "true",
                "node-scheduler.include-coordinator": "true",
                "plugin.dir": etc / "plugin",
                "http-server.http.port": self.port,
                "discovery.uri": f"http://127.0.0.1:{self.port}",
                "catalog.config-dir": etc / "catalog",
                "http-server.log.enabled": "false",
            },
        }
        for name, properties in files.items():
            (etc / f"{name}.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        for plugin in ("hive", "delta-lake", "iceberg"):
            (etc / "plugin" / plugin).symlink_to(self.home / "plugin" / plugin)
        command = [
            "java",
            "-Xmx3G",
            "-XX:TieredStopAtLevel=1",
            "-Djdk.attach.allowAttachSelf=true",
            "-Dfile.encoding=UTF-8",
            "-Duser.timezone=UTC",
            f"-Dconfig={etc}/config.properties",
            "-Dnode.environment=test",
            "-Dnode.bind-ip=127.0.0.1",
            "-Dnode.internal-address=127.0.0.1",
            "-cp",
            f"{self.home}/lib/*",
            "io.trino.server.TrinoServer",
        ]
        return self.start(command, lambda: self.sql("SELECT count(*) FROM system.runtime.nodes") == [[1]], 180)

    def sql(self, query: str) -> list[list[Any]]:
        cursor = trino.dbapi.connect(host="127.0.0.1", port=self.port, user="test").cursor()
        # A new server answers some seconds before it has announced its catalogs to itself.
        for _ in range(60):
            try:
                return cursor.execute(query).fetchall()
            except trino.exceptions.TrinoQueryError as error:
                if error.error_name != "NO_NODES_AVAILABLE":
                    raise
                time.sleep(0.5)
        raise TimeoutError("Trino has no nodes")
