"""Study files: a comparison written down in TOML, with a thin variant of it under `[thin]`."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from labelweave.core.errors import UserError
from labelweave.core.metrics import METRICS


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class MethodSection(_Section):
    method: str
    settings: dict[str, Any] = {}
    # An empty table means no search.
    space: Literal["default", "paper"] | dict[str, Any] = {}


class SweepSection(MethodSection):
    metrics: list[str] = Field(default=["micro_f1"], min_length=1)
    skip: list[str] = []


class RankingSection(_Section):
    methods: list[str] = Field(min_length=2)
    control: str


class StudyFile(_Section):
    title: str
    datasets: list[str] = Field(min_length=1)
    methods: dict[str, MethodSection] = Field(min_length=1)
    metrics: list[str] = list(METRICS)
    folds: int = Field(default=5, ge=2)
    repeats: int = Field(default=1, ge=1)
    tuning: dict[str, Any] = {}
    rankings: dict[str, RankingSection] = {}
    sweeps: dict[str, SweepSection] = {}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for metric in [*self.metrics, *(name for sweep in self.sweeps.values() for name in sweep.metrics)]:
            if metric not in METRICS:
                raise ValueError(f"there is no metric {metric!r}; choose from {', '.join(METRICS)}")
        for title, ranking in self.rankings.items():
            for method in ranking.methods:
                if method not in self.methods:
                    raise ValueError(f"the ranking {title!r} lists {method!r}, which is not under [methods]")
            if ranking.control not in ranking.methods:
                raise ValueError(f"the control of the ranking {title!r} is not among its methods")
        return self


def read_study_file(path: str | Path, thin: bool = False) -> StudyFile:
    try:
        content = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the study file {path}: {error}") from error
    changes = content.pop("thin", None)
    if thin and not isinstance(changes, dict):
        raise UserError(f"{path} has no [thin] table. Add one, or leave out --thin.")
    try:
        return StudyFile.model_validate(_overlaid(content, changes) if thin else content)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'file'}: {e['msg']}" for e in error.errors())
        raise UserError(f"{path} is not a valid study file. {'; '.join(problems)}") from error


def _overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, but for a `space`, which like any other value is replaced whole."""
    merged = dict(base)
    for key, change in changes.items():
        tables = key != "space" and isinstance(change, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlaid(base[key], change) if tables else change
    return merged
