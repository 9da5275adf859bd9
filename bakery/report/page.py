"""`bakery report`: the record as one HTML page that loads nothing and runs no script."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from bakery import aws
from bakery.core import progress, times, units
from bakery.recipe.gate import DEFAULT_NAME
from bakery.registry import listing, resolve, scans
from bakery.registry.bake_reasons import in_hindsight
from bakery.registry.record import Record
from bakery.report import charts, intervals, section, wording


def page(cloud: aws.Cloud, recipes: Sequence[str], last: int) -> str:
    """The page for these recipes, or for all that this region has baked, with the `last` versions of each."""
    originals = [image for image in listing.ready(cloud) if image.home == cloud.region]
    known = sorted({image.recipe for image in originals})
    for recipe in recipes:
        if recipe not in known:
            raise resolve.not_found(cloud, recipe, "")
    record = Record(cloud)
    sections = []
    for recipe in recipes or known:
        available = {image.version: image for image in originals if image.recipe == recipe}
        sections.append(section.read(record, recipe, available, last))
        for cause in sections[-1].unreadable:
            progress.warn(f"The report leaves out a document. {cause}")
    account = "the local cloud" if cloud.is_local else cloud.account
    return _template().render(recipes=sections, place=f"{account}, {cloud.region}", when=times.iso())


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"human": times.human, "dollars": units.dollars, "in_hindsight": in_hindsight}
    environment.filters |= {"amount": units.amount, "change": wording.change}
    environment.filters |= {"why_untested": wording.why_untested, "in_brief": wording.in_brief}
    environment.filters |= {"listed": scans.listed}
    environment.globals |= {"geometry": charts, "intervals": intervals, "DEFAULT_GATE": DEFAULT_NAME}
    return environment.get_template("report.html.j2")
