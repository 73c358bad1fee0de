"""The built-in experts, and the choice of which to try."""

from collections.abc import Callable, Sequence

from labelweave.core.errors import UserError
from labelweave.core.weave.costs import NEGLIGIBLE_SECONDS
from labelweave.core.weave.experts.base import Expert
from labelweave.core.weave.experts.cckel import CCkELExpert
from labelweave.core.weave.experts.encoder.expert import EncoderExpert
from labelweave.core.weave.experts.finetuned.expert import FinetunedExpert
from labelweave.core.weave.experts.forest import ForestExpert
from labelweave.core.weave.experts.kernel import KernelExpert
from labelweave.core.weave.experts.logistic import LogisticExpert
from labelweave.core.weave.experts.network import NetworkExpert
from labelweave.core.weave.experts.partitioned.logistic import PartitionedLogistic
from labelweave.core.weave.experts.partitioned.network import PartitionedNetwork
from labelweave.core.weave.inputs.scaling import QUANTILE_OR_IDF, STANDARDISED
from labelweave.core.weave.shortlist.sizes import uses_llsf
from labelweave.core.weave.training import Training

# They start in this order. Those whose work divides least come first, so that none ends alone.
EXPERTS = (
    FinetunedExpert(),
    EncoderExpert(),
    NetworkExpert(),
    KernelExpert(STANDARDISED),
    KernelExpert(QUANTILE_OR_IDF),
    ForestExpert(),
    LogisticExpert(),
    CCkELExpert(),
)
_PARTITIONED: dict[type, Callable[[Expert], Expert]] = {
    NetworkExpert: PartitionedNetwork,
    LogisticExpert: PartitionedLogistic,
}
EXPERT_NAMES = tuple(dict.fromkeys(expert.name for expert in EXPERTS))


def find_experts(asked: Sequence[str | Expert]) -> list[Expert]:
    """The built-in experts that are named, or all of them for "auto", and then the user's own."""
    names = [entry for entry in asked if not isinstance(entry, Expert)]
    if unknown := [name for name in names if name not in (*EXPERT_NAMES, "auto")]:
        raise UserError(f"There is no expert {unknown[0]!r}. Choose from: {', '.join(EXPERT_NAMES)}.")
    built_in = [expert for expert in EXPERTS if expert.name in names or "auto" in names]
    return built_in + [entry for entry in asked if isinstance(entry, Expert)]


def for_partitions(experts: Sequence[Expert]) -> list[Expert]:
    """The experts, each in its form that learns from partitions, if it has one."""
    return [_PARTITIONED[type(e)](e) if type(e) in _PARTITIONED else e for e in experts]


def worth_trying(experts: Sequence[Expert], training: Training, required: bool) -> list[Expert]:
    """Those that suit the data and, unless they are `required`, cost less than their limit."""
    if training.partitions is not None:
        experts = for_partitions(experts)
    suited = [expert for expert in experts if expert.suits(training)]
    return [expert for expert in suited if required or expert.cost(training) < _limit(expert, training)]


def _limit(expert: Expert, training: Training) -> float:
    limit = expert.cost_limit(training)
    is_on_sample = training.partitions is not None and not expert.reads_partitions
    if (
        is_on_sample
        and training.shape.is_sparse
        and type(expert) in (KernelExpert, ForestExpert, CCkELExpert)
    ):
        # From a sample of sparse rows, these have nothing to add to an expert that reads them all.
        return 0
    if type(expert) in (KernelExpert, LogisticExpert) and not uses_llsf(training.shape, training.Y.shape[1]):
        # The first stage is then a support vector machine for each label, to which these add little.
        return min(limit, NEGLIGIBLE_SECONDS)
    return limit
