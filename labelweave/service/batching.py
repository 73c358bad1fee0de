"""Predicts the requests that are waiting as one batch, which costs little more than one of them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from labelweave.data.answers import Answer
from labelweave.service.protocol import PredictRequest

Outcome = list[Answer] | Exception
# Batches stay this small so that the requests in them do not wait long for each other.
_BATCH_ROWS = 256


class Batcher:
    """Runs `predict` on one thread, so that the event loop stays free to accept and refuse requests.

    Nothing waits for a batch to fill: a batch is whatever arrived while the last one was predicted.
    """

    def __init__(self, predict: Callable[[list[PredictRequest]], list[Outcome]]) -> None:
        self._predict = predict
        self._waiting: list[tuple[PredictRequest, asyncio.Future[Outcome]]] = []
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="labelweave-predict")
        self._working: asyncio.Task[None] | None = None

    async def submit(self, request: PredictRequest) -> Outcome:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            requests, futures = zip(*self._next_batch(), strict=True)
            try:
                outcomes = await loop.run_in_executor(self._thread, self._predict, list(requests))
            except Exception as error:
                outcomes = [error] * len(futures)
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)

    def _next_batch(self) -> list[tuple[PredictRequest, asyncio.Future[Outcome]]]:
        """The oldest request, and those after it that ask for the same extras and still fit."""
        first, *others = self._waiting
        batch, rows, self._waiting = [first], len(first[0].rows), []
        for request, future in others:
            if request.extras == first[0].extras and rows + len(request.rows) <= _BATCH_ROWS:
                batch.append((request, future))
                rows += len(request.rows)
            else:
                self._waiting.append((request, future))
        return batch
