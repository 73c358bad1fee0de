"""`POST /predict`: admits a request within the limits, and answers it."""

import asyncio
import logging
import traceback
from time import perf_counter

from fastapi import Request, Response

from labelweave.core.errors import UserError
from labelweave.service import limits
from labelweave.service.batching import Batcher
from labelweave.service.metrics import Metrics
from labelweave.service.protocol import PredictRequest, Refusal, json_response
from labelweave.service.watcher import ModelWatcher

log = logging.getLogger("labelweave")


class PredictRoute:
    """Counts the requests and bytes in progress, and hands those within the limits to the batcher."""

    def __init__(self, watcher: ModelWatcher, metrics: Metrics) -> None:
        self._watcher, self._metrics = watcher, metrics
        self._batcher = Batcher(lambda requests: watcher.current.predict(requests))
        self._open_requests = self._open_bytes = 0

    async def respond(self, request: Request) -> Response:
        started, body = perf_counter(), bytearray()
        self._open_requests += 1
        try:
            await self._receive(request, body)
            response = await self._answer(PredictRequest.parse(body))
        except Refusal as refusal:
            response = refusal.response()
        finally:
            self._open_requests -= 1
            self._open_bytes -= len(body)
        self._metrics.count_request(response.status_code, perf_counter() - started)
        return response

    async def _receive(self, request: Request, body: bytearray) -> None:
        """Fills `body`. The declared size is checked first, so that most refusals read nothing."""
        self._admit(0, int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while (message := await request.receive())["type"] == "http.request":
                    chunk = message.get("body", b"")
                    self._admit(len(body), len(chunk))
                    body += chunk
                    self._open_bytes += len(chunk)
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            pass
        raise Refusal(408, f"The whole body must arrive within {limits.BODY_SECONDS:g} seconds.")

    def _admit(self, received: int, coming: int) -> None:
        if received + coming > limits.BODY_BYTES:
            raise Refusal(
                413, f"The body is over the limit of {limits.BODY_BYTES >> 20} MB. Send fewer rows."
            )
        is_one_too_many = not received and self._open_requests > limits.OPEN_REQUESTS
        if is_one_too_many or self._open_bytes + coming > limits.OPEN_BYTES:
            raise Refusal(503, "The server is overloaded. Try again shortly.", {"Retry-After": "1"})

    async def _answer(self, request: PredictRequest) -> Response:
        if len(request.rows) > (most := self._watcher.current.most_rows):
            raise Refusal(413, f"The request has {len(request.rows):,} rows, and the limit is {most:,}.")
        outcome = await self._batcher.submit(request)
        if isinstance(outcome, UserError):
            raise Refusal(422, str(outcome))
        if isinstance(outcome, Exception):
            # The error's own words may quote a row, so only its type and place are logged.
            place = "".join(traceback.format_tb(outcome.__traceback__))
            log.error("A prediction failed with %s:\n%s", type(outcome).__name__, place)
            raise Refusal(500, "The prediction failed. The server's log says where.")
        self._metrics.count_answers(outcome)
        return json_response({"predictions": outcome})
