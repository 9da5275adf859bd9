"""What gates found about an image."""

from bakery.core.files import Json
from bakery.registry.record import Record, folder


def _key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/verdicts.json"


def read(record: Record, recipe: str, version: str) -> list[Json]:
    """Oldest first."""
    return list((record.read(_key(recipe, version)) or {}).get("verdicts", []))


def standing(record: Record, recipe: str, version: str) -> Json | None:
    """The newest that passed or failed: `untested` says nothing about the image."""
    return next((v for v in reversed(read(record, recipe, version)) if v["verdict"] != "untested"), None)


def add(record: Record, recipe: str, version: str, verdict: Json) -> None:
    def append(document: Json | None) -> Json:
        known = (document or {}).get("verdicts", [])
        return {"verdicts": known if verdict in known else [*known, verdict]}

    record.update(_key(recipe, version), append)
