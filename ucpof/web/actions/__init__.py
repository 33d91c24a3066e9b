"""The page's long actions, with a module for each screen that has some."""

from ucpof.web.actions import fix, measure, start, use
from ucpof.web.actions.base import Action

_EVERY: tuple[type[Action], ...] = (
    *(start.Read, start.Discover, measure.Refit, use.Classify, use.ShowTrends),
    *(fix.Check, fix.Describe, fix.Merge, fix.Remove, fix.ProposeSplit, fix.Split, fix.Rollback),
)
ACTIONS = {each.kind: each for each in _EVERY}
