"""template.yaml: its lints, and what it makes for each choice of parameters."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from deployed import ACCOUNT, FUNCTIONS, REGION, TEMPLATE, Stack, fits
from stack import Lambda
from support import BINARIES, NO_AWS, ROOT, SCHEDULE, bridge_event

SAM = ROOT / "target/tools/sam/bin"
KEYS = [f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{name}" for name in ("raw", "vendor", "lake")]
# They fit the samples in events/.
JOBS = [
    {"SourceBucket": "raw", "SourcePrefix": "orders/", "LakeBucket": "lake"},
    {"SyncBucket": "lake", "SyncPrefix": "delta/"},
    {"CrawlBucket": "lake", "CrawlPrefix": "landing/"},
    {"PartitionsBucket": "lake", "PartitionsPrefix": "visits/"},
]
EXTRAS = {
    "CreateSourceBucket": "true",
    "SourceAccount": "111122223333",
    "CatalogAccount": "444455556666",
    "SourceKeyArns": ",".join(KEYS[:2]),
    "LakeKeyArns": KEYS[2],
    "SyncDatabase": "sales",
    "PartitionsDatabase": "web",
    "AlarmTopic": f"arn:aws:sns:{REGION}:{ACCOUNT}:alarms",
}


def stack_of(*groups, **more):
    return Stack(ConfigBucket="lake", **{name: value for group in groups for name, value in group.items()} | more)


@pytest.fixture(scope="module")
def stacks():
    chosen = [jobs for count in range(1, 5) for jobs in itertools.combinations(JOBS, count)]
    return [stack_of(*jobs, extras) for jobs in chosen for extras in ({}, EXTRAS)]


@pytest.fixture
def sam(tmp_path):
    """Runs a program of SAM's environment, whose home says that it has just looked for a newer release."""
    if not SAM.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the SAM CLI, which tests/run.py installs")
    (tmp_path / ".aws-sam").mkdir()
    (tmp_path / ".aws-sam/metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    env = NO_AWS | {"HOME": str(tmp_path), "SAM_CLI_TELEMETRY": "0", "AWS_DEFAULT_REGION": REGION}

    def run(program, *args):
        done = subprocess.run([SAM / program, *args], cwd=ROOT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_it_passes_cfn_lint():
    lint = [Path(sys.executable).with_name("cfn-lint"), "--include-checks", "I", "--template", ROOT / "template.yaml"]
    done = subprocess.run(lint, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_passes_sam_validate(sam):
    assert "is a valid SAM Template" in sam("sam", "validate", "--lint")


def as_sam_reads(sam, overrides):
    """What SAM would build and run for each function, given that text for --parameter-overrides."""
    script = """if True:
        import json, sys
        from samcli.cli.types import CfnParameterOverridesType
        from samcli.lib.providers.sam_function_provider import SamFunctionProvider
        from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
        given = CfnParameterOverridesType().convert(sys.argv[1], None, None)
        stacks, _ = SamLocalStackProvider.get_stacks("template.yaml", parameter_overrides=given)
        for f in SamFunctionProvider(stacks).get_all():
            variables = {name: str(value) for name, value in f.environment["Variables"].items()}
            print(json.dumps([f.metadata["BuildProperties"]["Binary"], f.architecture, variables]))
    """
    return [json.loads(line) for line in sam("python", "-c", script, overrides).splitlines()]


@pytest.mark.parametrize(("overrides", "built"), [("Database=a", "arm64"), ("Architecture=x86_64", "x86_64")])
def test_sam_gives_its_builder_each_binary_and_the_chosen_architecture(sam, overrides, built):
    assert [read[:2] for read in as_sam_reads(sam, overrides)] == [[f"lakereflex-{name}", built] for name in FUNCTIONS]


def test_every_choice_of_parameters_gives_whole_roles_within_iams_limit(stacks):
    for stack in stacks:
        for name in stack.of_type("Serverless::Function"):
            statements = stack.statements(name.removesuffix("Function"))
            assert len({statement["Sid"] for statement in statements}) == len(statements)
            assert len(json.dumps(statements)) < 10_240 // 2, "real names are longer"
            for resources in (statement["Resource"] for statement in statements):
                assert resources and not any(re.search(r"^$|:::(/|$)|database/$", arn) for arn in resources), name


def test_every_glue_right_and_every_function_follow_the_catalogs_account():
    for given, owner in (("", ACCOUNT), ("444455556666", "444455556666")):
        stack = stack_of(*JOBS, EXTRAS, CatalogAccount=given)
        for function in FUNCTIONS:
            arns = [arn.split(":") for statement in stack.statements(function) for arn in statement["Resource"]]
            assert {arn[4] for arn in arns if arn[2:3] == ["glue"]} == {owner}
            assert stack.environment(function)["LAKEREFLEX_CATALOG_ID"] == given


@pytest.mark.parametrize("function", FUNCTIONS)
def test_keys_are_used_only_through_s3_and_source_keys_only_to_read(function):
    def with_keys(stack):
        return [statement for statement in stack.statements(function) if statement["Action"][0].startswith("kms:")]

    assert with_keys(stack_of(*JOBS)) == []
    statements = with_keys(stack_of(*JOBS, EXTRAS))
    granted = {(action, key) for entry in statements for action in entry["Action"] for key in entry["Resource"]}
    to_write = set() if function == "partitions" else {("kms:GenerateDataKey", KEYS[2])}
    assert granted == {("kms:Decrypt", key) for key in KEYS} | to_write
    through_s3 = {"StringEquals": {"kms:ViaService": f"s3.{REGION}.amazonaws.com"}}
    assert all(statement["Condition"] == through_s3 for statement in statements)


def test_only_a_named_account_may_send_events():
    assert stack_of(*JOBS).of_type("Events::EventBusPolicy") == {}
    [policy] = stack_of(*JOBS, EXTRAS).of_type("Events::EventBusPolicy").values()
    assert re.fullmatch(r"[\w-]{1,64}", policy["StatementId"])
    assert policy["Statement"]["Principal"] == {"AWS": "arn:aws:iam::111122223333:root"}


def matches(pattern, value):
    """As EventBridge does, for the operators that the template uses."""
    if isinstance(pattern, dict):
        return all(matches(inner, (value or {}).get(name)) for name, inner in pattern.items())

    def is_met(choice):
        match choice:
            case {"exists": wanted}:
                return (value is not None) == wanted
            case {"prefix": prefix}:
                return value is not None and value.startswith(prefix)
            case {"wildcard": wildcard}:
                return value is not None and fits(wildcard, value)
            case {"anything-but": str(other)}:
                return value not in (None, other)
        assert isinstance(choice, str)
        return value == choice

    return any(map(is_met, pattern))


def woken(stack, event):
    """The functions that get it, by way of a rule, a queue that admits the rule, and a role that reads the queue."""
    found = set()
    for name, rule in stack.of_type("Events::Rule").items():
        for queue in [target["Arn"] for target in rule["Targets"] if matches(rule["EventPattern"], event)]:
            [policy] = [policy for policy in stack.of_type("SQS::QueuePolicy").values() if policy["Queues"] == [queue]]
            assert name in policy["PolicyDocument"]["Statement"][0]["Condition"]["ArnEquals"]["aws:SourceArn"]
            [source] = [s for s in stack.of_type("Lambda::EventSourceMapping").values() if s["EventSourceArn"] == queue]
            function = source["FunctionName"].removesuffix("Function").lower()
            reads = [s["Resource"] for s in stack.statements(function) if "sqs:ReceiveMessage" in s["Action"]]
            assert reads == [[queue]]
            found.add(function)
    return found


def sample(name, key=None, **detail):
    event = json.loads((ROOT / "events" / f"{name}.json").read_text())
    event["detail"] |= detail | ({"object": {"key": key}} if key else {})
    return event


@pytest.mark.parametrize(
    ("event", "functions"),
    [
        (sample("eventbridge"), {"convert"}),
        (sample("eventbridge", "returns/a.json"), set()),
        (sample("eventbridge") | {"detail-type": "Object Tags Added"}, set()),
        (bridge_event("raw", "orders/a") | {"detail-type": "Object Restore Completed"}, {"convert"}),
        (sample("partitions/deleted", "orders/a", bucket={"name": "raw"}), {"convert"}),
        (sample("partitions/deleted", "orders/a", bucket={"name": "raw"}, reason="Lifecycle Expiration"), set()),
        (sample("manifests/eventbridge"), {"manifests"}),
        (sample("manifests/eventbridge", "delta/t/metadata/v2.metadata.json"), {"manifests"}),
        (sample("manifests/eventbridge", "delta/t/metadata/v2.metadata.json.gz"), {"manifests"}),
        (sample("manifests/eventbridge", "delta/t/metadata/version-hint.text"), {"manifests"}),
        (sample("manifests/eventbridge", "delta/t/part-0.parquet"), set()),
        (sample("manifests/eventbridge", "delta/t/_lakereflex/sync/state.json"), set()),
        (sample("manifests/eventbridge", "orders/a.json"), set()),
        (sample("classify/eventbridge"), {"classify"}),
        (sample("partitions/deleted", "landing/trips/day=1/a.csv"), {"partitions"}),
        (sample("partitions/eventbridge"), {"partitions"}),
        (sample("partitions/deleted"), {"partitions"}),
    ],
)
def test_an_event_reaches_just_its_function(event, functions):
    assert woken(stack_of(*JOBS), event) == functions


def test_with_no_prefix_a_rule_takes_its_whole_bucket():
    stack = stack_of(*JOBS, {name: "" for name in TEMPLATE["Parameters"] if name.endswith("Prefix")})
    assert woken(stack, sample("eventbridge", "a")) == {"convert"}
    assert woken(stack, sample("manifests/eventbridge", "t/_delta_log/0.json")) == {*FUNCTIONS[1:4]}


def alarms_on(stack, metric):
    """By the queue that each watches."""
    alarms = stack.of_type("CloudWatch::Alarm").values()
    return {alarm["Dimensions"][0]["Value"]: alarm for alarm in alarms if alarm.get("MetricName") == metric}


def test_each_queue_has_an_alarm_that_one_retry_does_not_ring(stacks):
    for stack in stacks:
        queues, ages = stack.of_type("SQS::Queue"), alarms_on(stack, "ApproximateAgeOfOldestMessage")
        sources = {source["EventSourceArn"]: source for source in stack.of_type("Lambda::EventSourceMapping").values()}
        assert ages.keys() == sources.keys()
        assert alarms_on(stack, "ApproximateNumberOfMessagesVisible").keys() == queues.keys() - sources.keys()
        for queue, source in sources.items():
            hidden, timeout = queues[queue]["VisibilityTimeout"], stack.function(source["FunctionName"][:-8])["Timeout"]
            assert hidden >= 6 * timeout + source.get("MaximumBatchingWindowInSeconds", 0)
            assert hidden + timeout < ages[queue]["Threshold"] < 2 * hidden


def test_every_alarm_notifies_the_topic_and_is_documented():
    alarms = stack_of(*JOBS, AlarmTopic=EXTRAS["AlarmTopic"]).of_type("CloudWatch::Alarm")
    assert all(alarm["AlarmActions"] == [EXTRAS["AlarmTopic"]] for alarm in alarms.values())
    documented = re.findall(r"^\| `(\S+Alarm)`", (ROOT / "docs/alarms.md").read_text(), re.MULTILINE)
    assert {re.sub(r"^\w+(?=DeadLetters|QueueAge)", "…", name) for name in alarms} == set(documented)


def searches(stack):
    """The namespace, metrics and functions or queues of each of the dashboard's graphs."""
    [dashboard] = stack.of_type("CloudWatch::Dashboard").values()
    for widget in json.loads(dashboard["DashboardBody"])["widgets"]:
        [[metric]] = widget["properties"]["metrics"]
        form = r"SEARCH\('\{([\w/]+),\w+\} (.+) \(\"(.+)\"\)', '(?:Sum|Maximum)', 300\)"
        namespace, metrics, names = re.fullmatch(form, metric["expression"]).groups()
        yield namespace, re.findall(r'MetricName="(\w+)"', metrics), names.split('" OR "')


def test_the_dashboard_shows_the_functions_and_queues_that_there_are(stacks):
    for stack in stacks:
        for namespace, _, names in searches(stack):
            assert set(names) == stack.of_type("SQS::Queue" if "SQS" in namespace else "Serverless::Function").keys()


def test_the_functions_print_every_metric_that_an_alarm_or_graph_names(bucket):
    stack, printed = stack_of(*JOBS), set()
    bucket.put("raw/a", '{"n":1}')
    for name in FUNCTIONS:
        env = bucket.env | {"AWS_LAMBDA_FUNCTION_NAME": f"{name.title()}Function"}
        with Lambda(BINARIES / f"lakereflex-{name}", env) as function:
            function.invoke(SCHEDULE if name == "sweep" else bridge_event(bucket.name, "raw/a"))
        for line in (json.loads(text) for text in function.output().splitlines() if '"_aws"' in text):
            [directive] = line["_aws"]["CloudWatchMetrics"]
            assert (directive["Namespace"], directive["Dimensions"]) == ("lakereflex", [["Function"]])
            printed |= {(line["Function"], m["Name"]) for m in directive["Metrics"] if isinstance(line[m["Name"]], int)}

    alarms = stack.of_type("CloudWatch::Alarm").values()
    parts = [part["MetricStat"]["Metric"] for alarm in alarms for part in alarm.get("Metrics", [])[1:]]
    watched = [metric for metric in [*alarms, *parts] if metric.get("Namespace") == "lakereflex"]
    assert {metric["Dimensions"][0]["Name"] for metric in watched} == {"Function"}
    assert {(metric["Dimensions"][0]["Value"], metric["MetricName"]) for metric in watched} <= printed
    shown = {metric for namespace, metrics, _ in searches(stack) if namespace == "lakereflex" for metric in metrics}
    assert shown == {metric for _, metric in printed}


def test_the_guide_has_every_parameter():
    rows = re.findall(r"^\| (`[A-Z].*?) \|", (ROOT / "docs/deploy.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == TEMPLATE["Parameters"].keys()


def test_the_guides_local_invocations_fit_the_template_and_the_samples(sam):
    guide = (ROOT / "docs/deploy.md").read_text()
    [overrides] = re.findall(r'^PARAMETERS="(.*)"$', guide.replace("\\\n", ""), re.MULTILINE)
    stack = Stack(**dict(pair.split("=") for pair in overrides.split()))
    assert [read[2] for read in as_sam_reads(sam, overrides)] == [stack.environment(name) for name in FUNCTIONS]
    invoked = []
    for command in re.findall(r"^sam local invoke (.*)", guide, re.MULTILINE):
        logical_id, *options = shlex.split(command)
        options, function = dict(zip(options[::2], options[1::2], strict=True)), logical_id[:-8].lower()
        assert logical_id in stack.of_type("Serverless::Function")
        event = json.loads((ROOT / options.pop("--event")).read_text())
        assert options == {"--parameter-overrides": "$PARAMETERS"}
        if function == "sweep":
            assert event["detail-type"] == "Scheduled Event"
        else:
            assert woken(stack, json.loads(event["Records"][0]["body"])) == {function}
        assert f"aws s3 cp events/lakereflex.toml {stack.environment(function)['LAKEREFLEX_CONFIG']}\n" in guide
        invoked.append(function)
    assert invoked == list(FUNCTIONS)
