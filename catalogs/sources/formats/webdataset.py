"""WebDataset shards: tar files in which neighbours that share a name make one sample."""

import tarfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

from pydantic_core import from_json

from catalogs.audio.storage import GZIP_DAMAGE, tar_member
from catalogs.clip import AudioRef, Clip
from catalogs.sources.listing import LONGEST_LINE, Listing, SourceError
from catalogs.sources.paths import AudioPaths, is_audio, printable, without_suffix
from catalogs.sources.tables.roles import check_roles, find_roles
from catalogs.sources.tables.rows import Row, RowReader
from catalogs.sources.tables.text_column import NAME_OF_TEXT, as_lines, check_text

_TEXT_FIELDS = ("json", "lab", "label", "caption", "cls", "speaker", "spk", "language", "lang")
_SAMPLES_EXAMINED = 50

_Member = tuple[str, tarfile.TarInfo, bytes | None]  # Name, header, and content unless audio.


def is_tar(name: str) -> bool:
    return name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def read_webdataset(listing: Listing) -> Iterator[Clip]:
    """`KEY.json` gives a sample's columns, and `KEY.txt` its text."""
    field = listing.settings.columns.audio
    listing = listing.with_roles(audio="")
    reader = RowReader(listing, AudioPaths(listing))
    samples = _samples(listing)
    head = list(islice(samples, _SAMPLES_EXAMINED))
    if rows := [row for _, _, row, problem in head if not problem]:
        columns = dict.fromkeys(chain.from_iterable(rows))
        check_roles(listing, columns, needs_audio=False)
        roles = find_roles(columns, listing.settings.columns, embedded=True)
        check_text(listing, roles, rows, as_lines(rows))
    for key, sample, row, problem in chain(head, samples):
        sounds = [(name, info) for name, info, _ in sample if is_audio(name)]
        if field:
            sounds = [(name, info) for name, info in sounds if name == f"{key}.{field}"]
        if not sounds and (row or problem):
            yield listing.unusable("no audio next to it in the archive", key, key, key)
        for name, info in sounds:
            audio = AudioRef(listing.path, member=tar_member(name, info.offset_data, info.size))
            inside = audio, f"{listing.label}/{name}", without_suffix(name) if sounds[1:] else key
            clip = reader.clip(dict(row), name, inside)
            yield replace(clip, problem=problem) if problem else clip


def _samples(listing: Listing) -> Iterator[tuple[str, list[_Member], Row, str | None]]:
    for key, group in groupby(members(listing), key=lambda member: _key(member[0])):
        sample = list(group)
        yield key, sample, *_row(key, sample, listing)


def members(listing: Listing) -> Iterator[_Member]:
    fields = {*_TEXT_FIELDS, (listing.settings.columns.text or "").lower()}
    try:
        with listing.open() as file, tarfile.open(fileobj=file, mode="r:") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                name = printable(info.name).removeprefix("./").lstrip("/")
                if not info.isreg() or name.rpartition("/")[2].startswith("."):
                    continue
                field = name.rpartition(".")[2].lower()
                is_text = field in fields or NAME_OF_TEXT.search(field)
                content = archive.extractfile(info) if is_text else None
                yield name, info, content.read(LONGEST_LINE + 1) if content else None
            # tarfile takes a cut or damaged header for the end of the archive.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("its end marker is missing")
    except (tarfile.TarError, *GZIP_DAMAGE) as error:
        raise SourceError(f"{listing.label} is cut short, or is no tar file: {error}.") from None


def _key(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return folder + slash + (without_suffix(base) if _has_dotted_key(base) else base.split(".")[0])


def _has_dotted_key(base: str) -> bool:
    """By the format, the key ends at the first dot; but `talk.01.wav` is not a field `01.wav`."""
    return any(character.isdigit() for part in base.split(".")[1:-1] for character in part[:1])


def _row(key: str, sample: list[_Member], listing: Listing) -> tuple[Row, str | None]:
    encoding, chosen = listing.settings.encoding, listing.settings.columns.text
    row: Row = {}
    for name, _, content in sample:
        if content is None:
            continue
        if len(content) > LONGEST_LINE:
            return row, "text or metadata longer than 1 MB"
        try:
            text = content.decode(encoding).removeprefix("\ufeff").strip()
            if name.lower().endswith(".json"):
                row = dict(from_json(text)) | row
            else:
                field = name.removeprefix(f"{key}.")
                row["text" if field.lower() in ("txt", "lab") and field != chosen else field] = text
        except (ValueError, TypeError):
            return row, "unreadable text or metadata"
    return row, None
