"""Content digests of imported snapshots, so that a copy of an export keeps its original `as_of`."""

from collections.abc import Collection, Mapping
from hashlib import sha256

import polars as pl

from canship.core.store.snapshots import SiteDigest, SiteName
from canship.core.supply.sites import match_sites

_CHUNK_ROW_COUNT = 100_000


def compute_digests(
    frames: Mapping[str, pl.DataFrame], sites: Collection[SiteName]
) -> set[SiteDigest]:
    """Hash each table at each site, so that a part of an export is recognized too."""
    return {
        (site, _hash_rows(table_name, frame.filter(match_sites([site])).drop("site")))
        for table_name, frame in frames.items()
        for site in sites
    }


def _hash_rows(table_name: str, rows: pl.DataFrame) -> str:
    """Hash validated rows, regardless of their order and of empty columns.

    Digests are stored, so this must not use Polars' row hash, which changes between versions.
    """
    column_names = sorted(column.name for column in rows if column.count())
    digest = sha256(f"{table_name}:{','.join(column_names)}\n".encode())
    if column_names:
        for chunk in rows.select(column_names).sort(pl.all()).iter_slices(_CHUNK_ROW_COUNT):
            digest.update(chunk.write_csv(include_header=False).encode())
    return digest.hexdigest()
