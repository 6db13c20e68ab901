"""Times in a table cut the right span, or stop the run."""

import pytest

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.sources.listing import SourceError
from tests.support.corpora import encoded, jsonl, listed, noise, write_tree


def read(tmp_path, content, **settings):
    return listed(write_tree(tmp_path, {"a.wav": noise(9), "metadata.csv": content}), **settings)


def spans(clips):
    return [(clip.audio.offset, clip.audio.duration) for clip in clips]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        *(
            (header, "1,3", "6,8")
            for header in (
                "begin_time,end_time",
                "start,stop",
                "start_sec,end_sec",
                "onset,offset",
                "Start (s),End (s)",
                "xmin,xmax",
                "start,offset",
                "segment_start,segment_end",
            )
        ),
        ("start_ms,end_ms", "1000,3000", "6000,8000"),
        ("Begin (ms),Duration (ms)", "1000,2000", "6000,2000"),
        ("start,dur", "1,2", "6,2"),
        ("onset,offset,duration", "1,3,2", "6,8,2"),
        ("end,begin", "3,1", "8,6"),
    ],
)
def test_usual_names_for_times(tmp_path, header, first, second):
    clips = read(tmp_path, f"file,{header},text\na.wav,{first},one\na.wav,{second},two\n")
    assert spans(clips) == [(1, 2), (6, 2)]


@pytest.mark.parametrize("names", [("von", "bis"), ("start", "bis"), ("t0", "end"), ("from", "to")])
def test_unknown_names_for_times_stop(tmp_path, names):
    content = f"file,{','.join(names)},text\na.wav,1,3,one\na.wav,6,8,two\n"
    with pytest.raises(SourceError, match="offset={} --set source.columns.end={}".format(*names)):
        read(tmp_path, content)
    chosen = dict(zip(("offset", "end"), names, strict=True))
    assert spans(read(tmp_path, content, columns=chosen)) == [(1, 2), (6, 2)]
    assert spans(read(tmp_path, content, columns={"offset": "", "end": ""})) == [(0, None)] * 2


@pytest.mark.parametrize(
    "content",
    ["file,start,text\na.wav,1,one\na.wav,6,two", "file,start_frame,end_frame,text\na.wav,8,99,x"],
)
def test_half_a_span_and_unknown_units_stop(tmp_path, content):
    with pytest.raises(SourceError, match="where they start and end is not known"):
        read(tmp_path, content)


@pytest.mark.parametrize("second", ["end", "duration"])
@pytest.mark.parametrize("times", [",3", "1,", ","])
def test_an_empty_time_is_not_the_edge_of_the_file(tmp_path, times, second):
    clips = read(tmp_path, f"file,start,{second},text\na.wav,{times},one\na.wav,6,8,two\n")
    assert [bool(clip.problem) for clip in clips] == [True, False]


def test_times_beside_files_that_are_cut_already_cut_nothing(tmp_path):
    table = "file,begin_time,end_time,text\na.wav,0.5,2.5,one\nb.wav,60,61,two\n"
    clips = listed(write_tree(tmp_path, {"a.wav": noise(2), "b.wav": noise(1), "x.csv": table}))
    assert spans(clips) == [(0, None)] * 2
    assert clips[1].columns == {"begin_time": "60", "end_time": "61"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "validated.tsv": "client_id\tpath\tsentence\nu\ta.mp3\tHi\n",
            "clip_durations.tsv": "clip\tduration[ms]\na.mp3\t4000\n",
        },
        {"ss-corpus-en.tsv": "audio_file\tduration_ms\ttranscription\na.mp3\t4000\tHi\n"},
        {"manifest.jsonl": jsonl({"audio_filepath": "a.mp3", "duration": 4.2, "text": "Hi"})},
        {"wav.scp": "u a.mp3\n", "utt2dur": "u 4\n"},
    ],
)
def test_an_mp3_that_is_shorter_than_its_corpus_says_is_truncated(tmp_path, files):
    (clip,) = listed(write_tree(tmp_path, files | {"a.mp3": encoded(noise(4), format="MP3")}))
    assert len(read_audio(clip.audio)[0]) == 64_000
    write_tree(tmp_path, {"a.mp3": encoded(noise(2), format="MP3")})  # It shows no damage itself.
    with pytest.raises(UnreadableAudio, match="truncated"):
        read_audio(clip.audio)
