"""A recipe's `scan`: which known vulnerabilities keep an image from `stable`, and which are waived."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bakery.catalog.formats import AnyCase
from bakery.core.validation import Model, matching

Severity = Literal["critical", "high", "medium", "low", "negligible"]
# Worst first. An advisory that nobody has rated yet is `unknown`, which no threshold reaches.
SEVERITIES = (*get_args(Severity), "unknown")
# Amazon's have a topic after the release, as in ALAS2KERNEL-5.10-2024-055.
AdvisoryId = Annotated[str, matching(r"[A-Za-z][A-Za-z0-9]*-[\w:.-]+", "one advisory's id, such as CVE-2024-3094")]


def _day(written: Any) -> date:
    """pydantic alone would take the number 20270131 for seconds since 1970."""
    try:
        return date.fromisoformat(str(written).strip())
    except ValueError:
        raise ValueError(f"'{written}' is not a day. Write it as YYYY-MM-DD, such as 2027-01-31.") from None


def _require_words(text: str) -> str:
    if not text.strip():
        raise ValueError("say why the finding is acceptable.")
    return text.strip()


class Waiver(Model):
    """One finding that may reach `stable`, for a time."""

    key_hints: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("cve", "finding", "vulnerability"), "The finding goes in `id`."),
        **dict.fromkeys(("expires", "expiry", "expired_at", "end", "date"), "The last day goes in `until`."),
    }

    id: AdvisoryId = Field(description="The finding's id, or one of its aliases.")
    reason: Annotated[str, AfterValidator(_require_words)] = Field(description="Why it is acceptable. It is recorded.")
    until: Annotated[date, BeforeValidator(_day)] = Field(description="The last day on which it holds, in UTC.")
    package: str | None = Field(None, description="Only in this package or source package. Default: in any.")

    @model_validator(mode="before")
    @classmethod
    def _more_than_an_id(cls, written: Any) -> Any:
        if isinstance(written, str):
            raise ValueError("a waiver has three keys: write `- {id: ID, reason: WHY, until: YYYY-MM-DD}`.")
        return written


class ScanRule(Model):
    """What a scan must show before an image becomes `stable`."""

    key_hints: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("ignore", "allow", "waivers"), "List them in `waive`, each with id, reason and until."),
        "severity": "That is `fail_on`.",
    }

    fail_on: Annotated[Severity, AnyCase] | None = Field(
        None, description="New, fixable findings of this severity or worse block `stable`. Default: none blocks."
    )
    waive: tuple[Waiver, ...] = Field((), description="The findings that do not block.")

    @model_validator(mode="before")
    @classmethod
    def _more_than_a_word(cls, written: Any) -> Any:
        if isinstance(written, str | bool):
            raise ValueError("write `scan: {fail_on: high}` to block findings, or `scan: {}` only to list them.")
        return written
