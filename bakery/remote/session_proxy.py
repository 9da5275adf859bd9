"""An SSH ProxyCommand over Session Manager, without the AWS CLI: `INSTANCE REGION [PROFILE]`."""

import json
import os
import sys

from bakery import aws
from bakery.aws import credentials
from bakery.core.errors import BakeryError


def main(instance: str, region: str, profile: str = "") -> None:
    ssm = aws.session(credentials.restore() or profile or None).client("ssm", region)
    request = {"Target": instance, "DocumentName": "AWS-StartSSHSession", "Parameters": {"portNumber": ["22"]}}
    answer = ssm.start_session(**request)
    session = {key: answer[key] for key in ("SessionId", "TokenValue", "StreamUrl")}
    # By name, so that the token is in no process listing.
    variable = "AWS_SSM_START_SESSION_RESPONSE"
    argv = ["session-manager-plugin", variable, region, "StartSession", profile, json.dumps(request)]
    os.execvpe(argv[0], [*argv, ssm.meta.endpoint_url], {**os.environ, variable: json.dumps(session)})


if __name__ == "__main__":
    try:
        with aws.explained():
            main(*sys.argv[1:])
    except (BakeryError, OSError) as error:
        sys.exit(str(error))
