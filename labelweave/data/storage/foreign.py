"""Stores a user's own estimator with skops, naming our classes inside it by their `@stored` names.

skops names a class by its module path, which would break the file whenever one of our modules moved.
"""

import json
import zipfile
from collections.abc import Callable
from io import BytesIO
from typing import Any

from labelweave.core.errors import UserError
from labelweave.core.stored import stored_class, stored_name_at
from labelweave.data.storage.migrations import stored_name_in_format_1

# Stands in for the module of every stored class. It cannot be imported.
_STORED = "labelweave:stored"


def dump_foreign(objects: list[Any]) -> bytes:
    import skops.io

    def by_stored_name(module: str, name: str) -> tuple[str, str]:
        known = stored_name_at(module, name)
        return (_STORED, known) if known else (module, name)

    try:
        return _rename_types(skops.io.dumps(objects), by_stored_name)
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"The estimator cannot be saved without pickle: {error}") from error


def load_foreign(content: bytes, trusted: list[str], file_name: str) -> list[Any]:
    """Refuses any type that is not ours, not known by skops to be safe, and not in `trusted`."""
    import skops.io

    allowed = set(trusted)

    def by_module_path(module: str, name: str) -> tuple[str, str]:
        known = name if module == _STORED else stored_name_in_format_1(module, name)
        if known is None or (cls := stored_class(known)) is None:
            return module, name
        allowed.add(f"{cls.__module__}.{cls.__name__}")
        return cls.__module__, cls.__name__

    content = _rename_types(content, by_module_path)
    unknown = skops.io.get_untrusted_types(data=content)
    if refused := [kind for kind in unknown if kind not in allowed]:
        raise UserError(
            f"{file_name} holds types that could run code as they load. If you trust whoever made it, give "
            f"{' '.join(f'--trust {kind}' for kind in refused)} (in Python, trust={refused})."
        )
    try:
        return skops.io.loads(content, trusted=unknown)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"{file_name} holds an estimator whose code is not installed here: {error}"
        ) from error


def _rename_types(content: bytes, rename: Callable[[str, str], tuple[str, str]]) -> bytes:
    """A copy of a skops archive in which each type has the module and name that `rename` gives."""

    def renamed(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__module__"), str) and isinstance(node.get("__class__"), str):
            node["__module__"], node["__class__"] = rename(node["__module__"], node["__class__"])
        return node

    copy = BytesIO()
    with zipfile.ZipFile(BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            if name == "schema.json":
                member = json.dumps(json.loads(member, object_hook=renamed)).encode()
            target.writestr(zipfile.ZipInfo(name), member)
    return copy.getvalue()
