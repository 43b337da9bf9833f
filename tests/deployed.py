"""What CloudFormation makes of template.yaml for given parameters. A resource's name is its logical id."""

import re

import yaml
from support import ROOT

ACCOUNT, REGION = "123456789012", "us-east-1"
FUNCTIONS = ("convert", "manifests", "classify", "partitions", "sweep")
NO_VALUE = object()
PSEUDO = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": NO_VALUE,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/lakereflex/0a1b2c3d-0000-4000-8000-0123456789ab",
}


class Loader(yaml.SafeLoader):
    def intrinsic(self, name, node):
        is_scalar = isinstance(node, yaml.ScalarNode)
        return {f"!{name}": self.construct_scalar(node) if is_scalar else self.construct_sequence(node, deep=True)}


Loader.add_multi_constructor("!", Loader.intrinsic)
TEMPLATE = yaml.load((ROOT / "template.yaml").read_text(), Loader)


def listed(value):
    return value if isinstance(value, list) else [value]


def fits(pattern, text):
    """With `*` as in IAM and EventBridge."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL) is not None


class Stack:
    """Fails, as CloudFormation would, on a wrong parameter and on a reference to a resource that is left out."""

    def __init__(self, **given):
        assert given.keys() <= TEMPLATE["Parameters"].keys()
        self.names = dict(PSEUDO)
        for name, declared in TEMPLATE["Parameters"].items():
            value = given[name] if name in given else declared["Default"]
            assert re.fullmatch(declared.get("AllowedPattern", ".*"), str(value)), name
            assert value in declared.get("AllowedValues", [value]), name
            self.names[name] = value.split(",") if declared["Type"] == "CommaDelimitedList" else value
        for rule in self.value(TEMPLATE["Rules"]).values():
            assert not rule.get("RuleCondition", True) or all(check["Assert"] for check in rule["Assertions"]), rule
        made = self.present("Resources")
        self.names |= {name: name for name in made}
        self.resources, self.outputs = self.value(made), self.value(self.present("Outputs"))

    def present(self, section):
        entries = TEMPLATE[section].items()
        return {name: entry for name, entry in entries if "Condition" not in entry or self.holds(entry["Condition"])}

    def holds(self, condition):
        return self.value(TEMPLATE["Conditions"][condition])

    def value(self, node):
        if isinstance(node, list):
            return [value for value in map(self.value, node) if value is not NO_VALUE]
        if not isinstance(node, dict):
            return node
        match list(node.items()):
            case [("!If", [condition, then, otherwise])]:
                return self.value(then if self.holds(condition) else otherwise)
            case [(name, argument)] if name.startswith("!"):
                return self.call(name, self.value(argument))
        return {key: value for key, member in node.items() if (value := self.value(member)) is not NO_VALUE}

    def call(self, *call):
        match call:
            case "!Ref", name:
                return self.names[name]
            case "!GetAtt", path:
                return self.names[path.split(".")[0]]
            case "!Sub", str(text):
                return self.call("!Sub", [text, {}])
            case "!Sub", [text, own]:
                return re.sub(r"\$\{(.+?)\}", lambda found: (self.names | own)[found[1]], text)
            case "!Join", [separator, parts]:
                return separator.join(parts)
            case "!Split", [separator, text]:
                return text.split(separator)
            case "!Select", [index, choices]:
                return choices[index]
            case "!Condition", name:
                return self.holds(name)
            case "!Equals", [one, other]:
                return one == other
            case "!Not", [condition]:
                return not condition
            case "!And", conditions:
                return all(conditions)
            case "!Or", conditions:
                return any(conditions)
        raise NotImplementedError(call)

    def of_type(self, kind):
        """The properties of each, by name."""
        return {name: entry["Properties"] for name, entry in self.resources.items() if entry["Type"] == f"AWS::{kind}"}

    def function(self, name):
        return self.of_type("Serverless::Function")[f"{name.title()}Function"]

    def environment(self, function):
        shared, own = self.value(TEMPLATE["Globals"]["Function"]), self.function(function)
        variables = shared["Environment"]["Variables"] | own.get("Environment", {}).get("Variables", {})
        return {name: str(value) for name, value in variables.items()}

    def statements(self, function):
        role = self.of_type("IAM::Role")[self.function(function)["Role"]]
        assert role.keys() == {"AssumeRolePolicyDocument", "Policies"}
        found = [statement for policy in role["Policies"] for statement in policy["PolicyDocument"]["Statement"]]
        assert {statement["Effect"] for statement in found} == {"Allow"}
        return [entry | {"Action": listed(entry["Action"]), "Resource": listed(entry["Resource"])} for entry in found]
