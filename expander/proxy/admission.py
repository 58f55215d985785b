"""Limits on the number and the total body size of the requests that one worker has in progress."""

import threading
from typing import Self

from expander.proxy.errors import ProxyError
from expander.proxy.settings import MEGABYTE, Settings

# Together with `Settings.threads`, this stays below the connection limit, so probes are always accepted.
MAX_QUEUED_REQUESTS = 256
# A body up to this size is not counted, so that large uploads cannot cause ordinary searches to be rejected.
UNCOUNTED_BODY_BYTES = 1 << 16
_MIN_TOTAL_BODY_BYTES = 256 * MEGABYTE
_MAX_SIZE_BODY_COUNT = 4


class AdmissionController:
    def __init__(self, settings: Settings) -> None:
        self.lock = threading.Lock()
        self.slots = threading.Semaphore(settings.threads)
        self.queue_slots = threading.Semaphore(MAX_QUEUED_REQUESTS)
        self.free_body_bytes = max(_MAX_SIZE_BODY_COUNT * settings.max_body, _MIN_TOTAL_BODY_BYTES)


class Reservation:
    """The resources of one request, as a context manager that releases them."""

    def __init__(self, controller: AdmissionController) -> None:
        self._controller, self._body_bytes, self._has_slot = controller, 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_slot:
            self._controller.slots.release()
        if self._body_bytes:
            with self._controller.lock:
                self._controller.free_body_bytes += self._body_bytes

    def reserve_body_bytes(self, total_bytes: int) -> None:
        """Increase the reserved body size to `total_bytes`. Raises a 429 error if it exceeds the limit."""
        if total_bytes <= max(UNCOUNTED_BODY_BYTES, self._body_bytes):
            return
        with self._controller.lock:
            if (added_bytes := total_bytes - self._body_bytes) > self._controller.free_body_bytes:
                raise _create_overload_error("the request bodies in progress exceed the proxy's memory limit")
            self._controller.free_body_bytes -= added_bytes
        self._body_bytes = total_bytes

    def acquire_slot(self, timeout: float) -> None:
        """Wait for a slot. Raises a 429 error if the queue is full, or after `timeout` seconds."""
        slots, queue_slots = self._controller.slots, self._controller.queue_slots
        self._has_slot = slots.acquire(blocking=False)
        if not self._has_slot and queue_slots.acquire(blocking=False):
            self._has_slot = slots.acquire(timeout=timeout)
            queue_slots.release()
        if not self._has_slot:
            raise _create_overload_error("the proxy has too many requests waiting for the engine")


def _create_overload_error(reason: str) -> ProxyError:
    return ProxyError(429, "rejected_execution_exception", reason)
