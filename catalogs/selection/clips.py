"""Which clips of an output go to a trainer, the Hub or an experiment. No audio is read."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from catalogs.selection.conditions import identifier, parse_conditions
from catalogs.selection.decisions import DECISIONS
from catalogs.selection.errors import SelectionError, check_known
from catalogs.selection.pieces import Piece
from catalogs.selection.pool import Pool, Size
from catalogs.selection.rules import (
    MOS,
    NO_TEXT,
    POOR,
    REVERTED,
    Rule,
    has_own,
    rules_for,
    score_column,
)
from catalogs.selection.splitting import Splits, draw_splits, with_their_originals
from catalogs.selection.table import ClipTable
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DUPLICATE_OF, folder_name
from catalogs.wording import counted
from configs.selection import SelectionSettings


@dataclass
class Selection:
    """The chosen clips, and how they were come to."""

    corpus: CleanedCorpus
    settings: SelectionSettings
    start: Size
    steps: list[tuple[Rule, Size]] = field(default_factory=list)  # Each with what it leaves.
    drawn: Splits | None = None
    splits: dict[str, Size] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the user should know.

    @property
    def size(self) -> Size:
        return self.steps[-1][1] if self.steps else self.start

    @property
    def clips(self) -> int:
        return self.size.clips

    @property
    def seconds(self) -> float:
        return self.size.seconds

    @property
    def left_out(self) -> Counter[str]:
        counts, before = Counter[str](), self.start
        for rule, size in self.steps:
            counts[rule.reason] += before.clips - size.clips
            before = size
        return +counts

    def describe_left_out(self) -> str:
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.left_out.most_common())

    def remember_splits(self) -> None:
        """Call it before the clips are handed out."""
        if self.drawn is None:
            return
        try:
            self.drawn.remember(self.corpus.folder)
        except OSError:
            self.notes.append(
                f"Cannot write {self.drawn.path} in {self.corpus.folder}, so a few clips may "
                "change split as the corpus grows."
            )


def table_for(
    corpus: CleanedCorpus, settings: SelectionSettings, columns: Collection[str] = ()
) -> ClipTable:
    """With the columns that `select` reads, and these."""
    named = [name for part in parse_conditions(settings.where or "") for name in part.columns]
    named += [*map(score_column, settings.min_scores), settings.rank_by or MOS, MOS, DUPLICATE_OF]
    named += ["text"] * bool(settings.split_shares)
    # Only a review can bring a dropped clip back.
    return ClipTable(corpus, [*columns, *named], with_dropped=corpus.folder.exists(DECISIONS))


def select(table: ClipTable, settings: SelectionSettings, needs_text: bool = False) -> Selection:
    """Afterwards, `selected` in the table's queries holds the chosen rows."""
    pool = Pool(table)
    selection = Selection(table.corpus, settings, pool.size())

    def narrow(rule: Rule, mask: np.ndarray) -> None:
        pool.is_in &= mask
        selection.steps.append((rule, pool.size()))

    rules = rules_for(table, settings, needs_text)
    for rule in rules:
        _check_scores(pool, rule)
        narrow(rule, pool.meets(rule.sql))
    for rule, mask in _by_rank(pool, settings):
        narrow(rule, mask)
    _check_not_empty(selection)
    if settings.split_shares:
        selection.drawn = drawn = draw_splits(pool, settings)
        if "copies" in settings.include and has_own(table.corpus, DUPLICATE_OF):
            rule = Rule("copies in the split of their recording", "copies in another split")
            narrow(rule, with_their_originals(pool, drawn))
            _check_not_empty(selection)
        names, numbers = list(drawn.names), drawn.numbers
    else:
        names, numbers = pool.labels("split")
    sizes = {name: pool.size(numbers == number) for number, name in enumerate(names)}
    selection.splits = {name: size for name, size in sizes.items() if size.clips}
    selection.pieces = list(_pieces(pool, names, numbers))
    selection.notes = list(_notes(pool, selection))
    table.register("chosen", pa.table({"_place": np.flatnonzero(pool.is_in)}))
    table.query(
        "CREATE OR REPLACE TEMP VIEW selected AS FROM clips SEMI JOIN chosen USING (_place)"
    )
    return selection


def _check_scores(pool: Pool, rule: Rule, advice: str = "") -> None:
    """Otherwise a score that is measured on a sample would choose that sample."""
    clips = pool.size().clips
    for name in rule.scores:
        lacking = pool.size(pool.meets(f"{identifier(name)} IS NULL")).clips
        if 2 * lacking > clips:
            advice = advice or (
                f'To keep those, write --where "{name} is null or {name} > ...", '
                f'and to leave them out, --where "coalesce({name}, 0) > ...".'
            )
            raise SelectionError(
                f"{lacking:,} of {counted(clips)} have no {name}, so it cannot choose among them. "
                f"{advice}"
            )


def _by_rank(pool: Pool, settings: SelectionSettings) -> Iterator[tuple[Rule, np.ndarray]]:
    """Speakers are evened out first, so that the best hours are as many as were asked for."""
    if not (settings.speaker_hours or settings.best_hours):
        return
    name = settings.rank_by or MOS
    numbers = [f.name for f in pool.table.schema if f.type in (pa.float64(), pa.int64())]
    is_needed = bool(settings.best_hours or settings.rank_by)
    advice = f"Running `clean` again adds {MOS}. Or rank by another, as --rank-by vqscore_after."
    if is_needed and name not in numbers:
        check_known("score", [name], pool.table.corpus.score_columns, advice)
    _check_scores(pool, Rule("", "", scores=(name,) * is_needed), advice)
    is_ranked = name in numbers
    scores = pool.values(f"{identifier(name) if is_ranked else 0}::DOUBLE").to_numpy()
    by, discloses = f" by {name}" * is_ranked, frozenset([name] * is_ranked)
    if hours := settings.speaker_hours:
        kept = f"at most {hours:g} h of a speaker{by}"
        rule = Rule(kept, "over a speaker's hours", discloses=discloses)
        yield rule, pool.best(scores, 3600 * hours, of_each_speaker=True)
    if hours := settings.best_hours:
        rule = Rule(f"the best {hours:g} h{by}", "not among the best hours", discloses=discloses)
        yield rule, pool.best(scores, 3600 * hours, of_each_speaker=False)


def _check_not_empty(selection: Selection) -> None:
    if not selection.start.clips:
        raise SelectionError(f"{selection.corpus.folder} holds no clips.")
    if not selection.clips:
        fix = "Loosen the selection."
        if NO_TEXT in selection.left_out:
            fix = "This format needs text: run `clean` with --transcribe."
        elif POOR in selection.left_out:
            fix = "Loosen the selection, or add --include poor."
        raise SelectionError(f"No clip is left: {selection.describe_left_out()}. {fix}")


def _pieces(pool: Pool, names: list[str], numbers: np.ndarray) -> Iterator[Piece]:
    table, places = pool.table, np.flatnonzero(pool.is_in)
    is_edited = pool.meets("edited IS NOT NULL")
    is_renamed = pool.meets("speaker != _speaker") if table.renamed else np.zeros_like(is_edited)
    stored_names, speakers = pool.labels("_speaker") if table.renamed else ([], pool.speakers)
    bounds = itertools.pairwise(np.searchsorted(places, table.starts).tolist())
    for file, start, (first, last) in zip(table.files, table.starts, bounds, strict=False):
        own = places[first:last]
        groups = {file.language: own}
        if not file.language:  # Dropped clips that a reviewer kept.
            languages = np.array([folder_name(table.row(p)["language"]) for p in own.tolist()])
            groups = {name: own[languages == name] for name in sorted(set(languages.tolist()))}
        for language, group in groups.items():
            for number in sorted(set(numbers[group].tolist())):
                rows = group[numbers[group] == number]
                edits = {p - start: table.decided(p) for p in rows[is_edited[rows]].tolist()}
                voices = {stored_names[n] for n in speakers[rows[is_renamed[rows]]].tolist()}
                renamed = {voice: table.renamed[voice] for voice in voices}
                seconds = float(pool.seconds[rows].sum())
                yield Piece(file, language, names[number], rows - start, seconds, edits, renamed)


def _notes(pool: Pool, selection: Selection) -> Iterator[str]:
    table, settings, drawn = pool.table, selection.settings, selection.drawn
    if settings.speaker_hours and (unnamed := pool.size(pool.speakers < 0).clips):
        yield f"--speaker-hours does not limit the {counted(unnamed)} without a speaker."
    for name, share in zip(drawn.names if drawn else (), settings.split_shares, strict=True):
        if drawn and share and name not in selection.splits:
            yield (
                f"The {name} split is empty: no {drawn.method} of these clips falls in it. "
                f"Deleting {drawn.path} of the output draws the splits anew."
            )
    if lost := table.decisions_without_effect():
        yield (
            f"The review's decisions on {counted(len(lost))}, such as {lost[0]}, have no effect: "
            "the output no longer holds those."
        )
    takes = map(table.take, np.flatnonzero(pool.is_in & pool.meets("edited LIKE 'take%'")).tolist())
    output = table.corpus.run["settings"].get("output", {})
    if outdated := sum(
        t is not None and any(output.get(k) != v for k, v in t.output.items()) for t in takes
    ):
        yield (
            f"For {counted(outdated)}, the version chosen in review was trimmed and levelled with "
            "earlier output settings. Choose it again to renew it."
        )
    if POOR in selection.left_out:
        yield "Hear the poor clips that were reverted in `review`, or add --include poor."
    count = pool.size(pool.meets(REVERTED)).clips
    if count and not settings.outcome:
        yield f"The guard left {count:,} of them unenhanced. --outcome enhanced leaves those out."
