"""The OpenAPI description of the server, with the columns and labels of the model that it serves."""

from typing import Any

from labelweave import __version__
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.score_columns import MOST_SCORE_COLUMNS
from labelweave.service import limits
from labelweave.service.protocol import PredictRequest
from labelweave.service.served_model import ServedModel

_CATEGORY = {"type": ["string", "number", "boolean", "null"], "description": "A category."}
_CELLS: dict[str, dict[str, Any]] = {
    "text": {"type": ["string", "null"], "description": "Free text."},
    "number": {"type": ["number", "string", "null"], "description": "A number."},
    "date": {"type": ["string", "null"], "description": "A date, such as 2024-01-31 or 2024-01-31T09:30."},
    "yes/no": {**_CATEGORY, "description": "Yes or no."},
}
_ID = {"type": ["string", "number", "null"], "description": "Not a feature. It comes back as `id`."}
_REFUSALS = {
    "401": "The token is missing or wrong.",
    "403": "The Host or Origin header is foreign.",
    "408": f"The body did not arrive within {limits.BODY_SECONDS:g} seconds.",
    "413": f"The body is over {limits.BODY_BYTES >> 20} MB, or has too many rows.",
    "422": "The body or one of its rows cannot be read. The message names the row and the column.",
    "503": "The server is overloaded. Try again shortly.",
}


def describe_api(served: ServedModel, needs_token: bool) -> dict[str, Any]:
    request = PredictRequest.model_json_schema()
    request["properties"]["rows"] = {**_list_of(_named("Row")), "maxItems": served.most_rows}
    refusals = {status: _json(meaning, _named("Error")) for status, meaning in _REFUSALS.items()}
    answers = _object({"predictions": _list_of(_named("Prediction"))}, ["predictions"])
    predict = {
        "operationId": "predict",
        "summary": "Predict labels for rows",
        "requestBody": {"required": True, **_json("The rows.", _named("PredictRequest"))},
        "responses": {"200": _json("One prediction for each row, in order.", answers), **refusals},
    }
    health = {
        "operationId": "health",
        "summary": "Whether the server is ready",
        "security": [],
        "responses": {"200": _json("It is.", _object({"status": {"const": "ready"}}, ["status"]))},
    }
    metrics = {
        "operationId": "metrics",
        "summary": "Latency, review share and drift",
        "responses": {
            "200": {"description": "Prometheus's text format.", "content": {"text/plain": {}}},
            "401": refusals["401"],
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "labelweave", "version": __version__},
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}, "/metrics": {"get": metrics}},
        "security": [{"token": []}] if needs_token else [],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "PredictRequest": request,
                "Row": _row(served.model.layout),
                "Label": _label(served.model.label_names),
                "Prediction": _prediction(),
                "Error": _object({"detail": {"type": "string"}}, ["detail"]),
            },
        },
    }


def _label(names: list[str]) -> dict[str, Any]:
    if len(names) > MOST_SCORE_COLUMNS:
        return {"type": "string", "description": f"One of {len(names):,} labels, which are too many to list."}
    return {"type": "string", "enum": names}


def _row(layout: Layout) -> dict[str, Any]:
    cells = {
        name: {**_CELLS.get(kind, _CATEGORY), "x-kind": kind}
        for name, kind in zip(layout.names, layout.kinds, strict=True)
        if kind in FEATURE_KINDS
    }
    required = [name for name in cells if name not in layout.style.get("optional_keys", ())]
    return _object({**dict.fromkeys(filter(None, [layout.id_name]), _ID), **cells}, required)


def _prediction() -> dict[str, Any]:
    labels = _list_of(_named("Label"))
    members = {
        "id": {"type": ["string", "number", "null"], "description": "The row's id, if it had one."},
        "labels": labels,
        "review": {"type": "boolean", "description": "Whether a person should check the row."},
        "doubt": {"type": "number", "description": "Larger for a row that is more likely to be wrong."},
        "top_labels": {**labels, "description": "With `top`: the labels with the highest scores, in order."},
        "top_scores": {**_list_of({"type": "number"}), "description": "With `top`: their scores."},
        "doubtful": {**labels, "description": "With `explain`: the labels that could go either way."},
        "because": {**_list_of({"type": "string"}), "description": "With `explain`: each label's features."},
        "scores": {
            "type": "object",
            "additionalProperties": {"type": "number"},
            "description": "With `scores`: the score of each label. One that is left out has 0.",
        },
    }
    return _object(members, ["labels", "review", "doubt"])


def _named(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
