"""A Dask cluster as an executor."""

import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import batched
from typing import Any
lazy from importlib.metadata import version

lazy import dask
lazy from distributed import Client, KilledWorker
lazy from distributed.comm import CommClosedError

from stream_sba.errors import SbaError, needing, require
from stream_sba.executors import Executor, Local

_TIMEOUT = 10
_TASKS_FOR_A_THREAD, _LONGEST_BATCH = 4, 64


class Cluster:
    """Everything on the workers is the result of a task, never scattered data, so Dask can make a lost one again.

    Arguments travel inside `partial`s, which Dask does not search for keys.
    """

    remote = True

    def __init__(self, client: Any) -> None:
        self._client = client

    def has_room(self, size: float) -> bool:
        return True  # workers spill to disk by themselves

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        tasks = _TASKS_FOR_A_THREAD * max(1, sum(self._client.nthreads().values()))
        batches = batched(items, min(1 + len(items) // tasks, _LONGEST_BATCH), strict=False)
        (shared,) = self.hold([partial(partial, function)])  # it may hold a model, so it is sent once
        waiting = deque[Any]()
        for batch in batches:
            waiting.append(self._client.submit(operator.call, partial(_each, batch), shared, pure=False))
            if len(waiting) > 2 * tasks:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()

    def hold(self, makers: Sequence[Callable[[], object]]) -> list[Any]:
        return list(self._client.map(operator.call, makers, pure=False))

    def ask[Result](self, questions: Sequence[Callable[[Any], Result]], held: Sequence[Any]) -> list[Result]:
        return list(self._client.gather(self._client.map(operator.call, questions, held, pure=False)))


def _each[Item, Result](items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
    return list(map(function, items))


def executor_for(cluster: str | None, memory: float | None = None) -> AbstractContextManager[Executor]:
    return nullcontext(Local(memory)) if cluster is None else _connected(cluster)


@contextmanager
def _connected(address: str) -> Iterator[Cluster]:
    with needing("'dask[distributed]'", "cluster"):
        connect = Client
    try:
        client = connect(address, timeout=_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SbaError(f"no Dask scheduler answers at {address} ({error})") from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
        try:
            client.wait_for_workers(1, _TIMEOUT)
        except TimeoutError as error:
            raise SbaError(f"the Dask scheduler at {address} has no workers") from error
        for worker, found in client.run(version, "stream-sba", on_error="return").items():
            require(found == version("stream-sba"), f"the worker {worker} needs stream-sba {version('stream-sba')}")
        try:
            yield Cluster(client)
        except* (KilledWorker, CancelledError, CommClosedError) as errors:
            raise SbaError(f"the cluster at {address} failed: {errors.exceptions[0]}") from errors
