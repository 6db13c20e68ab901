"""MP3, M4A, WebM, G.722 and whatever else libsndfile leaves, through PyAV."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain, groupby
from typing import Any, BinaryIO

import av
import numpy as np
from av.stream import Disposition

from catalogs.audio.recording import (
    EMPTY,
    SEEK_FROM,
    TRUNCATED,
    UNDECODABLE,
    AudioInfo,
    UnreadableAudio,
)
from catalogs.audio.samples import Frames, to_samples

# No playlists: a file must not be able to make FFmpeg open other files or addresses.
_OPTIONS = {
    "format_whitelist": "mp3,mov,matroska,ogg,aac,flac,wav,w64,aiff,caf,au,asf,g722,nistsphere",
    "protocol_whitelist": "none",
}
# Tags are often not UTF-8. PyAV 18 raises on those unless told not to; 19 has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__[:3] == "18." else {}
_SIDE_TRACKS = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions
_STATE_THEIR_LENGTH = ("mov", "matroska", "flac", "caf")
_LENGTH_TOLERANCE = 0.25  # Seconds. Codecs pad, and containers count the padding or not.
_LEAD_IN = 1.0  # Seconds decoded before a span, since frames depend on earlier ones.
_SHORTEST_GAP = 0.05  # Seconds. Less is the jitter of a clock.
_SAMPLES_PER_READ = 1 << 15
_MOST_PADDED_PACKETS = 20  # The encoder's delay and padding are under 4,096 samples each.
_MP3_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),  # MPEG 1
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}


class FfmpegRecording:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._container = self._open()
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _open(self) -> av.container.InputContainer:
        self._file.seek(0)
        headerless = "g722" if self._name.lower().endswith(".g722") else None
        try:
            return av.open(self._file, "r", headerless, container_options=_OPTIONS, **_ANY_TAGS)
        except av.FFmpegError as error:
            raise UnreadableAudio(UNDECODABLE) from error

    def _start(self) -> None:
        if not self._container.streams.audio:
            raise UnreadableAudio("no audio track")
        self._stream = _sound_track(self._container)
        if self._stream.codec_context is None:
            raise UnreadableAudio(UNDECODABLE)
        self._last_packet: av.Packet | None = None
        self._decoded = self._decode()
        first = next(self._decoded, None)
        if first is None:
            raise UnreadableAudio(EMPTY)
        self._first = first
        self._delay = self._delay_of(first)
        self.seeks_again = False
        self._knows_its_length = self._container.format.name.startswith(_STATE_THEIR_LENGTH)
        self.info = AudioInfo(first.sample_rate, first.layout.nb_channels, self._stated_duration())

    def is_surely_longer(self, seconds: float) -> bool:
        if (self.info.duration or 0) <= seconds:
            return False
        most = seconds + _LENGTH_TOLERANCE
        return self._knows_its_length or self._add_up_packets(most) > most

    def measure(self, enough: float) -> float | None:
        stated = self.info.duration or 0.0
        if stated > enough or (stated and self._knows_its_length):
            return stated
        return max(stated, self._add_up_packets(enough)) or None

    def _add_up_packets(self, enough: float) -> float:
        position, seconds = self._file.tell(), 0.0
        with self._open() as container, suppress(av.FFmpegError):
            stream = _sound_track(container)
            tick = float(stream.time_base or 1)
            for length in accumulate(packet.duration or 0 for packet in container.demux(stream)):
                if (seconds := self._delay + length * tick) > enough:
                    break
        self._file.seek(position)
        return seconds

    def frames(self, start: int, count: int | None) -> Iterator[Frames]:
        position, decoded = self._seek(start)
        for block in self._convert(decoded):
            skip = max(0, start - position)
            position += len(block)
            if skip < len(block):
                yield block[skip:]
            if count is not None and position >= start + count:
                return
        if self._is_cut_short(position / self.info.rate):
            raise UnreadableAudio(TRUNCATED)

    def close(self) -> None:
        self._container.close()

    def _delay_of(self, first: av.AudioFrame) -> float:
        """How long a video runs before its sound begins. Captions count that time."""
        pictures = self._container.streams.video
        only_covers = all(picture.disposition & Disposition.attached_pic for picture in pictures)
        if only_covers or self._container.start_time is None:
            return 0.0
        delay = _time(first) - self._container.start_time / av.time_base
        return delay if delay > _SHORTEST_GAP else 0.0

    def _stated_duration(self) -> float | None:
        if self._stream.duration and self._stream.time_base:
            return self._delay + float(self._stream.duration * self._stream.time_base)
        if self._container.duration and len(self._container.streams) == 1:
            return self._container.duration / av.time_base
        return None

    def _seek(self, start: int) -> tuple[int, Iterator[av.AudioFrame]]:
        """Frames from somewhere before sample `start`, and the sample at which they begin."""
        rate = self.info.rate
        delay = to_samples(self._delay, rate)
        if (
            start - delay < SEEK_FROM * rate
            or self._first.pts is None
            or not self._stream.time_base
        ):
            if self.seeks_again:  # An earlier span has left the start behind.
                self.close()
                self._container = self._open()
                self._start()
            skipped = min(start, delay)
            return skipped, chain(self._silence(delay - skipped), [self._first], self._decoded)
        target = (start - delay) / rate - _LEAD_IN
        origin = _time(self._first)
        try:
            self._container.seek(
                int((origin + target) / self._stream.time_base), stream=self._stream
            )
        except av.FFmpegError:
            return start, iter(())  # Past the end.
        decoded = self._decode()
        for frame in decoded:
            # The first frames after a seek may have been trimmed as if they began the file.
            if _time(frame) >= origin + target + _LEAD_IN / 4:
                self.seeks_again = True
                return delay + self._position(frame), chain([frame], decoded)
        return start, iter(())

    def _position(self, frame: av.AudioFrame) -> int:
        position = to_samples(_time(frame) - _time(self._first), self.info.rate)
        tick = float((self._stream.time_base or 0) * self.info.rate)
        # Matroska rounds times to milliseconds, but frames of one size lie on a grid.
        frames_before = round((position - self._first.samples) / frame.samples)
        on_grid = self._first.samples + frames_before * frame.samples
        return on_grid if tick > 1 and abs(on_grid - position) <= 2 * tick else position

    def _decode(self) -> Iterator[av.AudioFrame]:
        # Failures at either end are tags or padding; in between, they are lost speech.
        heard = False
        failures = 0
        packets = self._container.demux(self._stream)
        if self._container.format.name == "mp3" and self._stream.duration:
            packets = _padded_at_the_end_only(packets, self._stream.duration)
        try:
            for packet in packets:
                if packet.size:
                    self._last_packet = packet
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    failures += heard and not _is_tag(packet)
                    continue
                if failures and packet.size:
                    raise UnreadableAudio(UNDECODABLE)
                heard = heard or bool(frames)
                yield from frames
        except av.FFmpegError as error:
            raise UnreadableAudio(UNDECODABLE) from error

    def _convert(self, frames: Iterator[av.AudioFrame]) -> Iterator[Frames]:
        """Large blocks. Joining the frames' bytes costs half of what PyAV's own means do."""
        channels = [bytearray() for _ in range(self.info.channels)]

        def take() -> Frames:
            block = np.stack([np.frombuffer(channel, np.float32) for channel in channels], axis=1)
            for channel in channels:
                channel.clear()
            return block

        for frame in self._as_first(self._with_gaps(frames)):
            for channel, plane in zip(channels, frame.planes, strict=True):
                channel += memoryview(plane)[: 4 * frame.samples]
            if len(channels[0]) >= 4 * _SAMPLES_PER_READ:
                yield take()
        yield take()

    def _as_first(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Planes of floats. Files that were joined may change rate or layout on the way."""
        wanted = (self.info.rate, self.info.channels, "fltp")
        for shape, run in groupby(frames, _shape):
            if shape == wanted:
                yield from run
            else:
                resampler = av.AudioResampler("fltp", self._first.layout, self.info.rate)
                for frame in chain(run, [None]):
                    yield from resampler.resample(frame)

    def _with_gaps(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """A paused recorder leaves a gap in the times, which seeks and captions count."""
        clock = None
        for frame in frames:
            if self._knows_its_length and frame.pts is not None:
                clock = _time(frame) if clock is None else clock
                if (gap := _time(frame) - clock) > _SHORTEST_GAP:
                    yield from self._silence(to_samples(gap, self.info.rate))
                    clock += gap
                clock += frame.samples / frame.sample_rate
            yield frame

    def _silence(self, samples: int) -> Iterator[av.AudioFrame]:
        for done in range(0, samples, _SAMPLES_PER_READ):
            frame = av.AudioFrame(
                "fltp", self._first.layout, min(samples - done, _SAMPLES_PER_READ)
            )
            frame.sample_rate = self.info.rate
            for plane in frame.planes:
                plane.update(bytes(plane.buffer_size))
            yield frame

    def _is_cut_short(self, seconds: float) -> bool:
        if self.info.duration is None or seconds >= self.info.duration - _LENGTH_TOLERANCE:
            return False
        if self._container.format.name == "mp3" and self._last_packet:
            # An MP3's header may simply be wrong; then its last frame is still whole.
            return _is_part_of_an_mp3_frame(bytes(self._last_packet), self.info.rate)
        return self._knows_its_length


def _sound_track(container: av.container.InputContainer) -> av.AudioStream:
    """The track that a player starts with. Some files flag every track as the default, or none."""
    return min(
        container.streams.audio,
        key=lambda track: (
            not track.disposition & Disposition.default,
            bool(track.disposition & _SIDE_TRACKS),
        ),
    )


def _shape(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _time(frame: av.AudioFrame) -> float:
    return frame.time or 0.0


def _padded_at_the_end_only(packets: Iterator[av.Packet], stated: int) -> Iterator[av.Packet]:
    """FFmpeg drops an MP3's padding where its header says that it ends, even if sound goes on."""
    held: list[av.Packet] = []
    for packet in packets:
        if not held and (packet.pts or 0) + (packet.duration or 0) < stated:
            yield packet
        elif len(held) < _MOST_PADDED_PACKETS:
            held.append(packet)
        else:
            yield from map(_without_side_data, held)
            held = [packet]
    yield from held


def _without_side_data(packet: av.Packet) -> av.Packet:
    if not packet.size:
        return packet
    bare = av.Packet(bytes(packet))
    bare.stream, bare.pts, bare.time_base = packet.stream, packet.pts, packet.time_base
    return bare


def _is_tag(packet: av.Packet) -> bool:
    """Joined MP3 files carry their tags into the middle of the stream."""
    return bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX"))


def _is_part_of_an_mp3_frame(packet: bytes, rate: int) -> bool:
    if packet[0] != 0xFF or len(packet) < 4:
        return packet[0] == 0xFF
    mpeg1 = bool(packet[1] & 0x08)
    kilobits = _MP3_KILOBITS[mpeg1][packet[2] >> 4]
    return len(packet) < (144 if mpeg1 else 72) * 1000 * kilobits // rate
