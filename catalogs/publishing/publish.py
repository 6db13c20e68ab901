"""Bringing a repository on the Hub to the state of a release."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from huggingface_hub import CommitOperationAdd
from huggingface_hub.utils import disable_progress_bars

from catalogs.hub.client import Repo
from catalogs.pages.markdown import front_matter
from catalogs.publishing.packing import PACK_NAME, Pack
from catalogs.publishing.release import STAMP, PublishError, Release, Terms, target_repo
from catalogs.publishing.remote import Remote
from catalogs.selection.conditions import parse_conditions
from catalogs.selection.statement import summary_lines
from catalogs.store.card import CARD
from configs.publishing import PublishSettings

FORMAT_VERSION = 1
CHANGES_PER_COMMIT = 100  # As the Hub advises.
FILES_PER_COMMIT = 95  # It leaves room for the card, the stamp and the card's three rivals.
UPLOADS_AT_ONCE = 3
REPLACE = "Choose another name, or pass --overwrite (to `clean`: --set publish.overwrite=true)."
NOTES = "<!-- speechwash rewrites this card down to here, and keeps what follows. -->"
# Names a file that is never there: without a header, `datasets` would load the files so far.
WAITING_CARD = (
    front_matter({"configs": [{"config_name": "default", "data_files": "upload-in-progress"}]})
    + "This dataset is still being uploaded.\n"
)


@dataclass(frozen=True)
class Published:
    url: str
    revision: str
    public: bool
    uploaded: int  # Files of data or weights.
    removed: int
    commits: int
    notes: Sequence[str] = ()  # On the selection.

    def __str__(self) -> str:
        where = f"{self.url} ({'public' if self.public else 'private'})"
        files = f"Files uploaded: {self.uploaded}, removed: {self.removed}."
        result = f"Published to {where}. {files}" if self.commits else f"{where} is up to date."
        return "\n".join([result, *self.notes])


def check_access(settings: PublishSettings, provenance: Mapping[str, Any]) -> None:
    """Fail now, not after hours of cleaning. Makes the repository, empty, where there is none."""
    parse_conditions(settings.where or "")
    _admit(target_repo(settings), Terms.of_source(provenance), settings)


def publish(
    release: Release,
    settings: PublishSettings,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
) -> Published:
    """Upload what the Hub lacks, switch the card in one commit, and remove what is stale."""
    remote = _admit(release.repo, release.terms, settings)
    if release.selection:
        release.selection.remember_splits()
    stamp = json.dumps({"format_version": FORMAT_VERSION, "source": release.terms.name}).encode()
    notes = remote.read(CARD).partition(NOTES.encode())[2] or b"\n"
    wanted = {**release.files, CARD: f"{release.card}\n{NOTES}".encode() + notes, STAMP: stamp}
    missing = [pack for pack in release.packs if pack.path not in remote.files]
    total, done, commits = sum(pack.size for pack in missing), 0, 0

    def count(pack: Pack) -> None:
        nonlocal done
        done += pack.size
        on_progress(done, total)

    with disable_progress_bars():
        waiting = missing
        while len(waiting) > FILES_PER_COMMIT:
            some, waiting = waiting[:FILES_PER_COMMIT], waiting[FILES_PER_COMMIT:]
            claim = {} if STAMP in remote.files else {STAMP: stamp, CARD: WAITING_CARD.encode()}
            remote.commit("Add files for the next version", _upload(remote, some, count), claim)
            commits += 1
        changed = {path: data for path, data in wanted.items() if not remote.holds(path, data)}
        stale = _stale(remote, release)
        room = CHANGES_PER_COMMIT - len(waiting) - len(changed)
        if waiting or changed or stale:
            uploaded = _upload(remote, waiting, count)
            remote.commit("Publish with speechwash", uploaded, changed, stale[:room])
            commits += 1
        for start in range(room, len(stale), CHANGES_PER_COMMIT):
            some_stale = stale[start : start + CHANGES_PER_COMMIT]
            remote.commit("Remove files of earlier versions", [], {}, some_stale)
            commits += 1
    if settings.public and remote.head.private:
        remote.make_public()
    sent = len(missing) + len(changed.keys() & release.files.keys())
    head = remote.head
    said = summary_lines(release.selection) if release.selection else []
    return Published(release.repo.url, head.sha, not head.private, sent, len(stale), commits, said)


def _admit(repo: Repo, terms: Terms, settings: PublishSettings) -> Remote:
    terms.check(settings, settings.public)
    remote = Remote(repo, settings.public)
    made_from = _made_from(remote)
    if not settings.overwrite and made_from != terms.name:
        if made_from is not None:
            raise PublishError(
                f"{repo.url} was made from {made_from}, not {terms.name}.\n{REPLACE}"
            )
        if remote.files.keys() - {".gitattributes"}:
            raise PublishError(f"{repo.url} holds files that speechwash did not make.\n{REPLACE}")
    if not remote.head.private and not settings.public:
        if made_from != terms.name:
            raise PublishError(
                f"{repo.url} is public. Make it private, or pass --public "
                "(to `clean`: --set publish.public=true)."
            )
        terms.check(settings, public=True)
    return remote


def _made_from(remote: Remote) -> str | None:
    try:
        stamp = json.loads(remote.read(STAMP))
        version, source = int(stamp["format_version"]), stamp.get("source")
    except (ValueError, TypeError, KeyError):
        return None
    if version > FORMAT_VERSION:
        raise PublishError(f"A newer speechwash made {remote.repo.url}. Upgrade to publish there.")
    return source


def _upload(
    remote: Remote, packs: Sequence[Pack], count: Callable[[Pack], None]
) -> list[CommitOperationAdd]:
    additions = []
    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        for pack, addition in zip(packs, pool.map(remote.upload, packs), strict=True):
            additions.append(addition)
            count(pack)
    return additions


def _stale(remote: Remote, release: Release) -> list[str]:
    """First the files that `datasets` would obey in place of the card, then our earlier packs."""
    if not release.packs:
        return []
    current = {pack.path for pack in release.packs}
    rivals = (".huggingface.yaml", "dataset_infos.json", f"{release.repo.name.split('/')[1]}.py")
    packs = [path for path in remote.files if PACK_NAME.fullmatch(path) and path not in current]
    return [path for path in rivals if path in remote.files] + packs
