"""Takes removed texts out of a folder's earlier versions, and out of what the page keeps there."""

import hashlib
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ucpof.data.texts import normalize, text_hash
from ucpof.errors import FolderError, InputError
from ucpof.labelling.applying import without_what_is_gone
from ucpof.labelling.removing import held_texts, plan_removing
from ucpof.model.head import hash_terms
from ucpof.system.files import PAGE_FILES, PAGE_FOLDER, PAGE_JOURNAL
from ucpof.training.fitted import Fitted
from ucpof.training.pool import as_stored


def erasure_keys(text: str) -> Iterator[bytes]:
    """What is remembered of a removed text until the folder is saved."""
    return (hashlib.sha256(normalize(form).encode()).digest() for form in (text, as_stored(text)))


@dataclass(frozen=True)
class Eraser:
    """Takes the texts with these `erasure_keys` out of an earlier version. No model is opened."""

    keys: Collection[bytes]

    @classmethod
    def sparing(cls, keys: Collection[bytes], fitted: Fitted) -> "Eraser | None":
        """For all but the texts that `fitted` was given again."""
        held = (key for text in held_texts(fitted) for key in erasure_keys(text)) if keys else ()
        return cls(left) if (left := set(keys).difference(held)) else None

    def erase_from_page(self, folder: Path) -> None:
        """The page's copy of a file and its results may hold any text, and can be made again, so they go."""
        own = folder / PAGE_FOLDER
        if own.is_symlink():
            return
        try:
            if (own / PAGE_FILES).exists():
                shutil.rmtree(own / PAGE_FILES)
            if (own / PAGE_JOURNAL).exists():
                with closing(sqlite3.connect(own / PAGE_JOURNAL)) as journal, journal:
                    journal.create_function("is_removed", 1, self._is_removed)
                    journal.execute("PRAGMA secure_delete = ON")
                    journal.execute("DELETE FROM entries WHERE is_removed(text)")
        except (OSError, sqlite3.Error) as error:
            raise FolderError(
                f"The classifier was saved, but {own} may still hold the texts: {error}."
            ) from None

    def _is_removed(self, text: str) -> bool:
        return any(key in self.keys for key in erasure_keys(text))

    def __call__(self, fitted: Fitted) -> Fitted | None:
        """None for a version that cannot answer without them: its prompts show one, or nothing is left."""
        texts = list(filter(self._is_removed, set(held_texts(fitted))))
        if not texts:
            return fitted
        try:
            edit = plan_removing(replace(fitted, declared=fitted.model.scorer.labels), texts)
        except InputError:
            return None
        erased, data, gone = edit.erased or fitted, fitted.data, set(map(normalize, texts))
        if edit.shots != data.shots or erased.prompts_fingerprint != fitted.prompts_fingerprint:
            return None
        rows = [at for at, each in enumerate(data.examples) if normalize(each.text) not in gone]
        kept = replace(
            erased.data,
            examples=tuple(data.examples[at] for at in rows),
            vectors=data.vectors[rows],
            leading_features=data.leading_features[rows],
            other_texts=edit.other_texts,
        )
        # Its head cannot be fitted again, so the texts must not pass for new ones.
        learnt = fitted.seen.intersection(map(text_hash, texts))
        past = replace(fitted.history, removed=tuple(sorted(learnt.union(fitted.history.removed))))
        after = replace(erased, data=kept, declared=fitted.declared, history=past)
        after = after.with_model(config=without_what_is_gone(after.config, edit))
        return _without_terms(after, texts)


def _without_terms(fitted: Fitted, texts: Collection[str]) -> Fitted:
    """Those that no other text has. A released folder also knew its embedder by one of its texts."""
    head, encoder = fitted.model.head, fitted.model.encoder
    own, shared = (
        {term for text in some for term in hash_terms(normalize(text)).tolist()}
        for some in (texts, [*held_texts(fitted), *(spec.name for spec in fitted.labels)])
    )
    kept = ~np.isin(head.terms, list(own - shared))
    head = replace(head, terms=head.terms[kept], idf=head.idf[kept], term_weights=head.term_weights[kept])
    if encoder and not set(map(normalize, texts)).isdisjoint(map(normalize, encoder.probe_texts)):
        encoder = replace(encoder, probe_texts=(), probe_vectors=encoder.probe_vectors[:0])
    return fitted.with_model(head=head, encoder=encoder, student=None)
