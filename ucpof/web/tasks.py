"""Runs the page's long actions, one at a time, with progress and a way to cancel."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any, Literal

from ucpof.errors import InputError, UcpofError
from ucpof.system import blocking
from ucpof.system.progress import Progress

logger = logging.getLogger(__name__)

# What an action found. Its `message`, if it has one, is shown on every screen.
Result = dict[str, Any]


@dataclass
class Task:
    name: str
    title: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    message: str = ""
    stage: str = ""
    done: int = 0
    total: int = 0

    def progress(self, stage: str, done: int, total: int) -> None:
        self.stage, self.done, self.total = stage, done, total


class Tasks:
    """`results` has each action's last one, with the id of its task."""

    def __init__(self) -> None:
        self.last: Task | None = None
        self.results = dict[str, Result]()
        self._lock = threading.Lock()
        self._running: asyncio.Task[Any] | None = None
        self._ended: futures.Future[None] | None = None

    def start(self, name: str, title: str, work: Callable[[Progress], Awaitable[Result]]) -> Task:
        with self._lock:
            self.check_idle()
            self.last = task = Task(name, title)
            self._ended = blocking.start(self._run(task, work))
        return task

    def check_idle(self) -> None:
        if self.last and self.last.state == "running":
            raise InputError(f"{self.last.title} is still under way. Wait for that, or cancel it.")

    def cancel(self) -> None:
        async def cancel() -> None:
            if self._running:
                self._running.cancel()

        with self._lock:
            blocking.start(cancel())

    def close(self) -> None:
        self.cancel()
        if self._ended:
            self._ended.result()

    async def _run(self, task: Task, work: Callable[[Progress], Awaitable[Result]]) -> None:
        self._running = asyncio.current_task()
        try:
            result = await work(task.progress)
            self.results = self.results | {task.name: result | {"id": task.id}}
            task.message, task.state = result.get("message", ""), "done"
        except asyncio.CancelledError:
            task.message, task.state = f"{task.title} was cancelled.", "cancelled"
        except Exception as error:
            task.message, task.state = explained(error), "failed"
        finally:
            self._running = None


def explained(error: Exception) -> str:
    """For the page. What nobody foresaw also goes to the terminal."""
    if isinstance(error, UcpofError):
        return str(error)
    logger.error("Unexpected error: %r", error, exc_info=error)
    return (
        f"Something went wrong ({type(error).__name__}: {error}). No saved label is lost. Try again, and if "
        "that fails too, restart “ucpof ui”."
    )
