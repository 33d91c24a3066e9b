"""What all long actions have in common."""

from abc import abstractmethod
from functools import partial
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from ucpof.system.progress import Progress
from ucpof.web.session import Session
from ucpof.web.tasks import Result, Task


class Action(BaseModel):
    """Its fields are the request's. Its result is kept under its `kind`. The page shows its `title`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    kind: ClassVar[str]
    title: ClassVar[str]

    @abstractmethod
    async def run(self, session: Session, progress: Progress) -> Result: ...

    def start(self, session: Session) -> Task:
        return session.tasks.start(self.kind, self.title, partial(self.run, session))
