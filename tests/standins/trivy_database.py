"""A database of invented advisories for real trivy. It stands in for the one that Aqua publishes.

The file's pages follow internal/common/page.go and meta.go of github.com/etcd-io/bbolt. Its buckets follow
pkg/db/advisory.go and pkg/vulnsrc/bucket/bucket.go of github.com/aquasecurity/trivy-db.
"""

import json
import struct
from datetime import UTC, datetime, timedelta

BUCKETS = {
    "debian13": "debian 13",
    "ubuntu2204": "ubuntu 22.04",
    "ubuntu2404": "ubuntu 24.04",
    "amzn2": "amazon linux 2",
    "amzn2023": "amazon linux 2023",
    "python": "pip::Invented",
}

PAGE_SIZE = 4096
PAGE_HEADER = struct.Struct("<QHHI")  # id, flags, count, overflow
LEAF_ELEMENT = struct.Struct("<IIII")  # flags, offset of the key, size of the key, size of the value
BUCKET = struct.Struct("<QQ")  # root page, sequence
LEAF_PAGE, META_PAGE, FREELIST_PAGE = 0x02, 0x04, 0x10
IS_BUCKET = 0x01
MAGIC, FORMAT_VERSION = 0xED0CDAED, 2
FREELIST_ID = 2  # after the two meta pages


def write_database(cache, advisories):
    """Fill the folder that trivy gets as --cache-dir. The advisories are those of advisories.py, each with a fix."""
    buckets = {"vulnerability": {}}
    for advisory in advisories:
        if advisory.system == "python":
            value = {"VulnerableVersions": [f"<{advisory.fixed_in}"], "PatchedVersions": [advisory.fixed_in]}
        else:
            value = {"FixedVersion": advisory.fixed_in}
        of_package = buckets.setdefault(BUCKETS[advisory.system], {}).setdefault(advisory.package, {})
        of_package[advisory.id] = json.dumps(value)
        buckets["vulnerability"][advisory.id] = json.dumps({"Severity": advisory.severity.upper()})

    (cache / "db").mkdir(parents=True, exist_ok=True)
    (cache / "db/trivy.db").write_bytes(_bolt_file(buckets))
    now = datetime.now(UTC)
    times = {"UpdatedAt": now, "DownloadedAt": now, "NextUpdate": now + timedelta(days=1)}
    metadata = {"Version": 2} | {key: time.isoformat() for key, time in times.items()}
    (cache / "db/metadata.json").write_text(json.dumps(metadata))


def _bolt_file(buckets):
    """Each bucket is one leaf, which overflows into as many pages as it needs."""
    leaves = bytearray()

    def next_id():
        return FREELIST_ID + 1 + len(leaves) // PAGE_SIZE

    def add(bucket):
        elements = []
        for key, value in sorted(bucket.items()):
            if isinstance(value, dict):
                elements.append((IS_BUCKET, key.encode(), BUCKET.pack(add(value), 0)))
            else:
                elements.append((0, key.encode(), value.encode()))
        page_id = next_id()
        leaves.extend(_page(page_id, LEAF_PAGE, len(elements), _leaf(elements)))
        return page_id

    root = add(buckets)
    metas = [_page(page_id, META_PAGE, 0, _meta(root, next_id(), transaction=page_id)) for page_id in (0, 1)]
    return b"".join([*metas, _page(FREELIST_ID, FREELIST_PAGE, 0, b""), leaves])


def _page(page_id, flags, count, body):
    overflow = (PAGE_HEADER.size + len(body) - 1) // PAGE_SIZE
    return (PAGE_HEADER.pack(page_id, flags, count, overflow) + body).ljust((overflow + 1) * PAGE_SIZE, b"\0")


def _leaf(elements):
    table = data = b""
    for index, (flags, key, value) in enumerate(elements):
        offset = (len(elements) - index) * LEAF_ELEMENT.size + len(data)  # from the element itself
        table += LEAF_ELEMENT.pack(flags, offset, len(key), len(value))
        data += key + value
    return table + data


def _meta(root, pages, transaction):
    fields = struct.pack("<IIII", MAGIC, FORMAT_VERSION, PAGE_SIZE, 0) + BUCKET.pack(root, 0)
    fields += struct.pack("<QQQ", FREELIST_ID, pages, transaction)
    return fields + struct.pack("<Q", _fnv_1a(fields))


def _fnv_1a(data):
    digest = 0xCBF29CE484222325
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest
