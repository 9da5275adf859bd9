"""AWS's errors: which ones to wait out, and the rest in plain words."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from botocore import exceptions

from bakery.core import interrupts
from bakery.core.errors import BadInput, BakeryError, NoCapacity, Outage

T = TypeVar("T")
ClientError: Any = exceptions.ClientError

NO_CAPACITY = (
    "InsufficientInstanceCapacity",
    "InsufficientHostCapacity",
    "InsufficientReservedInstanceCapacity",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
)
NO_QUOTA = ("AddressLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded", "VcpuLimitExceeded")
_BAD_CREDENTIALS = (
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
)
_THROTTLED = ("RequestLimitExceeded", "SlowDown", "Throttling", "ThrottlingException")
DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "403")
LOG_IN = "Log in (`aws sso login`, or set AWS_PROFILE or AWS_ACCESS_KEY_ID)"
REHEARSE = "or add --local to rehearse for free on this machine."


def code(error: Any) -> str:
    """The code of a ClientError, such as `InvalidGroup.NotFound`."""
    return str(error.response.get("Error", {}).get("Code", ""))


def is_the_servers_fault(error: Any) -> bool:
    """Whether a ClientError has one of HTTP's statuses from 500 on."""
    return bool(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400) >= 500)


@contextmanager
def tolerating(*endings: str) -> Iterator[None]:
    """Pass over AWS errors whose code ends with one of these."""
    try:
        yield
    except ClientError as error:
        if not code(error).endswith(endings):
            raise


def retrying(call: Callable[[], T], *endings: str, timeout: float = 120) -> T:
    """Repeat a call while AWS answers with one of these codes, as it does for what was just created."""
    import tenacity

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, ClientError) and code(error).endswith(endings)

    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=tenacity.wait_exponential(multiplier=0.05, exp_base=1.1, max=5),
        stop=tenacity.stop_after_delay(timeout),
        before_sleep=lambda state: interrupts.check_cancelled(),
        reraise=True,
    )
    return retry(call)


def explain(error: Exception) -> BakeryError:
    """An error of boto3's as one of ours, with a remedy and the right exit code."""
    if isinstance(error, BakeryError):
        return error
    if isinstance(error, ClientError):
        reason = f"AWS refused {error.operation_name}: {code(error)}: {error.response['Error'].get('Message')}"
        if code(error) in NO_CAPACITY:
            return NoCapacity(reason, "Try later, or another zone, region or instance type.")
        if code(error) in NO_QUOTA:
            return NoCapacity(reason, "End what you do not need, or ask for more in Service Quotas.")
        if code(error) in _BAD_CREDENTIALS:
            return Outage(reason, f"The credentials are wrong or have expired. {LOG_IN}, {REHEARSE}")
        if code(error) in DENIED:
            return BakeryError(reason, "Grant that action to the caller; `bakery doctor` shows who that is.")
        again = "Run the command again; --debug shows where it stopped."
        if code(error) in _THROTTLED or is_the_servers_fault(error):
            return Outage(reason, again)
        return BakeryError(reason, again)
    if isinstance(error, exceptions.ProfileNotFound):
        return BadInput(f"{error}.", f"Name a profile of your AWS configuration, {REHEARSE}")
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return Outage(f"{error}", "Check the network and the region, then run the command again.")
    if isinstance(error, exceptions.ParamValidationError):
        return BadInput(f"{error}", "Correct that value.")
    return Outage(f"{error}", f"{LOG_IN}, {REHEARSE}")


def is_about_credentials(error: Exception) -> bool:
    """Whether the credentials have expired or cannot be renewed, as opposed to a denial or a network fault."""
    if isinstance(error, ClientError):
        return code(error) in _BAD_CREDENTIALS
    return not isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)


ERRORS: tuple[type[Exception], ...] = (ClientError, exceptions.BotoCoreError)
FAILURES: tuple[type[Exception], ...] = (BakeryError, *ERRORS)  # all that `explain` takes


@contextmanager
def explained() -> Iterator[None]:
    """Raise boto3's errors as `explain` words them."""
    try:
        yield
    except ERRORS as error:
        raise explain(error) from error
