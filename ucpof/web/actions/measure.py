"""Refitting, and setting an error guarantee."""

from pydantic import Field

from ucpof import Classifier, InputError
from ucpof.system.progress import Progress
from ucpof.web.actions.base import Action
from ucpof.web.session import Session
from ucpof.web.tasks import Result


class Refit(Action):
    """With a `max_error` it sets that guarantee, and refits only if that is due. Or it can `drop` one."""

    kind, title = "refit", "Refitting"
    max_error: float | None = Field(default=None, gt=0, lt=1)
    drop: bool = False

    async def run(self, session: Session, progress: Progress) -> Result:
        _check_sample(session)
        async with session.learner.editing(everything=True) as classifier:
            _check_sample(session)
            message = "Refitted."
            if self.max_error is None or not (await classifier.outlook(progress=progress)).measured:
                await classifier.refit(overrides={"abstention": {}} if self.drop else {}, progress=progress)
                session.learner.start_over()
            if max_error := self.max_error or classifier.config.abstention.max_error:
                message = await _guarantee(classifier, max_error)
        return {"message": message}


def _check_sample(session: Session) -> None:
    if count := len(session.workspace.ledger().reopened):
        raise InputError(
            f"Random rows are waiting for a new label, {count:,} in all. Label those first, or the "
            "classifier would be measured against labels that were taken back."
        )


async def _guarantee(classifier: Classifier, max_error: float) -> str:
    """Falling short is no failure, which would undo the refit."""
    goal, outlook, cause = f"at most {max_error * 100:g}% errors", await classifier.outlook(), ""
    if outlook.measured:
        try:
            share = 1 - (await classifier.tune(max_error=max_error)).abstention_rate
            return f"The classifier now guarantees {goal}, and answers {share:.0%} itself."
        except InputError as error:
            cause = str(error)
    more = next((each.more_rows for each in outlook.goals if each.max_error == max_error), 0)
    if more is None:
        cause = "Even its surest answers are wrong too often. Label more examples, or allow more errors."
    elif more or not cause:
        cause = f"That takes about {max(more, 1):,} more random rows."
    return f"The classifier is up to date, but cannot guarantee {goal}. {outlook.flaw or cause}"
