"""What a save does to a folder's earlier versions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ucpof.storage.archive import Archive, Entry
from ucpof.storage.folder_format import part_names, plain_name
from ucpof.storage.migrations import Parts
from ucpof.training.changes import describe_change
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)

# It takes removed texts out of an earlier version, or gives None where that version has to go.
Erase = Callable[[Fitted], Fitted | None]


@dataclass(frozen=True)
class Keeping:
    """Makes `fitted` the newest version. Without a `change`, it says itself what differs."""

    fitted: Fitted
    from_parts: Callable[[Parts], Fitted]
    to_parts: Callable[[Fitted], Parts]
    change: str = ""
    erase: Erase | None = None
    afresh: bool = False

    def __call__(self, archive: Archive, manifest: bytes) -> None:
        if not archive.is_newest(manifest):
            last = archive.entries[-1] if archive.entries else None
            before = self._read(archive, last) if last else None
            if last and before:
                last.fitted = not before.staleness if last.fitted is None else last.fitted
            change = self.change or describe_change(before, self.fitted)
            archive.append(manifest, change, not self.fitted.staleness)
            archive.entries = [each for each in archive.entries if before or each is not last]
        *earlier, newest = archive.entries
        # An export's model has a plain name, so a folder can hold only one.
        usable = [e for e in earlier if not self.afresh and _plain(e) <= _plain(newest)]
        archive.entries = [*usable, newest]
        archive.prune()
        if self.erase:
            self._erase(archive, self.erase)

    def _erase(self, archive: Archive, erase: Erase) -> None:
        """What cannot be read cannot be shown to be free of the texts."""
        for entry in archive.entries[:-1]:
            before = self._read(archive, entry)
            if not (after := before and erase(before)):
                logger.warning("Version %d cannot do without the removed texts, and is gone.", entry.number)
                archive.entries.remove(entry)
            elif after is not before:
                archive.rewrite(entry, self.to_parts(after))

    def _read(self, archive: Archive, entry: Entry) -> Fitted | None:
        try:
            return archive.read(entry, self.from_parts)
        except (ValueError, FileNotFoundError):
            return None


def _plain(entry: Entry) -> set[str]:
    return {name for name in part_names(entry.manifest.encode()) if plain_name(name) != name}
