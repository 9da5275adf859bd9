"""Telling an advisory's id from a package's name."""

import re
from collections.abc import Sequence

from bakery.core.errors import BadInput
from bakery.core.printable import printable

_ID = re.compile(r"CVE-\d{4}-\d{4,}|GHSA(-[0-9A-Z]{4}){3}|ALAS[0-9A-Z._-]*-\d{4}-\d+", re.IGNORECASE | re.ASCII)
# A misspelt id, or one of another kind, must not pass for a package that no image has. cve-bin-tool is a package.
_LIKE_AN_ID = re.compile(
    r"(CVE|USN|DSA|DLA|PYSEC)[-_ ]?\d|(RHSA|RUSTSEC|GO|MAL|UBUNTU-CVE|DEBIAN-CVE)-\d{4}[-:]|GHSA-|ALAS(\d|-)",
    re.IGNORECASE,
)


def parse(words: Sequence[str]) -> str | None:
    """The advisory's id in a command's arguments, or None if they are about a package."""
    text = " ".join(words).strip()
    if _ID.fullmatch(text):
        return text
    if _LIKE_AN_ID.match(text):
        remedy = "Give one id and no range, in the form CVE-2099-0001, GHSA-xxxx-xxxx-xxxx or ALAS2023-2099-001."
        raise BadInput(f"'{printable(text)}' is no id of an advisory that can be searched for.", remedy)
    return None
