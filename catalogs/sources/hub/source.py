"""`hf:OWNER/NAME[@REVISION][:CONFIG,...]`, or a catalog's name, as a source of clips."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace

from catalogs.clip import Clip
from catalogs.corpora.catalog import Catalog, catalogs
from catalogs.hub.client import Repo
from catalogs.sources.formats.file_sets import is_parquet
from catalogs.sources.formats.webdataset import is_tar
from catalogs.sources.hub.dataset_card import SourceCard, parse_card
from catalogs.sources.hub.matching import choose_files
from catalogs.sources.hub.snapshot import Snapshot
from catalogs.sources.listing import SourceError
from catalogs.sources.paths import is_audio
from catalogs.sources.source import Provenance, Source
from catalogs.sources.tables.manifests import is_table
from catalogs.store.card import CARD
from configs.loading import split_names
from configs.sources import SourceSettings

_SPEC = re.compile(r"hf:(?://)?(?:datasets/)?([^/@:]+/[^/@:]+)/?(?:@([^:]+))?(?::(.+))?")


def open_hub_source(spec: str, settings: SourceSettings) -> Source:
    catalog, revision, configs = _parse(spec)
    if revision and settings.revision and revision != settings.revision:
        raise SourceError(f"{spec} and source.revision={settings.revision} disagree. Give one.")
    roles = catalog.columns.model_copy(update=settings.columns.model_dump(exclude_none=True))
    settings = settings.model_copy(update={"columns": roles})

    repo = Repo(catalog.repo)
    head = repo.head(revision or settings.revision or "main")
    snapshot = Snapshot(repo, head.sha, settings)
    has_card = CARD in snapshot.files
    card = parse_card(repo.read(CARD, head.sha), repo.name) if has_card else SourceCard()
    paths = _data_paths(snapshot)
    chosen = choose_files(paths, card, catalog, configs, settings)
    layout, read = snapshot.recognise(chosen)

    provenance = Provenance(
        repo.name,
        revision=head.sha,
        licence=catalog.licence or card.licence,
        citation=catalog.citation or card.citation,
        url=f"https://huggingface.co/datasets/{repo.name}",
        # A gate has terms that each user must accept, and a copy would let them skip it.
        rehosting_forbidden=head.gated or bool(re.search("common.?voice", repo.name, re.I)),
    )
    description = f"Hub dataset {repo.name} at {head.sha[:8]}: {layout}"
    return Source(description, provenance, lambda: (_mend(c, catalog) for c in read()), settings)


def _parse(spec: str) -> tuple[Catalog, str | None, Sequence[str]]:
    known = catalogs()
    if not spec.startswith("hf:"):
        name = spec.lower().replace("_", "-")
        if name in known:
            return known[name], None, ()
        if name.replace("-", "") == "commonvoice":
            raise SourceError("Common Voice has left the Hub. Download it, and name its folder.")
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"Catalogs: {', '.join(known)}."
        raise SourceError(f"{spec} does not exist, and is no catalog. {hint}")
    parts = _SPEC.fullmatch(spec)
    if parts is None:
        raise SourceError(f"Write {spec} as hf:OWNER/NAME, or hf:OWNER/NAME@REVISION:CONFIG.")
    repo, revision, configs = parts.groups()
    same = (catalog for catalog in known.values() if catalog.repo.lower() == repo.lower())
    return next(same, Catalog(repo=repo)), revision, split_names(configs or "")


def _data_paths(snapshot: Snapshot) -> list[str]:
    paths = sorted(
        path
        for path in snapshot.files
        if (is_parquet(path) or is_tar(path) or is_table(path) or is_audio(path))
        and not re.search(r"(^|/)(\.|__)", path)
    )
    name = snapshot.repo.name
    script = f"{name.partition('/')[2]}.py"
    if script in snapshot.files and not any(is_parquet(path) or is_audio(path) for path in paths):
        raise SourceError(
            f"{name} needs its loader script {script}, and no code of a dataset is ever run.\n"
            f"Try the Hub's own conversion, if it made one: hf:{name}@refs/convert/parquet"
        )
    return paths


def _mend(clip: Clip, catalog: Catalog) -> Clip:
    if clip.text is None and catalog.spare_text:
        clip = replace(clip, text=clip.columns.get(catalog.spare_text) or None)
    return (
        replace(clip, speaker=None) if clip.speaker and clip.speaker == catalog.no_speaker else clip
    )
