#!/usr/bin/env python3
"""S3, Glue and SQS on loopback: moto, made as strict as the real services where the product depends on it.

    strict_aws.py PORT [--latency-ms 0] [--fault-rate 0] [--seed 1] [--spare-key KEY]

Beyond plain moto:
- requests run one at a time, so a conditional write is atomic;
- Glue refuses any string, list or map over the maximum in its service model;
- UpdateTable refuses a stale VersionId, and Glue refuses fields that its model lacks;
- GetTable answers carry a field that no client knows;
- BatchGetPartition processes one key at a time for a table named `slow_*`, and none for `stuck_*`;
- Glue answers carry NumberOfBuckets and UnprocessedKeys, without which Trino cannot read a table;
- GET /_calls returns, and DELETE /_calls clears, the count of requests by operation;
- --fault-rate throttles that share of requests, and as many again take effect but answer 500;
- --spare-key names an access key whose requests meet no such fault.
"""

import argparse
import collections
import io
import json
import logging
import random
import threading
import time
from collections.abc import Iterable
from typing import Any

import botocore.session
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wrappers import Request, Response

GLUE = botocore.session.get_session().get_service_model("glue")


def over_limit(shape: Any, value: Any, path: str) -> str | None:
    """Names the first value that its shape does not allow."""
    limit = shape.metadata.get("max")
    if limit is not None and shape.type_name in ("string", "list", "map") and len(value) > limit:
        return f"{path} has length {len(value)}, over the maximum of {limit}"
    if shape.type_name == "structure":
        if unknown := value.keys() - shape.members.keys():
            return f"{path} has no field {min(unknown)}"
        children = [(shape.members[k], v, f"{path}.{k}") for k, v in value.items()]
    elif shape.type_name == "list":
        children = [(shape.member, v, f"{path}[]") for v in value]
    elif shape.type_name == "map":
        children = [
            c for k, v in value.items() for c in ((shape.key, k, f"{path} key"), (shape.value, v, f"{path}.{k}"))
        ]
    else:
        children = []
    return next(filter(None, (over_limit(*c) for c in children if c[1] is not None)), None)


def glue_error(kind: str, message: str, status: int = 400) -> Response:
    return Response(json.dumps({"__type": kind, "Message": message}), status, content_type="application/x-amz-json-1.1")


def s3_error(code: str, status: int) -> Response:
    return Response(
        f"<Error><Code>{code}</Code><Message>injected</Message></Error>", status, content_type="application/xml"
    )


class Strict:
    def __init__(self, latency: float, fault_rate: float, seed: int, spare_key: str) -> None:
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.lock, self.calls = threading.Lock(), collections.Counter[str]()
        self.latency, self.fault_rate, self.random = latency, fault_rate, random.Random(seed)
        self.spared = f"Credential={spare_key}/"

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        body = request.get_data()
        if request.path != "/_calls":
            time.sleep(self.latency)
        with self.lock:
            response = self.answer(request, body)
        return response(environ, start_response)

    def answer(self, request: Request, body: bytes) -> Response:
        if request.path == "/_calls":
            counts = json.dumps(self.calls)
            if request.method == "DELETE":
                self.calls.clear()
            return Response(counts, content_type="application/json")
        target = request.headers.get("X-Amz-Target")
        self.calls[target or ("S3.LIST" if "list-type" in request.args else f"S3.{request.method}")] += 1
        rate = 0 if self.spared in request.headers.get("Authorization", "") else self.fault_rate
        luck = self.random.random() if rate else 0
        if luck < rate:
            return glue_error("ThrottlingException", "Rate exceeded") if target else s3_error("SlowDown", 503)
        if target and target.startswith("AWSGlue."):
            response = self.glue(request, target.split(".")[1], body)
        else:
            response = self.forward(request, body)
        if luck > 1 - rate:
            return glue_error("InternalServiceException", "injected", 500) if target else s3_error("InternalError", 500)
        return response

    def forward(self, request: Request, body: bytes, **environ: Any) -> Response:
        environ = {**request.environ, "wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body)), **environ}
        for key in ("werkzeug.request", "HTTP_TRANSFER_ENCODING"):
            environ.pop(key, None)
        response = Response.from_app(self.moto, environ, buffered=True)
        response.automatically_set_content_length = False
        return response

    def glue(self, request: Request, operation: str, body: bytes) -> Response:
        params = json.loads(body or b"{}")
        if problem := over_limit(GLUE.operation_model(operation).input_shape, params, operation):
            return glue_error("ValidationException", problem)
        if operation == "UpdateTable" and "VersionId" in params:
            ask = json.dumps({"DatabaseName": params["DatabaseName"], "Name": params["TableInput"]["Name"]}).encode()
            current = self.forward(request, ask, HTTP_X_AMZ_TARGET="AWSGlue.GetTable")
            if current.status_code == 200 and json.loads(current.data)["Table"]["VersionId"] != params["VersionId"]:
                return glue_error(
                    "ConcurrentModificationException", "Update table failed due to concurrent modifications."
                )
        unprocessed = []
        if operation == "BatchGetPartition" and params["TableName"].startswith(("slow_", "stuck_")):
            keys, taken = params["PartitionsToGet"], int(params["TableName"].startswith("slow_"))
            body, unprocessed = json.dumps({**params, "PartitionsToGet": keys[:taken]}).encode(), keys[taken:]
        response = self.forward(request, body)
        if "Get" not in operation or response.status_code != 200:
            return response
        answer = json.loads(response.data, object_hook=lambda o: {"NumberOfBuckets": 0, **o} if "SerdeInfo" in o else o)
        if operation == "BatchGetPartition":
            answer = {"Partitions": [], **answer, "UnprocessedKeys": unprocessed}
        if operation == "GetTable":
            answer["Table"] |= {"CatalogId": "123456789012", "FieldFromTheFuture": True}
        return Response(json.dumps(answer), content_type="application/x-amz-json-1.1")


if __name__ == "__main__":
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("port", type=int)
    p.add_argument("--latency-ms", type=float, default=0)
    p.add_argument("--fault-rate", type=float, default=0)
    p.add_argument("--seed", type=int, default=1)
    p.add_argument("--spare-key", default="")
    a = p.parse_args()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple("127.0.0.1", a.port, Strict(a.latency_ms / 1000, a.fault_rate, a.seed, a.spare_key), threaded=True)
