"""Account settings: bakery.toml, overridden by BAKERY_* variables, overridden by flags."""

import ipaddress
import os
import re
import secrets
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from bakery.core import files
from bakery.core.errors import BadInput
from bakery.core.validation import Duration, KeyPath, Model, check_duration, matching, validate

FILE = "bakery.toml"
WARM_RATES = range(100, 301)  # what EBS offers, in MiB/s


def _xdg(variable: str, default: str) -> Path:
    """bakery's folder under an XDG base folder, the same on every operating system.

    platformdirs would ignore a relative path in the variable, and so lose the state that is kept there.
    """
    if base := os.environ.get(variable):
        return Path(base) / "bakery"
    return Path.home() / default / "bakery"


def _words(value: Any) -> Any:
    """A list, from a variable's text such as `a,b` or `a b`."""
    if not isinstance(value, str):
        return value
    return value.replace(",", " ").split()


def _pairs(value: Any) -> Any:
    """A map, from a variable's text such as `a=1,b=2`."""
    if not isinstance(value, str):
        return value
    pairs = {}
    for word in _words(value):
        key, _, item = word.partition("=")
        pairs[key] = item
    return pairs


def _cidr(text: str) -> str:
    return str(ipaddress.IPv4Network(text, strict=False))


def _duration_or_off(text: str) -> str:
    return "off" if text.lower() == "off" else check_duration(text)


def _rate_or_off(value: Any) -> int | str:
    text = str(value).lower()
    if text == "off":
        return text
    if text not in map(str, WARM_RATES):
        raise ValueError(f'expected {WARM_RATES[0]} to {WARM_RATES[-1]}, in MiB/s, or "off".')
    return int(text)


def _folder(path: Path) -> Path:
    try:
        return path.expanduser().resolve()
    except RuntimeError:  # how pathlib refuses both
        raise ValueError(f"{path} starts at an unknown user's home, or its links go in a circle.") from None


Folder = Annotated[Path, AfterValidator(_folder)]
REGION = r"[a-z]{2,4}(-[a-z]+)+-\d+"
Region = Annotated[str, matching(REGION, "a region, such as us-east-1")]
Account = Annotated[str, matching(r"\d{12}", "an account id of 12 digits")]
KmsKey = Annotated[str, matching(r"[\w:/-]+", "a KMS key id, alias or ARN")]
Cidr = Annotated[str, AfterValidator(_cidr)]


class Settings(Model):
    """What belongs to an account or a machine, and not to a recipe."""

    region: Region | None = Field(None, description="AWS region. Default: the AWS configuration's.")
    profile: str | None = Field(None, description="AWS profile.")
    local: bool = Field(False, description="Use the local cloud.")
    local_account: Account = Field("123456789012", description="The account to be on the local cloud.")
    subnet: Annotated[str, matching(r"subnet-[0-9a-f]+", "a subnet id")] | None = Field(
        None, description="Subnet for instances. Default: one of the default VPC."
    )
    instance_profile: Annotated[str, matching(r"[\w+=,.@-]+", "an instance profile name")] | None = Field(
        None, description="IAM instance profile for instances."
    )
    ssh: Literal["public", "private", "session_manager"] = Field("public", description="How to reach instances.")
    ssh_cidrs: Annotated[tuple[Cidr, ...], BeforeValidator(_words)] = Field(
        (), description="Who may reach the SSH port. Default: this machine's address."
    )
    ssh_port: int = Field(22, description="SSH port at public addresses; `bakery local env` sets it.")
    bucket: str | None = Field(
        None, description="S3 bucket for manifests, logs, results and verdicts. Default: `bakery-ACCOUNT-REGION`."
    )
    kms_key: KmsKey | None = Field(None, description="KMS key for disks. Default: the account's EBS key.")
    kms_keys: Annotated[dict[Region, KmsKey], BeforeValidator(_pairs)] = Field(
        {}, description="Keys for copies, by region. An alias or multi-region `kms_key` needs none."
    )
    publish_regions: Annotated[tuple[Region, ...], BeforeValidator(_words)] = Field(
        (), description="Where `publish` copies to if it is given no option."
    )
    share_with: Annotated[tuple[str, ...], BeforeValidator(_words)] = Field(
        (), description="Whom `publish` shares with if it is given no option."
    )
    owner: Annotated[str, matching(r"[\w+=.@-]{1,64}", "a name without spaces")] | None = Field(
        None, description="Whose clusters are yours. Default: the last part of the caller's ARN."
    )
    bake_timeout: Duration = Field("6h", description="A builder ends itself this long after launch.")
    gpu_wait: Annotated[str, AfterValidator(_duration_or_off)] = Field(
        "10m", description="Longest wait for a cluster's GPUs to become usable, or `off`."
    )
    warm_rate: Annotated[int | Literal["off"], BeforeValidator(_rate_or_off)] = Field(
        300, description="MiB/s at which EBS fills the disks of `--warm` and gates, for a fee: 100 to 300, or `off`."
    )
    wandb_project: str = Field("bakery", description="W&B project.")
    wandb_entity: str | None = Field(None, description="W&B team or user.")
    wandb_timeout: Duration = Field("45s", description="Longest wait for W&B before logging offline.")
    packer: str | None = Field(None, description="Another Packer to run on AWS. Default: bakery's 1.9.5.")
    grype: str | None = Field(None, description="Another grype to scan with. Default: bakery's own.")
    mitogen: bool = Field(True, description="Run Ansible with Mitogen, which is faster.")
    compile_cache: bool = Field(True, description="Reuse and store compiled components. `--no-cache` turns it off.")
    run_id: Annotated[str, matching(r"[\w.+=:/@-]{1,128}", "a run id of letters, digits and -_.:/")] = Field(
        default_factory=lambda: secrets.token_hex(6), description="Value of the `bakery:run` tag. Default: random."
    )
    home: Folder = Field(
        default_factory=lambda: _xdg("XDG_STATE_HOME", ".local/state"),
        description="State: logs, keys, the local cloud. Default: `~/.local/state/bakery`.",
    )
    cache: Folder = Field(
        default_factory=lambda: _xdg("XDG_CACHE_HOME", ".cache"),
        description="What can be fetched or made again. Default: `~/.cache/bakery`.",
    )


def load(**flags: Any) -> Settings:
    """The settings in force. Flags that are None were not given."""
    text = files.read_text(Path(FILE)) if Path(FILE).exists() else ""
    stored = _parse(text)
    # `local` is either the setting, or a table of the settings that hold on the local cloud.
    local_table = stored.pop("local") if isinstance(stored.get("local"), dict) else {}
    variables = _from_environment()
    given = {name: value for name, value in flags.items() if value is not None}

    def where(path: KeyPath) -> str:
        key = str(path[0])
        if key in given:
            return f"--{key.replace('_', '-')}"
        if key in variables:
            return f"BAKERY_{key.upper()}"
        return _place_in_file(text, key)

    def build(from_file: files.Json) -> Settings:
        merged = from_file | variables | given
        without_unset = {key: value for key, value in merged.items() if value != ""}
        return validate(Settings, without_unset, where, "Correct the setting; `bakery docs settings` lists them.")

    settings = build(stored)
    if settings.local and local_table:
        return build(stored | local_table)
    return settings


def _parse(text: str) -> files.Json:
    try:
        stored = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{FILE}: {error}.", 'Write settings as TOML, such as region = "us-east-1".') from None
    except RecursionError:
        raise BadInput(f"{FILE}: nested too deeply.", 'Write plain settings, such as region = "us-east-1".') from None
    schema = stored.pop("schema", 1)
    if isinstance(schema, int) and schema > 1:
        raise BadInput(f"{FILE} has a format that this bakery does not read.", "Upgrade bakery.")
    if schema != 1:
        cause = f"{_place_in_file(text, 'schema')}: schema: expected the number 1."
        raise BadInput(cause, "Write `schema = 1`, without quotes, or remove the line.")
    return stored


def _from_environment() -> dict[str, str]:
    variables = {}
    for name in Settings.model_fields:
        if value := os.environ.get(f"BAKERY_{name.upper()}"):
            variables[name] = value
    return variables


def _place_in_file(text: str, key: str) -> str:
    found = re.search(rf"^[ \t]*\[?{re.escape(key)}\b", text, re.MULTILINE)
    if not found:
        return FILE
    line = text.count("\n", 0, found.start()) + 1
    return f"{FILE}:{line}"
