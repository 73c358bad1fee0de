"""Whether Weave's settings let it learn from partitions, and the account of what each part learnt from."""

from collections.abc import Sequence
from typing import Any

from labelweave.core.errors import UserError
from labelweave.core.weave.experts.base import Candidate
from labelweave.core.weave.experts.catalogue import find_experts, for_partitions
from labelweave.core.weave.shortlist.sizes import ALWAYS_SCORED


def obstacle_to_partitions(weave: Any, labels: int = 0) -> str | None:
    """A clause that says why a `Weave` with these settings cannot learn from partitions, if it cannot."""
    experts = find_experts([weave.experts] if isinstance(weave.experts, str) else weave.experts)
    obstacles = {
        "a time budget would cut the passes over the partitions short": weave.time_budget is not None,
        "with defer=0, no row reaches the experts that learn from partitions": weave.defer == 0,
        "of Weave's experts, only network and logistic learn from partitions": not any(
            expert.reads_partitions for expert in for_partitions(experts)
        ),
        f"Weave learns at most {ALWAYS_SCORED:,} labels from partitions, and there are {labels:,}": (
            labels > ALWAYS_SCORED
        ),
    }
    return next(filter(obstacles.get, obstacles), None)


def rows_learnt(tried: Sequence[Candidate], kept: Sequence[Candidate], sample_rows: int) -> dict[str, Any]:
    """For the summary: the rows that each kept part learnt from, and a note that says so."""
    if not (on_all := [candidate for candidate in tried if candidate.rows]):
        raise UserError(
            "None of the experts could learn from the partitions. Add the expert network, which suits any "
            "data, or read the data whole with --no-partitioned."
        )
    rows = {candidate.name: candidate.rows or sample_rows for candidate in kept}
    sentences = [
        f"The expert {c.name} learnt from {c.rows:,} rows"
        + ("." if c.name in rows else ", and was left out, since it did not help on held-out rows.")
        for c in on_all
    ]
    others = "".join(f"{c.name}, " for c in kept[1:] if not c.rows)
    sentences.append(
        f"The first stage, {others}calibration and thresholds learnt from a sample of {sample_rows:,}."
    )
    return {"rows_by_part": rows, "rows_used": max(rows.values()), "note": " ".join(sentences)}
