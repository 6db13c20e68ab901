"""From a stored row back to the source's clip that it was made of."""

from catalogs.store import ledger
from catalogs.store.inventory import SHARD_FILE
from catalogs.store.reader import CleanedCorpus
from configs.errors import SpeechwashError


class SourceAway(SpeechwashError):
    """A row's source cannot be read just now."""


def source_entry(corpus: CleanedCorpus, path: str, clip_id: str) -> ledger.Entry:
    """The ledger's entry for a row of the file at `path`, whether or not its audio is there."""
    found = SHARD_FILE.search(path)
    name = ledger.shard_path(found[1]) if found else None
    is_there = name and corpus.folder.exists(name)
    entries = ledger.intact_entries(corpus.folder, name) if name and is_there else None
    for entry in entries or ():
        if entry.clip.id == clip_id:
            return entry
    raise SourceAway("The output's .work folder, which says where the source is, is not whole.")


def check_source(corpus: CleanedCorpus, entry: ledger.Entry) -> None:
    """Refuse a file that is not the one that was cleaned."""
    if not ledger.is_as_planned(entry, corpus.run["recipe"]["digest"]):
        raise SourceAway(
            "The source's file has moved, changed or gone. If it has moved, run `speechwash clean` "
            "again with its new place."
        )
