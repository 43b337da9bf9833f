"""`files` and `cat` against Hadoop's own NameNode and DataNode."""

import json
import random

from delta_log import field, on_disk
from iceberg_writers import ByHand


class ForHdfs(ByHand):
    """Records paths on HDFS, and writes to a local folder that is then uploaded."""

    def __init__(self, location, folder):
        super().__init__(location)
        self.local = ByHand(folder)

    def put(self, path, body):
        self.local.put(path, body)
        return f"{self.location}/{path}"


def ids(cli, *args):
    return [json.loads(line)["id"] for line in cli("cat", *args).stdout.splitlines()]


def test_an_iceberg_table_gives_its_files_and_rows(cli, hdfs):
    root, rng = f"{hdfs.url}/ice", random.Random(1)
    table = ForHdfs(root, cli.folder / "ice").create(["p"])
    large = table.data([{"id": n, "p": "a", "v": rng.randbytes(100).hex()} for n in range(20_000)])
    first = table.commit(large).metadata["current-snapshot-id"]
    table.commit(table.positions((large, [0, 19_999])), table.data([{"id": -1, "p": "b", "v": ""}]))
    table.put("metadata/version-hint.text", b"1")
    assert hdfs.shell("-put", str(cli.folder / "ice"), "/ice") and hdfs.shell("-cp", "/ice", "/copy")
    assert large["data_file"]["file_size_in_bytes"] > 2 << 20, "it spans blocks"

    assert cli("files", root).stdout.splitlines() == [f"{root}/data/{n}.parquet" for n in (0, 2)]
    assert ids(cli, root) == ids(cli, table.file) == [*range(1, 19_999), -1]
    assert ids(cli, root, "--version", str(first)) == list(range(20_000))
    assert "--moved" in cli("files", f"{hdfs.url}/copy", status=1).stderr
    assert cli("files", f"{hdfs.url}/copy", "--moved").stdout.startswith(f"{hdfs.url}/copy/data/0.parquet\n")


def test_a_table_cannot_lead_to_the_local_disk(cli, hdfs):
    table = ForHdfs(f"{hdfs.url}/leads", cli.folder / "leads").create()
    table.commit(table.data([{"id": 1}], file_path=f"file://{cli.folder}/leads/data/0.parquet"))
    assert hdfs.shell("-put", str(cli.folder / "leads"), "/leads")
    assert f"not on {hdfs.url}" in cli("cat", table.location, status=1).stderr


def test_a_delta_table_gives_its_rows(cli, hdfs):
    log = on_disk(cli, "delta").create(field("id", "long"))
    log.commit(log.add("f", {"id": [1, 2]}))
    assert hdfs.shell("-put", str(cli.folder / "delta"), "/delta") and ids(cli, f"{hdfs.url}/delta") == [1, 2]


def test_what_is_missing_or_cannot_be_done_is_named(cli, hdfs):
    assert "no Delta or Iceberg table at" in cli("files", f"{hdfs.url}/none", status=1).stderr
    assert "needs its name node" in cli("files", "hdfs:///ice", status=2).stderr
    assert "neither a local path nor an s3:// URL" in cli("sync", f"{hdfs.url}/ice", status=2).stderr
