"""Customer domains: a customer's segment or, if it has none, its region."""

import polars as pl
import torch
from torch import Tensor

from canship.trainer.data.training_data import TrainingData

MAX_DOMAINS = 32  # Smaller domains have too few examples, and are treated as none.


def index_domains(data: TrainingData) -> Tensor:
    """Return each customer index's domain: from 1 in descending order of size, and 0 for none."""
    domain = pl.coalesce("segment " + pl.col("segment"), "region " + pl.col("region"))
    domains = data.customers.select("customer_id", domain=domain)
    customers = pl.DataFrame({"customer_id": data.id_maps.customers})
    customers = customers.join(domains, "customer_id", "left", maintain_order="left")
    sizes = customers.drop_nulls().group_by("domain").len()
    by_size = sizes.sort("len", "domain", descending=[True, False])
    indexes = {name: index for index, name in enumerate(by_size["domain"][:MAX_DOMAINS], 1)}
    return torch.tensor([indexes.get(name, 0) for name in customers["domain"]])
