"""Opens a folder for the page, and closes it with every label handed to the classifier."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ucpof.system import blocking
from ucpof.web.learner import Learner
from ucpof.web.tasks import Tasks
from ucpof.web.workspace import Settings, Workspace


@dataclass(frozen=True)
class Session:
    workspace: Workspace
    learner: Learner
    tasks: Tasks = field(default_factory=Tasks)


@contextmanager
def open_session(folder: Path, settings: Settings) -> Iterator[Session]:
    """The models have an event loop of their own, so nothing that they do holds up a request."""
    with ExitStack() as stack:
        workspace = Workspace(folder, settings, stack)
        session = Session(workspace, Learner(workspace))

        async def start() -> asyncio.Task[None]:
            return asyncio.create_task(session.learner.run())

        async def stop() -> None:
            learning.cancel()
            with suppress(asyncio.CancelledError):
                await learning
            await session.learner.close()

        learning = blocking.wait(start())
        try:
            yield session
        finally:
            session.tasks.close()
            blocking.wait(stop())
