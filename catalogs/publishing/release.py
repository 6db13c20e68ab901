"""What would go to the Hub, worked out offline, and whether it may."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import yaml
from huggingface_hub import ModelCard

from catalogs.hub.client import Repo
from catalogs.hub.models import WEIGHTS
from catalogs.pages.markdown import fenced, front_matter, literal
from catalogs.publishing.contents import selected_sums, summed_columns
from catalogs.publishing.packing import Pack, plan_packs
from catalogs.selection.clips import Selection, select, table_for
from catalogs.selection.rules import has_own
from catalogs.selection.statement import card_section, dry_run_text
from catalogs.selection.table import ClipTable
from catalogs.store.card import CARD, licence_fields, licence_slug, render_card
from catalogs.store.disclosure import shown_row, without_folders
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DUPLICATE_OF
from configs.errors import SpeechwashError
from configs.publishing import PublishSettings

STAMP = ".speechwash.json"  # Says that we made the repository, and from what.
RIGHTS = (
    "If you hold the rights, pass --i-hold-the-rights "
    "(to `clean`: --set publish.i_hold_the_rights=true)."
)


class PublishError(SpeechwashError):
    """Publishing this, or publishing it there, is refused."""


@dataclass(frozen=True)
class Terms:
    """Whose work this is, and what its licence allows."""

    name: str
    licence: str | None
    rehosting_forbidden: bool = False

    @classmethod
    def of_source(cls, source: Mapping[str, Any]) -> "Terms":
        forbidden = bool(source.get("rehosting_forbidden"))
        return cls(without_folders(source["name"]), source.get("licence"), forbidden)

    def check(self, settings: PublishSettings, public: bool) -> None:
        if settings.i_hold_the_rights:
            return
        own, stated = licence_slug(self.licence or ""), licence_slug(settings.licence or "")
        if self.rehosting_forbidden:
            cause = f"{self.name} comes with terms that forbid re-hosting it, even privately"
        elif own and stated and own != stated:
            cause = f"{self.name} is under {self.licence}, not {settings.licence}"
        elif public and (stated or own) in ("", "unknown"):
            cause = f"No licence is known for {self.name}: name it with --licence, or stay private"
        elif public and "nd" in (stated or own).split("-"):
            cause = f"The licence of {self.name} does not allow sharing an altered copy in public"
        else:
            return
        raise PublishError(f"{cause}.\n{RIGHTS}")


@dataclass(frozen=True)
class Release:
    repo: Repo
    terms: Terms
    card: str
    packs: Sequence[Pack] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)  # Switched together with the card.
    columns: Sequence[str] = ()
    withheld: Sequence[str] = ()  # The source's columns that stay behind.
    selection: Selection | None = None

    def describe(self) -> str:
        sizes = [
            (pack.path, f"{pack.size / 1e6:,.1f} MB, {pack.rows:,} clips") for pack in self.packs
        ]
        sizes += [(path, f"{len(content) / 1e6:,.1f} MB") for path, content in self.files.items()]
        lines = [f"  {path}  ({size})" for path, size in sizes] + [f"  {CARD}", f"  {STAMP}"]
        if self.columns:
            lines.append(f"Columns: {', '.join(self.columns)}")
        if self.withheld:
            lines.append(f"Left out, unless named in --columns: {', '.join(self.withheld)}")
        if self.selection:
            lines.append(dry_run_text(self.selection))
        return "\n".join(lines)


def target_repo(settings: PublishSettings, kind: Literal["dataset", "model"] = "dataset") -> Repo:
    if settings.repo is None:
        raise PublishError("Name the repository to publish to, as OWNER/NAME.")
    return Repo(settings.repo, kind)


def dataset_release(corpus: CleanedCorpus, settings: PublishSettings) -> Release:
    repo, full = target_repo(settings), corpus.schema
    for name in settings.columns:
        if name not in full.names:
            nearest = difflib.get_close_matches(name, corpus.source_columns, n=3, cutoff=0)
            hint = f"The nearest: {', '.join(nearest)}." if nearest else "The source had no others."
            raise PublishError(f"The output has no column '{name}'. {hint}")
    withheld = [name for name in corpus.source_columns if name not in settings.columns]
    schema = pa.schema([column for column in full if column.name not in withheld], full.metadata)
    source = corpus.run["source"]
    run = corpus.run | {"source": source | {"licence": settings.licence or source.get("licence")}}
    with table_for(corpus, settings, ["source", *summed_columns(corpus)]) as table:
        selection = select(table, settings)
        revealing, shown_ids = _revealing_files(table)
        if selection.left_out or not all(piece.is_the_file for piece in selection.pieces):
            run |= selected_sums(table)
    packs = [
        replace(
            pack,
            conceals=any(piece.file.path in revealing for piece in pack.pieces),
            shown_ids=shown_ids,
        )
        for pack in plan_packs(corpus, selection.pieces, schema, settings.shard_megabytes * 1e6)
    ]
    card = render_card(run, packs, repo.name, card_section(selection, schema.names))
    terms = Terms.of_source(source)
    return Release(repo, terms, card, packs, {}, schema.names, withheld, selection)


def _revealing_files(table: ClipTable) -> tuple[set[str], dict[str, str]]:
    """Those whose rows name folders outside the corpus, and what their ids become."""
    leaves = "regexp_matches(id || source, '[.][.]|~')"  # Nothing else leads outside.
    rows = table.query(f"SELECT _place, id, source FROM clips WHERE {leaves}").to_pylist()
    rows = [row for row in rows if shown_row(row) != row]
    shown_ids, places = {r["id"]: shown_row(r)["id"] for r in rows}, [r["_place"] for r in rows]
    if rows and has_own(table.corpus, DUPLICATE_OF):
        copies = table.query(
            f"SELECT _place, {DUPLICATE_OF} FROM selected WHERE {DUPLICATE_OF} != ''"
        )
        places += [copy["_place"] for copy in copies.to_pylist() if copy[DUPLICATE_OF] in shown_ids]
    return {table.locate(place)[0].path for place in places}, shown_ids


def model_weights(location: str) -> Path | None:
    """The weights file, where `location` is one or a folder that holds one."""
    path = Path(location).expanduser()
    if path.suffix == ".safetensors":
        return path
    return path / WEIGHTS if (path / WEIGHTS).is_file() else None


def model_release(weights: Path, settings: PublishSettings) -> Release:
    """The card is the one that training left beside the weights, with a word on how to use them."""
    repo = target_repo(settings, "model")
    if settings.choices():
        raise PublishError(f"{weights} is a model, and has no clips to choose among.")
    own = weights.with_name(CARD) if weights.name == WEIGHTS else weights.with_suffix(".md")
    try:
        card = ModelCard(own.read_text("utf-8-sig") if own.is_file() else "---\n{}\n---\n")
    except (ValueError, yaml.YAMLError) as error:
        raise PublishError(f"Cannot read the card {own}: {' '.join(str(error).split())}") from None
    header = {"pipeline_tag": "audio-to-audio", "tags": ["speech-enhancement", "speechwash"]}
    header |= card.data.to_dict()
    licence = None if header.get("license") == "unknown" else header.get("license")
    text = card.text.strip() or f"# {literal(repo.name)}\n\nA speech enhancer for speechwash."
    if settings.licence or not licence:
        header = {key: value for key, value in header.items() if not key.startswith("license")}
        header |= licence_fields(settings.licence)
    elif licence == "other" and "license_name" not in header:
        header |= licence_fields(licence)
    if settings.licence:
        text += f"\n\nLicence: {literal(settings.licence)}"
    usage = fenced(f"speechwash clean SOURCE OUT --model {repo.name}", "sh")
    text = f"{text}\n\n## Use it from the Hub\n\n{usage}\n"
    terms = Terms("the model", str(licence) if licence else None)
    return Release(repo, terms, front_matter(header) + text, files={WEIGHTS: weights.read_bytes()})
