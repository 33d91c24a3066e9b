"""The page that `ucpof ui` opens. It needs the serve extra.

A label goes into the `journal` at once. The `learner` hands it to the classifier in the background, and the
`ledger` lays the journal over the classifier, so the page never waits for a model.
"""
