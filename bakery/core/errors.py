"""The errors that users see: a cause, a remedy and an exit code."""

import difflib
from collections.abc import Iterable

from bakery.core import redact


class BakeryError(Exception):
    """The work failed. `message` is the cause, `remedy` what to do, and `details` another program's output."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "", details: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.details = details

    def __str__(self) -> str:
        return redact.text("\n".join(part for part in (self.message, self.details.rstrip(), self.remedy) if part))


class BadInput(BakeryError):
    """A recipe, setting or argument is wrong."""

    exit_code = 2


class Damaged(BakeryError):
    """A stored document cannot be read. One that a newer release wrote is not damaged, and must not be replaced."""


class NoCredentials(BakeryError):
    """This machine has no AWS credentials at all."""


class Outage(BakeryError):
    """AWS failed or could not be asked, as when credentials have expired. The same call may work later."""


class NoSuchImage(BakeryError):
    """The account has no AMI of a recipe, or none of that version or channel."""


class NoCapacity(BakeryError):
    """AWS has no capacity or quota for the work, which says nothing about the image."""

    exit_code = 3


class CannotScan(BakeryError):
    """There is no scanner or no fresh vulnerability database, which says nothing about the image."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = sorted(choices)
    if near := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{near[0]}'?"
    if known:
        return f"Choose from: {', '.join(known)}."
    return ""
