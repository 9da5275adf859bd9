"""AWS: the connection, its errors, and the resources that bakes and clusters both need."""

from bakery.aws.connection import Cloud, Endpoint, connect, filters, fixed_expiry, region_from_environment, session
from bakery.aws.errors import (
    DENIED,
    ERRORS,
    FAILURES,
    NO_CAPACITY,
    NO_QUOTA,
    ClientError,
    code,
    explain,
    explained,
    is_about_credentials,
    is_the_servers_fault,
    retrying,
    tolerating,
)

__all__ = [
    "DENIED",
    "ERRORS",
    "FAILURES",
    "NO_CAPACITY",
    "NO_QUOTA",
    "ClientError",
    "Cloud",
    "Endpoint",
    "code",
    "connect",
    "explain",
    "explained",
    "filters",
    "fixed_expiry",
    "is_about_credentials",
    "is_the_servers_fault",
    "region_from_environment",
    "retrying",
    "session",
    "tolerating",
]
