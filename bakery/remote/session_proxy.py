"""An SSH ProxyCommand over Session Manager, without the AWS CLI: `INSTANCE REGION [PROFILE]`."""

import json
import os
import sys

from bakery import aws
from bakery.aws import credentials
from bakery.core.errors import BakeryError

_PLUGIN = "session-manager-plugin"
# The plugin is given this variable's name and not its value, so that the token is in no process listing.
_SESSION_VARIABLE = "AWS_SSM_START_SESSION_RESPONSE"


def main(instance: str, region: str, profile: str = "") -> None:
    """Start a session, and become the plugin that carries it."""
    profile_under_packer = credentials.restore()
    ssm = aws.session(profile_under_packer or profile or None).client("ssm", region)
    request = {"Target": instance, "DocumentName": "AWS-StartSSHSession", "Parameters": {"portNumber": ["22"]}}
    answer = ssm.start_session(**request)
    session = {"SessionId": answer["SessionId"], "TokenValue": answer["TokenValue"], "StreamUrl": answer["StreamUrl"]}
    argv = [_PLUGIN, _SESSION_VARIABLE, region, "StartSession", profile, json.dumps(request), ssm.meta.endpoint_url]
    os.execvpe(_PLUGIN, argv, {**os.environ, _SESSION_VARIABLE: json.dumps(session)})


if __name__ == "__main__":
    try:
        with aws.explained():
            main(*sys.argv[1:])
    except (BakeryError, OSError) as error:
        sys.exit(str(error))
