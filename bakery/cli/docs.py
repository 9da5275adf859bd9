"""The command that prints the manual."""

from typing import Annotated

import typer

from bakery.cli.app import command, table, this


def _page_names(incomplete: str) -> list[str]:
    from bakery.project import manual

    return [name for name in manual.page_names() if name.startswith(incomplete)]


@command()
def docs(
    page: Annotated[str | None, typer.Argument(help="A page's name.", autocompletion=_page_names)] = None,
    section: Annotated[str | None, typer.Argument(help="Only the section with this heading.")] = None,
) -> None:
    """Print a page of the manual, or list the pages. A link such as roles.md#variables can be given as it is."""
    import pydoc

    from bakery.project import manual

    if page is None:
        titles = {name: manual.page(name).title for name in manual.page_names()}
        rows = [{"page": name, "title": title} for name, title in titles.items()]
        this.show(rows, table(("page", "title"), titles.items()))
        return
    name, _, anchor = page.partition("#")
    found = manual.page(name)
    text = found.text(section or anchor)
    if this.json:
        # Masking would spoil the manual's examples of secrets.
        this.show_unmasked({"page": found.name, "title": found.title, "text": text}, text)
    else:
        pydoc.pager(f"{text}\n")  # it only prints, unless there is a terminal
