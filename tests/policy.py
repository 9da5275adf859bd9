"""The policies of aws/account.yaml against the calls that were really made."""

from ruamel.yaml import YAML

from tests.project import ROOT

# Needs no permission.
_FREE = {"sts:GetCallerIdentity"}


def allowed(*policies):
    resources = YAML().load(ROOT / "aws/account.yaml")["Resources"]
    documents = (resources[f"{name}Policy"]["Properties"]["PolicyDocument"] for name in policies)
    return _FREE | {
        action
        for document in documents
        for part in document["Statement"]
        if "Action" in part
        for action in part["Action"]
    }


def require_allowed(project):
    """Every call that bakery and Packer have made to the project's cloud."""
    log = project.state / "local/calls.log"
    made = {action for client, action in map(str.split, log.read_text().splitlines()) if client != "other"}
    assert made and made - allowed("Resolve", "Launch", "Bake") == set()
