"""Upgrades the objects of an older model file, one format at a time, before they are unpacked."""

from collections.abc import Callable, Iterator
from typing import Any

from labelweave.core.stored import stored_name, stored_within
from labelweave.data.schema.kinds import FEATURE_KINDS

FORMAT = 2

# By stored class: the attributes that format 2 added, with the values that keep an older model's answers.
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    # Plain votes, though a copy that is trained anew orders its ties.
    **{name: {"order_ties": True, "ties_": None} for name in ("CCkEL", "RAkEL", "ACkEL")},
    "Weave": {"encoder": "auto", "finetune": False, "label_descriptions": None},
    "Ballots": {"rates": None},
    "weave.calibration": {"factors": None, "interactions": False},
    "weave.decision": {"rules": None},
    "weave.first_stage": {"columns": None},
    "weave.review": {"expects_labels": False},
    "Model": {"record": None, "familiarity": None},
}


# In format 1, skops named our classes by module path. By their package then: those whose name was not
# their stored name.
_RENAMED_IN_1 = {
    "cascade": {
        "LinearCentres": "cascade.linear_centres", "RbfCentres": "cascade.rbf_centres",
        "Neighbourhood": "cascade.neighbourhood", "Profile": "cascade.profile",
    },
    "ensembles": {"Member": "EnsembleMember", "Members": "EnsembleMembers"},
    "weave": {
        "Affinity": "weave.affinity", "Basis": "weave.basis", "Calibration": "weave.calibration",
        "Decision": "weave.decision", "DenseScaling": "weave.dense_scaling",
        "Forest": "weave.forest", "KernelExpert": "weave.kernel", "LabelsetExpert": "weave.labelsets",
        "LogisticExpert": "weave.logistic", "Network": "weave.network", "Panel": "weave.panel",
        "Policy": "weave.policy", "Review": "weave.review", "Selection": "weave.selection",
        "SparseScaling": "weave.sparse_scaling", "FirstStage": "weave.first_stage",
    },
}  # fmt: skip


def stored_name_in_format_1(module: str, class_name: str) -> str | None:
    """The stored name for a class that format 1 named by its path, or None if it is not an estimator's."""
    if not module.startswith("labelweave.core."):
        return None
    return _RENAMED_IN_1.get(module.split(".")[2], {}).get(class_name, class_name)


def migrate(objects: Any, written_format: int) -> Any:
    """`objects`, the content of `model.json`, changed in place to the current format."""
    for older in range(written_format, FORMAT):
        for instance in _instances(objects):
            _MIGRATIONS[older](instance)
    return objects


def migrate_foreign(objects: list[Any], written_format: int) -> list[Any]:
    """The same for our estimators inside a user's own, such as a pipeline, which skops has unpacked."""
    for part in list(stored_within(objects)):
        for older in range(written_format, FORMAT):
            _MIGRATIONS[older]({"class": stored_name(type(part)), "state": vars(part)})
    return objects


def _from_format_1(instance: dict[str, Any]) -> None:
    instance["state"].update(_ADDED_IN_2.get(instance["class"], {}))
    if instance["class"] == "Model":
        _list_feature_steps(instance["state"]["steps"], instance["state"]["layout"]["state"])


def _list_feature_steps(steps: dict[str, Any], layout: dict[str, Any]) -> None:
    """Format 1 kept the encoder, scaler and vocabularies side by side, and only display names of features."""
    old, listed = steps["state"], []
    kinds = zip(layout["names"], layout["kinds"], strict=True)
    if columns := [name for name, kind in kinds if kind in FEATURE_KINDS and kind != "text"]:
        del old["encoder"]["state"]["names"]
        old["encoder"]["state"]["columns"] = columns
        listed.append(
            {"class": "features.columns", "state": {"encoder": old["encoder"], "scaler": old["scaler"]}}
        )
    if old["text_names"]:
        terms = {
            "columns": old["text_names"],
            "vocabularies": old["vocabularies"],
            "tf_idf": old["view"] != "tree",
        }
        listed.append({"class": "features.terms", "state": terms})
    steps["state"] = {"view": old["view"], "steps": listed}


_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_format_1}


def _instances(node: Any) -> Iterator[dict[str, Any]]:
    """Every packed instance of a stored class under `node`, inner ones first."""
    if isinstance(node, dict):
        members = node.get("state", node.get("dict"))
        yield from _instances(node.get("tuple") if members is None else list(members.values()))
        if "class" in node:
            yield node
    elif isinstance(node, list):
        for item in node:
            if isinstance(item, (dict, list)):
                yield from _instances(item)
