"""boto3's credentials for Packer, whose bundled plugin cannot read SSO profiles.

Packer gets a private AWS configuration whose `credential_process` is this module. That asks boto3, in the
environment that bakery had, so credentials are refreshed and never written down.
"""

import json
import os
import shlex
import sys
from datetime import timedelta
from pathlib import Path

from bakery.core import process, times

_ORIGINAL = "BAKERY_AWS_ENVIRONMENT"
_ASK_AGAIN = timedelta(minutes=5)


def environment(folder: Path, profile: str | None, local: dict[str, str] | None) -> dict[str, str]:
    """The environment for Packer. `local` holds the local cloud's variables, which replace the user's."""
    original = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    hidden = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    command = shlex.join(process.python("bakery.aws.credentials"))
    # Through a script, because the two AWS SDKs unquote this setting differently.
    (folder / "credentials.sh").write_text(f"exec {command}\n")
    (folder / "aws-config").write_text("[default]\ncredential_process = sh credentials.sh\n")
    passed_on = {name: value for name, value in os.environ.items() if name not in original or name == "AWS_CA_BUNDLE"}
    to_restore = [hidden | local, None] if local else [original, profile]
    return {
        **passed_on,
        **hidden,
        "AWS_CONFIG_FILE": str(folder / "aws-config"),
        "AWS_SDK_LOAD_CONFIG": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        _ORIGINAL: json.dumps(to_restore),
    }


def restore() -> str | None:
    """In a program that Packer started, bring bakery's own AWS variables back. Gives the profile."""
    if _ORIGINAL not in os.environ:
        return None
    variables, profile = json.loads(os.environ.pop(_ORIGINAL))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(variables)
    return str(profile) if profile else None


def _current() -> tuple[str, str, str | None]:
    """The access key, the secret key and the session token."""
    profile = restore()
    if not profile and "AWS_ACCESS_KEY_ID" in os.environ:  # as boto3 would, without the time to load it
        return (os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"], os.getenv("AWS_SESSION_TOKEN"))
    from bakery import aws

    try:
        frozen = aws.session(profile).get_credentials().get_frozen_credentials()
    except aws.ERRORS as error:
        sys.exit(str(aws.explain(error)))
    return frozen.access_key, frozen.secret_key, frozen.token


def main() -> None:
    """Print the credentials as a `credential_process` does."""
    access_key, secret_key, token = _current()
    answer = {
        "Version": 1,
        "Expiration": times.iso(times.now() + _ASK_AGAIN),
        "AccessKeyId": access_key,
        "SecretAccessKey": secret_key,
        "SessionToken": token,
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
