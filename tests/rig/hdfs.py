"""A NameNode and a DataNode on loopback, from a folder of Hadoop's jars."""

import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stack import Server, free_port

PACKAGE = "org.apache.hadoop.hdfs.server"


class Hdfs:
    def __init__(self, jars: str) -> None:
        self.jars, self.url = jars, f"hdfs://127.0.0.1:{free_port()}"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.configure()
            subprocess.run(self.java(f"{PACKAGE}.namenode.NameNode", "-format"), capture_output=True, check=True)
            name_node = Server().start(self.java(f"{PACKAGE}.namenode.NameNode"), lambda: self.shell("-ls", "/"), 90)
            stack.callback(name_node.__exit__)
            probe = ("-put", "-f", str(self.folder / "core-site.xml"), "/probe")
            data_node = Server().start(self.java(f"{PACKAGE}.datanode.DataNode"), lambda: self.shell(*probe), 90)
            stack.callback(data_node.__exit__)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def configure(self) -> None:
        addresses = ["namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address"]
        settings = {
            "fs.defaultFS": self.url,
            "hadoop.tmp.dir": self.folder / "data",
            "dfs.replication": 1,
            # So that small files span blocks.
            "dfs.blocksize": 1 << 20,
            "dfs.webhdfs.enabled": "false",
            "dfs.datanode.hostname": "127.0.0.1",
            **{f"dfs.{name}": f"127.0.0.1:{free_port()}" for name in addresses},
        }
        properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
        for name in ("core", "hdfs"):
            (self.folder / f"{name}-site.xml").write_text(f"<configuration>{properties}</configuration>")
        for name in ("hdfs", "datanode", "static"):
            (self.folder / "webapps" / name).mkdir(parents=True)

    def java(self, *main: str) -> list[str]:
        options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8"]
        return ["java", *options, "-cp", f"{self.folder}:{self.jars}/*", *main]

    def shell(self, *arguments: str) -> bool:
        """Runs `hadoop fs`, and tells whether it succeeded."""
        command = self.java("org.apache.hadoop.fs.FsShell", *arguments)
        return subprocess.run(command, capture_output=True, check=False, timeout=120).returncode == 0
