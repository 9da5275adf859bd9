"""Where the template, the roles, the shipped recipes and the manual are, in a wheel and in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent

ANSIBLE = _ROOT / "ansible"
ROLES = ANSIBLE / "roles"
PACKER = _ROOT / "packer"
WORKFLOWS = _ROOT / ".github" / "workflows"
ACCOUNT_TEMPLATE = _ROOT / "aws" / "account.yaml"
CONSTRAINTS = _ROOT / "constraints.txt"
RECIPES = _ROOT / "recipes"
DOCS = _ROOT / "docs"
