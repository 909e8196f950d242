"""The registry of ranking networks, by the value of the `model` setting."""

from canship.core.errors import InvalidInputError
from canship.trainer.models.autofm import AutoFm
from canship.trainer.models.deepfm import DeepFm
from canship.trainer.models.dffm import Dffm
from canship.trainer.models.dlrm import Dlrm
from canship.trainer.models.dsc_ncf import DscNcf
from canship.trainer.models.dsc_ncf_ids import DscNcfIds
from canship.trainer.models.dssm import Dssm
from canship.trainer.models.nefm import Nefm
from canship.trainer.models.nemf import Nemf
from canship.trainer.models.nesvd import Nesvd
from canship.trainer.models.network import RankingNetwork
from canship.trainer.models.wide_deep import WideDeep

MODELS: dict[str, type[RankingNetwork]] = {
    "dsc-ncf": DscNcf,
    "dsc-ncf-ids": DscNcfIds,
    "wide-deep": WideDeep,
    "deepfm": DeepFm,
    "dlrm": Dlrm,
    "dssm": Dssm,
    "dffm": Dffm,
    "nemf": Nemf,
    "nesvd": Nesvd,
    "autofm": AutoFm,
    "nefm": Nefm,
}


def get_network_class(name: str) -> type[RankingNetwork]:
    """Return the network registered as `name`, or raise an error that lists the valid names."""
    if name not in MODELS:
        raise InvalidInputError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]
