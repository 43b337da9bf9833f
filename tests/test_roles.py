"""Each role in template.yaml against the calls that its built function makes."""

import json
from typing import NamedTuple

import pytest
from deployed import ACCOUNT, FUNCTIONS, REGION, Stack, fits
from role_scenarios import SCENARIOS, Site
from stack import Lambda
from support import BINARIES, DONE, SCHEDULE, bridge_event, sqs_event
from tap import Tap

S3_ACTIONS = {
    "HeadObject": "GetObject",
    "ListObjectsV2": "ListBucket",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    **dict.fromkeys(("CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"), "PutObject"),
}


def rights(call):
    """The actions and resources that AWS checks for it."""
    if call.service == "s3":
        bucket = f"arn:aws:s3:::{call.bucket}"
        resource = f"{bucket}/{call.key}" if call.key else bucket
        yield f"s3:{S3_ACTIONS.get(call.operation, call.operation)}", resource
        if call.has_if_match:
            yield "s3:GetObject", resource
        if call.status == 404 and not call.writes:
            yield "s3:ListBucket", bucket
        return
    sent = json.loads(call.body)
    resources = ["catalog", f"database/{sent.get('DatabaseName') or sent['DatabaseInput']['Name']}"]
    resources += [f"table/{sent['DatabaseName']}/{call.table or '*'}"] if "DatabaseName" in sent else []
    # Which of a batch's two names is checked is not confirmed.
    for action in {call.operation, call.operation.removeprefix("Batch")}:
        for resource in resources:
            yield f"glue:{action}", f"arn:aws:glue:{REGION}:{sent.get('CatalogId', ACCOUNT)}:{resource}"


def allows(statement, action, resource):
    return action in statement["Action"] and any(fits(pattern, resource) for pattern in statement["Resource"])


def denied(statements, needed):
    return {right for right in needed if not any(allows(statement, *right) for statement in statements)}


def needless(statements, needed):
    """Each action and each resource of a statement that no call depends on."""
    found = []
    for index, statement in enumerate(statements):
        for part in ("Action", "Resource"):
            for entry in statement[part]:
                narrower = statement | {part: [other for other in statement[part] if other != entry]}
                rest = [*statements[:index], narrower, *statements[index + 1 :]]
                # Each statement names the catalog, to be whole in itself.
                if not entry.endswith(":catalog") and not denied(rest, needed):
                    found.append((statement["Sid"], entry))
    return found


class Run(NamedTuple):
    statements: list
    needed: set


@pytest.fixture(scope="module", params=FUNCTIONS)
def run(request, aws, tmp_path_factory):
    name = request.param
    with Tap(aws) as tap:
        site = Site(aws, tmp_path_factory.mktemp(name))
        stack, tap.refuses = Stack(**site.parameters), site.refuses

        def start():
            return Lambda(BINARIES / f"lakereflex-{name}", tap.env(name) | stack.environment(name))

        with start() as function:
            assert "stack.toml" in function.invoke(bridge_event(site.source.name, "in/a"))["errorMessage"]
        for scenario in SCENARIOS.values() if name == "sweep" else [SCENARIOS[name]]:
            with start() as function:
                for event in scenario(site):
                    event, first = SCHEDULE if name == "sweep" else event, len(tap.calls)
                    reply = function.invoke(event if event is SCHEDULE else sqs_event(event))
                    was_refused = any(call.status == 403 and call.writes for call in tap.calls[first:])
                    assert (reply == DONE or reply.get("failures") == 0) != was_refused, function.output()
    statements = [entry for entry in stack.statements(name) if entry["Action"][0].startswith(("s3:", "glue:"))]
    assert not any("Condition" in statement for statement in statements)
    needed = {right for call in tap.calls if not site.is_optional(call) for right in rights(call)}
    return Run(statements, needed)


def test_the_role_allows_every_call(run):
    assert denied(run.statements, run.needed) == set()


def test_the_role_has_no_action_or_resource_that_its_function_does_without(run):
    assert needless(run.statements, run.needed) == []


def test_a_right_too_few_or_too_many_is_found(run):
    fewer = [entry | {"Action": [a for a in entry["Action"] if a != "glue:GetTable"]} for entry in run.statements]
    assert {action for action, _ in denied(fewer, run.needed)} == {"glue:GetTable"}
    first, *others = run.statements
    for part, entry in (("Action", "s3:PutBucketPolicy"), ("Resource", "arn:aws:s3:::payroll/*")):
        more = [first | {part: [*first[part], entry]}, *others]
        assert (first["Sid"], entry) in needless(more, run.needed)
