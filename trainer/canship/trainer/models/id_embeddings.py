"""Id embeddings, which the auto-encoder can initialize in any network that contains them."""

from typing import Literal

import torch
from torch import Tensor, nn

from canship.trainer.embeddings.pretraining import PretrainedEmbeddings
from canship.trainer.models.dimensions import NetworkDimensions

INITIAL_RMS = 0.05  # The root mean square of a table at initialization, random or pretrained.


class IdEmbedding(nn.Embedding):
    def __init__(
        self, dims: NetworkDimensions, entity: Literal["customers", "items"], width: int
    ) -> None:
        """`width` must not exceed the auto-encoder's EMBEDDING_DIM."""
        counts = {"customers": dims.customer_count, "items": dims.item_count}
        super().__init__(counts[entity], width)
        self.entity: str = entity
        nn.init.normal_(self.weight, std=INITIAL_RMS)

    def rescale_embeddings(
        self, embeddings: PretrainedEmbeddings, reference: PretrainedEmbeddings
    ) -> Tensor:
        """Return this entity's `embeddings`, scaled such that `reference` has INITIAL_RMS."""
        rms = getattr(reference, self.entity)[:, : self.embedding_dim].square().mean().sqrt()
        table: Tensor = getattr(embeddings, self.entity)[:, : self.embedding_dim]
        return table * INITIAL_RMS / float(rms.clamp(min=1e-3))


@torch.no_grad()
def initialize_id_embeddings(network: nn.Module, embeddings: PretrainedEmbeddings) -> None:
    """Set every IdEmbedding of `network` from the pretrained `embeddings`."""
    for table in _find_id_embeddings(network):
        table.weight.copy_(table.rescale_embeddings(embeddings, embeddings))


@torch.no_grad()
def update_id_embeddings(
    network: nn.Module, initial: PretrainedEmbeddings, latest: PretrainedEmbeddings
) -> None:
    """Add `latest` − `initial` to every IdEmbedding, which also initializes the newest ids."""
    for table in _find_id_embeddings(network):
        before, after = (table.rescale_embeddings(source, initial) for source in (initial, latest))
        table.weight += after - before


def _find_id_embeddings(network: nn.Module) -> list[IdEmbedding]:
    return [module for module in network.modules() if isinstance(module, IdEmbedding)]
