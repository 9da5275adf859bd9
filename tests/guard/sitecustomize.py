"""Keeps Python away from AWS, the metadata address and W&B. Every Python that a test starts loads this first."""

import socket

_FORBIDDEN = ("amazonaws.com", "amazonaws.com.cn", "api.aws", "wandb.ai", "coreweave.com", "sentry.io")
_look_up = socket.getaddrinfo


class ForbiddenHost(BaseException):
    """Not an Exception, so that no library takes it for a fault of the network and carries on."""


def guarded_look_up(host, *arguments, **options):
    name = str(host)
    if name.endswith(_FORBIDDEN) or name.startswith(("169.254.", "fd00:ec2:")):
        raise ForbiddenHost(f"A test tried to reach {name}.")
    return _look_up(host, *arguments, **options)


socket.getaddrinfo = guarded_look_up
