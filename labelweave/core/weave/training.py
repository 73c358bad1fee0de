"""What every part of Weave is fitted from. The features stay on the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import Handle, Ready, Runner
from labelweave.core.weave.scaling import Scaling, Shape, Views, fit_scaling
from labelweave.core.weave.shards import Portion, divide, stack
from labelweave.core.weave.splits import Plan

T = TypeVar("T")
# Dividing a fit among workers brings the views to the flow's process, and adds a dozen tasks or more.
_SECONDS_WORTH_DIVIDING = 3.0


@dataclass(frozen=True)
class Training:
    runner: Runner
    X: Matrix  # unscaled
    portions: list[Portion]  # of `X`, unless it travels whole
    Y: Matrix  # sparse
    shape: Shape
    plan: Plan
    scaling: Handle[Scaling]
    views: Handle[Views]

    @classmethod
    def of(cls, runner: Runner, X: Matrix, Y: Matrix, groups: Array | None, seed: int) -> "Training":
        shape = Shape.of(X)
        plan = runner.submit("inner folds", Plan.of, Y, seed, groups, seconds=2e-7 * Y.nnz)
        portions = divide(X) if shape.is_sparse else []
        scaling: Handle[Scaling]
        if portions:
            # One pass here is quicker than bringing all the portions to one worker.
            scaling = Ready(fit_scaling(X, seed))
            views = runner.on_each_worker("scaling", scale_portions, scaling, *portions)
        else:
            scaling = runner.submit("scaling", fit_scaling, X, seed, seconds=5e-9 * shape.values)
            views = runner.submit("scaling", _scale, scaling, X, detail="rows", seconds=1e-8 * shape.values)
        return cls(runner, X, portions, Y, shape, plan.result(), scaling, views)

    @cached_property
    def judged_labels(self) -> Array:
        return self.Y[self.plan.judged].toarray()

    def fit_folds(
        self, stage: str, fit: Callable[..., T], folds: Sequence[int | None], *more: Any, seconds: float
    ) -> list[T]:
        """`fit(fold, views, Y, plan, *more)` for each fold, where None stands for all rows.

        A quick fit is one task. A slow one hands its own pieces of work to the runner.
        """
        shared = (self.Y, self.plan, *more)
        if seconds < _SECONDS_WORTH_DIVIDING:
            return self.runner.map(
                stage, fit, folds, self.views, *shared, unit="inner folds", seconds=seconds
            ).result()
        names = ["all rows" if fold is None else f"inner fold {fold + 1}" for fold in folds]
        views = self.views.result()
        return self.runner.concurrently(
            {name: partial(fit, fold, views, *shared) for name, fold in zip(names, folds, strict=True)}
        )


def _scale(scaling: Scaling, X: Matrix) -> Views:
    return scaling.views(X)


def scale_portions(scaling: Scaling, *portions: Portion) -> Views:
    return scaling.views(stack(*portions))
