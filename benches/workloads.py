#!/usr/bin/env python3
"""Writes the seeded JSON Lines workloads that conversion speed is measured on.

workloads.py OUT_DIR [--mb 128] [--seed 1] [--only flat,nested]
"""

import argparse
import json
import time
import uuid
from pathlib import Path
from random import Random
from typing import Any

Record = dict[str, Any]

WORDS = (
    "order shipped delayed payment refund window kitchen garden river blue quick invoice "
    "customer account review café naïve Zürich 東京 данные please thanks again broken works"
).split()
AGENTS = [
    f"Mozilla/5.0 ({os}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{v}.0.0.0 Safari/537.36"
    for os in ("Windows NT 10.0; Win64; x64", "X11; Linux x86_64", "Macintosh")
    for v in range(110, 130)
]
COUNTRIES = "US DE IN BR JP FR GB CA AU MX".split()


def stamp(r: Random, i: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1767225600 + i // 50)) + f".{r.randrange(1000):03}Z"


def ident(r: Random) -> str:
    return str(uuid.UUID(int=r.getrandbits(128), version=4))


def flat(r: Random, i: int, done: float) -> Record:
    """Access logs: sixteen scalar fields, always in one order."""
    return {
        "id": i,
        "request_id": ident(r),
        "ts": stamp(r, i),
        "user_id": r.randrange(10**6),
        "method": r.choice(["GET"] * 6 + ["POST", "PUT"]),
        "path": f"/api/v2/items/{r.randrange(5000)}",
        "status": r.choice([200] * 12 + [301, 404, 500]),
        "bytes": int(r.lognormvariate(8, 1.5)),
        "latency_ms": round(r.expovariate(1 / 40), 3),
        "cached": r.random() < 0.3,
        "ip": ".".join(str(r.randrange(256)) for _ in range(4)),
        "country": r.choice(COUNTRIES),
        "agent": r.choice(AGENTS),
        "referrer": None if r.random() < 0.6 else f"https://example.com/{r.choice(WORDS[:12])}",
        "shard": r.randrange(64),
        "score": round(r.random(), 6),
    }


def nested(r: Random, i: int, done: float) -> Record:
    """Orders: structs, lists of structs and optional fields."""
    order: Record = {
        "order_id": i,
        "placed_at": stamp(r, i),
        "channel": r.choice(["web", "app", "store"]),
        "customer": {
            "id": r.randrange(10**6),
            "tier": r.choice(["free", "plus", "pro"]),
            "address": {
                "country": r.choice(COUNTRIES),
                "zip": f"{r.randrange(10**5):05}",
                "geo": {"lat": round(r.uniform(-90, 90), 5), "lon": round(r.uniform(-180, 180), 5)},
            },
        },
        "items": [
            {
                "sku": f"SKU-{r.randrange(20000)}",
                "qty": r.randint(1, 5),
                "price": round(r.uniform(1, 300), 2),
                "tags": r.sample(WORDS[:12], r.randrange(4)),
            }
            for _ in range(r.randint(1, 5))
        ],
    }
    if r.random() < 0.3:
        order["coupon"] = {"code": f"C{r.randrange(200)}", "percent": r.choice([5, 10, 25])}
    order["paid"] = r.random() < 0.9
    return order


def sparse(r: Random, i: int, done: float) -> Record:
    """Product analytics: 240 columns, about 18 of them in a record, in any order."""
    record: Record = {"event_id": i, "ts": stamp(r, i), "name": f"event_{r.randrange(40)}"}
    for k in r.sample(range(237), 15):
        record[f"prop_{k}"] = (r.randrange(1000), r.choice(WORDS), round(r.random() * 100, 2), r.random() < 0.5)[k % 4]
    return record


def text(r: Random, i: int, done: float) -> Record:
    """Reviews: long strings with escapes."""
    body = " ".join(r.choices(WORDS, k=r.randint(30, 200)))
    return {
        "id": ident(r),
        "ts": stamp(r, i),
        "stars": r.randint(1, 5),
        "title": " ".join(r.choices(WORDS, k=5)),
        "body": body.replace(" again ", '\n"again" '),
    }


def drift(r: Random, i: int, done: float) -> Record:
    """Access logs whose producer changes late in the file: a new struct, then two fields change type."""
    record = flat(r, i, done)
    if done > 0.6:
        record["trace"] = {"span": r.getrandbits(48), "sampled": r.random() < 0.1}
    if done > 0.8 and r.random() < 0.01:
        record["user_id"] = f"anon-{r.randrange(1000)}"
    if done > 0.9:
        record["bytes"] += 0.5
    return record


WORKLOADS = {f.__name__: f for f in (flat, nested, sparse, text, drift)}


def write(name: str, path: Path, size: int, seed: int) -> int:
    r, make, written, i = Random(f"{name}{seed}"), WORKLOADS[name], 0, 0
    with open(path, "w", encoding="ascii") as out:
        while written < size:
            written += out.write(json.dumps(make(r, i, written / size), separators=(",", ":")) + "\n")
            i += 1
    return i


if __name__ == "__main__":
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("out", type=Path)
    p.add_argument("--mb", type=float, default=128)
    p.add_argument("--seed", type=int, default=1)
    p.add_argument("--only", default=",".join(WORKLOADS))
    a = p.parse_args()
    a.out.mkdir(parents=True, exist_ok=True)
    for name in a.only.split(","):
        rows = write(name, a.out / f"{name}.jsonl", int(a.mb * 2**20), a.seed)
        print(f"{name}.jsonl: {rows} records")
