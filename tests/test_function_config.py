"""How a warm function follows its config."""

import time
from contextlib import ExitStack

from conftest import Bucket
from stack import Lambda
from support import BINARIES, DONE, s3_event

CONFIG_LIFETIME = 60


def test_after_a_minute_a_changed_config_is_in_force_and_an_invalid_one_is_not(aws, tmp_path):
    changed, unreadable, refused = buckets = [Bucket(aws, tmp_path) for _ in range(3)]
    with ExitStack() as stack:
        functions = [stack.enter_context(Lambda(BINARIES / "lakereflex-convert", bucket.env)) for bucket in buckets]

        def convert(key):
            for bucket, function in zip(buckets, functions, strict=True):
                bucket.put(key, '{"n":1}')
                assert function.invoke(s3_event(bucket.name, key)) == DONE

        convert("raw/a")
        changed.configure(target="lake/u/")
        unreadable.put("lakereflex.toml", "[[convert]")
        refused.configure(target="raw/parquet/")
        # It may be for the new config, so it is to come again.
        assert "errorMessage" in functions[1].invoke(s3_event(unreadable.name, "more/a"))
        time.sleep(CONFIG_LIFETIME)
        convert("raw/b")
    files = [[len(bucket.keys(f"lake/{table}/{name}-")) for table in "tu" for name in "ab"] for bucket in buckets]
    assert files == [[1, 0, 0, 1], [1, 1, 0, 0], [1, 1, 0, 0]]
    assert ["keeping the last valid config" in function.output() for function in functions] == [False, True, True]
