"""`bakery report`: the record as one HTML page that loads nothing and runs no script."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import jinja2

from bakery import aws
from bakery.bench import results
from bakery.core import times, units
from bakery.core.files import Json
from bakery.registry import diff, images, ledger, resolve, verdicts
from bakery.registry.record import Record, folder
from bakery.report import charts
from bakery.report.charts import Chart, Point

_CURVES = 6


@dataclass(frozen=True)
class Version:
    manifest: Json
    results: list[Json]
    verdicts: list[Json]

    @property
    def name(self) -> str:
        return str(self.manifest["version"])

    @property
    def verdict(self) -> Json | None:
        """The one that counts, or else the newest."""
        return next(reversed([v for v in self.verdicts if v["verdict"] != "untested"] or self.verdicts), None)


def _conditions(result: Json) -> str:
    settings = ", ".join(f"{name} {value}" for name, value in result["settings"].items() if value)
    place = f"{result['nodes']} x {result['instance_type']}" + " (local)" * result["local"]
    return ", ".join(filter(None, [f"{result['suite']} on {place}", settings, result["transport"]]))


def _charts(versions: Sequence[Version]) -> Iterator[Chart]:
    """Only results under the same conditions share a chart. A version's newest counts."""
    groups: dict[str, dict[int, Json]] = defaultdict(dict)
    for index, version in enumerate(versions):
        for result in version.results:
            if result["value"] is not None:
                groups[_conditions(result)][index] = result
    for title, by_version in groups.items():
        unit = next(iter(by_version.values()))["unit"]
        curves: dict[str, Sequence[Point]] = {
            versions[index].name: [
                Point(math.log2(p["size"]), p["bandwidth"], size, f"{size}: {p['bandwidth']:.4g} {unit}")
                for p in result["points"]
                if p["size"] and (size := units.size_text(p["size"]))
            ]
            for index, result in list(by_version.items())[-_CURVES:]
        }
        if any(curves.values()):
            yield charts.line_chart(f"Bandwidth by message size: {title}", unit, curves)
        trend = []
        for index, result in by_version.items():
            name = versions[index].name
            failed = any(v["verdict"] == "failed" and v["result"] == result["id"] for v in versions[index].verdicts)
            trend.append(Point(index, result["value"], name, f"{name}: {result['value']:.4g} {unit}", failed))
        yield charts.line_chart(f"Trend over versions: {title}", unit, {"": trend}, most_labels=4)


def _recipe(record: Record, recipe: str, available: set[str], last: int) -> Json:
    """Pruned versions stay in, since their record does."""
    keys = record.keys(f"images/{recipe}/")
    names = sorted((key.split("/")[2] for key in keys if key.endswith("/manifest.json")), key=images.order)
    book = ledger.read(record, recipe)
    targets = {channel: move.version for channel in book.channels if (move := book.target(channel))}
    shown = [name for name in names if name in names[-last:] or name in targets.values()]

    def read(name: str) -> Version:
        has_results = any(key.startswith(f"{folder(recipe, name)}/results/") for key in keys)
        stored = results.stored(record, recipe, name) if has_results else []
        return Version(record.manifest(recipe, name).plain(), stored, verdicts.read(record, recipe, name))

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(read, shown))
    roles = list(dict.fromkeys(role for version in versions for role in version.manifest["timings"]["roles"]))
    return {
        "name": recipe,
        "versions": versions[::-1],
        "available": available,
        "channels": {name: sorted(c for c in targets if targets[c] == name) for name in shown},
        "moves": sorted(((m, c) for c, moves in book.channels.items() for m in moves), key=lambda pair: pair[0].when)[
            ::-1
        ][:last],
        "charts": list(_charts(versions)),
        "roles": {role: charts.COLOURS[index % len(charts.COLOURS)] for index, role in enumerate(roles)},
        "longest": max((sum(v.manifest["timings"]["roles"].values()) for v in versions), default=0) or 1,
        "diffs": [diff.compare(old.manifest, new.manifest) for old, new in pairwise(versions)][::-1],
    }


def page(cloud: aws.Cloud, recipes: Sequence[str], last: int) -> str:
    found = [image for image in images.ready(cloud) if image.home == cloud.region]
    known = sorted({image.recipe for image in found})
    for missing in set(recipes) - set(known):
        raise resolve.not_found(cloud, missing, "")
    record = Record(cloud)
    sections = [
        _recipe(record, name, {i.version for i in found if i.recipe == name}, last) for name in recipes or known
    ]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"human": times.human, "dollars": units.dollars}
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text())
    place = f"the local cloud, {cloud.region}" if cloud.is_local else f"{cloud.account}, {cloud.region}"
    return template.render(recipes=sections, place=place, when=times.iso(), geometry=charts, sections=diff.SECTIONS)
