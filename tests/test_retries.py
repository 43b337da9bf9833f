"""Failures that pass, in the forms that S3 and Glue give them, cost no run its success."""

import json

import pytest
from tap import Call, Tap
from werkzeug.wrappers import Response


class FailingOnce(Tap):
    def __init__(self, aws, operation, failure):
        super().__init__(aws)
        self.operation, self.failure = operation, failure

    def answer(self, request):
        if Call.of(request).operation != self.operation:
            return self.forward(request)
        self.operation = None
        return self.failure


def refusal(code):
    return Response(json.dumps({"__type": code, "Message": "later"}), 400)


INSIDE = {"Errors": [{"PartitionValues": ["1"], "ErrorDetail": {"ErrorCode": "InternalServiceException"}}]}
OTHERS_UPLOADS = """<ListMultipartUploadsResult>
    <IsTruncated>true</IsTruncated><NextKeyMarker>lake/t/</NextKeyMarker>
</ListMultipartUploadsResult>"""


@pytest.mark.parametrize(
    "operation, failure",
    [
        ("GetTable", refusal("OperationTimeoutException")),
        ("GetTable", refusal("com.amazonaws.glue#ResourceNotReadyException")),
        ("BatchCreatePartition", Response(json.dumps(INSIDE))),
        ("PutObject", Response("<Error><Code>ConditionalRequestConflict</Code></Error>", 409)),
    ],
)
def test_a_conversion_goes_on(aws, bucket, operation, failure):
    bucket.put("raw/day=1/a", '{"n":1}')
    with FailingOnce(aws, operation, failure) as tap:
        bucket.cli.env |= tap.env("someone")
        bucket.cli("convert", f"s3://{bucket.name}/raw/", "--to", f"s3://{bucket.name}/lake/t/")
        assert tap.operation is None
        assert bucket.records() == [{"n": 1}] and len(bucket.partitions()) == 1


def test_an_abandoned_upload_is_found_behind_a_full_page_of_others(aws, bucket):
    bucket.put("raw/a", '{"n":1}')
    bucket.cli("run")
    bucket.s3.create_multipart_upload(Bucket=bucket.name, Key="lake/t/_lakereflex/rewrite/files/new/part")
    with FailingOnce(aws, "ListMultipartUploads", Response(OTHERS_UPLOADS)) as tap:
        bucket.cli.env |= tap.env("someone")
        bucket.cli("run")
    assert tap.operation is None and "Uploads" not in bucket.s3.list_multipart_uploads(Bucket=bucket.name)
