"""Starting to use an image, which a prune may be removing at that very moment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bakery import aws
from bakery.registry import ledger
from bakery.registry.images import Image
from bakery.registry.record import Record


@contextmanager
def using(cloud: aws.Cloud, image: Image) -> Iterator[None]:
    """Wrap the making of something that needs the image. If this raises, the caller removes what it made."""
    _refuse_if_marked(cloud, image)
    yield
    _refuse_if_marked(cloud, image)


def _refuse_if_marked(cloud: aws.Cloud, image: Image) -> None:
    with suppress(*aws.FAILURES):  # a launch needs no access to S3
        record = Record(cloud.in_region(image.home))
        ledger.read(record, image.recipe).refuse_condemned(image.recipe, image.version)
