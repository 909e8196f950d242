"""Resolves the sites of a snapshot or a movement. A null site means the only site."""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.store import Transaction
from canship.core.store.snapshots import SiteName
from canship.core.tables import SITES

MAX_SITES = 1_000


def read_known_sites(transaction: Transaction, stored_sites: Iterable[SiteName]) -> set[str]:
    master_sites = transaction.read_rows(SITES, columns=["site"])["site"]
    return {site for site in (*master_sites, *stored_sites) if site is not None}


def resolve_snapshot_sites(
    frames: Mapping[str, pl.DataFrame],
    declared_sites: Collection[str],
    known_sites: set[str],
    stored_sites: Collection[SiteName],
) -> tuple[set[SiteName], dict[str, pl.DataFrame]]:
    """Return the sites that a snapshot covers, and `frames` with null sites filled where possible.

    `declared_sites` is the request's `sites`. `stored_sites` are those that have a snapshot.
    """
    row_sites = {site for rows in frames.values() for site in rows["site"].drop_nulls().unique()}
    if declared_sites and (extra_sites := row_sites - set(declared_sites)):
        raise InvalidInputError(
            f"The snapshot is for {format_names(declared_sites)}, but has rows for "
            f"{format_names(extra_sites)}. Name every site of its rows in `sites`, or none.",
            field="sites",
        )
    named_sites = row_sites | set(declared_sites)
    if len(named_sites) > MAX_SITES:
        raise InvalidInputError(
            f"The snapshot names {len(named_sites):,} sites, and the limit is {MAX_SITES:,}: "
            f"{format_names(named_sites)}. Check that the site column contains sites, not bins."
        )
    all_sites = known_sites | named_sites
    default = next(iter(declared_sites or all_sites), None)
    for name, rows in frames.items():
        if len(set(declared_sites) or all_sites) > 1 and (null_count := rows["site"].null_count()):
            raise InvalidInputError(
                f"{name} has {null_count:,} rows with no site, and there are several sites: "
                f"{format_names(all_sites)}. Set each row's site, or name one site in `sites`.",
                field="sites",
            )
    scope: set[SiteName] = set(named_sites or stored_sites or all_sites)
    if len(all_sites) <= 1:
        scope = {default}
    elif None in stored_sites and scope != all_sites:
        raise FailedPreconditionError(
            "The stored supply names no site, and now there are several. Send one snapshot for "
            f"all of them: {format_names(all_sites)}. Name a site that has no rows in `sites`.",
            field="sites",
        )
    if not declared_sites and (missing := {site for site in stored_sites if site} - scope):
        raise FailedPreconditionError(
            f"The snapshot has no rows for {format_names(missing)}, whose stored supply would be "
            "kept. Name each site that the snapshot covers in `sites`: a named site with no rows "
            "is emptied, and any other site is unchanged. If a site has closed, run "
            "`canship drop-supply SITE`.",
            field="sites",
        )
    site_column = pl.col("site").fill_null(pl.lit(default, pl.String))
    return scope, {name: rows.with_columns(site_column) for name, rows in frames.items()}


def resolve_change_site(
    site: SiteName, known_sites: set[str], stored_sites: Collection[SiteName]
) -> SiteName:
    """Return the element of `stored_sites` that a movement's `site` refers to."""
    if stored_sites and len((known_sites | {site}) - {None}) <= 1:
        return next(iter(stored_sites))
    if site is None and len(known_sites) > 1:
        raise InvalidInputError(
            f"A change has no site, and there are several: {format_names(known_sites)}."
        )
    if site not in stored_sites:
        location = "" if site is None else f" of site {site!r}"
        raise FailedPreconditionError(
            f"There is no snapshot{location} to change. Send one, then retry the movement."
        )
    return site


def match_sites(sites: Collection[SiteName]) -> pl.Expr:
    return pl.col("site").is_in(pl.Series(list(sites), dtype=pl.String).implode(), nulls_equal=True)


def format_names(names: Iterable[str], max_count: int = 10) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:max_count]) + (", …" if len(ordered) > max_count else "")
