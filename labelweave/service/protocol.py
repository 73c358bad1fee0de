"""The body of a request for predictions, and the form of every JSON response."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError


class Refusal(Exception):
    """A request that gets an error status. The message goes to its sender, and never to the log."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers

    def response(self) -> Response:
        return json_response({"detail": str(self)}, self.status, self.headers)


class PredictRequest(BaseModel):
    """The rows to predict, and what to add to each answer."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[dict[str, Any]] = Field(fail_fast=True)
    scores: bool = Field(False, description="Add each label's score.")
    explain: bool = Field(False, description="Add the doubtful labels, and the features behind each label.")
    top: int | None = Field(None, ge=1, description="Add this many labels with the highest scores.")

    @classmethod
    def parse(cls, body: bytes | bytearray) -> "PredictRequest":
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors(include_input=False, include_url=False)[0]
            place = ".".join(map(str, fault["loc"]))[:80] or "The body"
            example = '{"rows": [{"column": "value"}]}'
            raise Refusal(422, f"{place}: {fault['msg']}. Send JSON such as {example}.") from None

    @property
    def extras(self) -> tuple[bool, bool, int | None]:
        """Requests that agree in these can be predicted together."""
        return self.scores, self.explain, self.top


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")
