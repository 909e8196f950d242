"""A model version's id maps and supply signal weights."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import RANKER

ID_MAPS_FILE = f"{RANKER}/catalogue.json"


@dataclass(frozen=True)
class IdMaps:
    """The field names are the keys of catalogue.json in stored bundles, and must not change."""

    skus: list[str]  # By item index. Index 0 is "", for padding.
    customers: list[str]  # By customer index. Index 0 is "", for customers unseen in training.
    daily_demand: list[float] = field(default_factory=list)  # By item index, in base units.
    plant_weights: list[float] = field(default_factory=list)  # One for each of SIGNAL_NAMES.

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls(**json.loads(bundle.read_file(ID_MAPS_FILE)))

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @cached_property
    def item_index(self) -> dict[str, int]:
        """The item index of each SKU."""
        return _build_index(self.skus)

    @cached_property
    def customer_index(self) -> dict[str, int]:
        return _build_index(self.customers)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """`item_index` as a frame for joins, with the columns sku and item."""
        skus = pl.DataFrame({"sku": self.skus}).with_row_index("item")
        return skus.slice(1).cast({"item": pl.Int32})

    @property
    def has_supply_weights(self) -> bool:
        """False if training had no stock or load history, in which case every score offset is 0."""
        return any(self.plant_weights)


def _build_index(ids: list[str]) -> dict[str, int]:
    return {id_: index for index, id_ in enumerate(ids) if index}
