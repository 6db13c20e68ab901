"""What `speechwash inspect` prints."""

from collections.abc import Iterator
from itertools import islice

from catalogs.clip import Clip
from catalogs.sources.inspection import Examples, Inspection
from catalogs.sources.source import Source
from catalogs.sources.tables.cells import one_safe_line
from catalogs.wording import counted, spell_time

_MOST_LABELS = 12
_WIDTH = 200
_CHECKS = {
    "decoded": "decoded",
    "header": "known by their headers",
    "size": "only looked for, with lengths from the source or from their sizes",
    "remote": "remote and not opened",
}


def describe_source(source: Source) -> str:
    terms = source.provenance
    licence = (
        terms.licence or "unknown"
    ) + ", and may not be re-hosted" * terms.rehosting_forbidden
    return f"Recognised: {one_safe_line(source.description, 2000)}.\nLicence: {licence}"


def describe_inspection(found: Inspection) -> str:
    sections = [
        ["First rows", *(line for clip in found.first for line in _row(clip))],
        list(_totals(found)),
        *(list(_by(found, label)) for label in ("language", "split", "speaker") if found.amounts),
        list(_unreadable(found)),
        list(_passed_over(found)),
    ]
    lines = (line for section in sections if section for line in ("", *section))
    return "\n".join(one_safe_line(line, 4 * _WIDTH) for line in lines)


def _row(clip: Clip) -> Iterator[str]:
    labels = {"speaker": clip.speaker or "-", "language": clip.language, "split": clip.split}
    told = "  ".join(f"{name}: {one_safe_line(value, 24)}" for name, value in labels.items())
    yield f"  {clip.id}  ({clip.source})  {told}"
    if clip.problem:
        yield f"      dropped: {clip.problem}"
    elif clip.captions and not clip.text:
        yield f"      captions: {clip.captions.rpartition('/')[2]}"
    else:
        yield f"      text: {one_safe_line(clip.text, _WIDTH)}" if clip.text else "      no text"


def _totals(found: Inspection) -> Iterator[str]:
    clips = sum(amount.clips for amount in found.amounts.values())
    seconds = sum(amount.seconds for amount in found.amounts.values())
    gaps = {"without text": found.without_text, "of unknown length": found.without_length}
    told = "".join(f"; {count:,} {what}" for what, count in gaps.items() if count)
    yield f"{counted(clips)}, {spell_time(seconds)}{told}"
    if not found.is_whole:
        yield "  That is only the start of the source. --all lists the rest."
    if found.checks.keys() - {"decoded"}:
        seen = (
            f"{found.checks[how]:,} {told}" for how, told in _CHECKS.items() if found.checks[how]
        )
        yield f"  {'; '.join(seen)}. --all decodes every clip."


def _by(found: Inspection, label: str) -> Iterator[str]:
    amounts = found.by(label)
    yield f"By {label}" + (f" ({len(amounts):,})" if len(amounts) > 1 else "")
    shown = [
        (one_safe_line(k or "(none)", 24), v) for k, v in islice(amounts.items(), _MOST_LABELS)
    ]
    width = max(len(name) for name, _ in shown)
    for name, amount in shown:
        yield f"  {name:{width}}  {counted(amount.clips):>15}  {spell_time(amount.seconds):>10}"
    if len(amounts) > _MOST_LABELS:
        yield f"  and {len(amounts) - _MOST_LABELS:,} more"


def _unreadable(found: Inspection) -> Iterator[str]:
    reasons = sorted(found.unreadable.items(), key=lambda item: -item[1].count)
    yield f"Cannot be read: {counted(sum(examples.count for _, examples in reasons))}"
    for reason, examples in reasons:
        yield f"  {examples.count:,} {reason}: {_names(examples)}"


def _passed_over(found: Inspection) -> Iterator[str]:
    if found.passed_over:
        yield "Passed over"
    for kind, examples in sorted(found.passed_over.items()):
        yield f"  {counted(examples.count, f'{kind} file')}: {_names(examples)}"


def _names(examples: Examples) -> str:
    return ", ".join(examples.names) + (", ..." if examples.count > len(examples.names) else "")
