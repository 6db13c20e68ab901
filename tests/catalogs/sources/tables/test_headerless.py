"""A list without a header is read by a known layout or by `source.fields`, and never by a guess."""

import re

import pytest

from catalogs.sources.listing import SourceError
from tests.support.corpora import facts, listed, write_tree

ONE, TWO = "Please call Stella.", "It rained, all day."
AUDIO = dict.fromkeys(f"wavs/u{n}.wav" for n in range(4))


def read(tmp_path, content, name="metadata.csv", **settings):
    return listed(write_tree(tmp_path, AUDIO | {name: content}) / name, **settings)


def rows(*rests):
    return "".join(f"u{n}|{rest}\n" for n, rest in enumerate(rests))


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")])
@pytest.mark.parametrize(
    ("name", "line", "speakers", "language"),
    [
        ("train.txt", "wavs/u{n}.wav|{text}", [None] * 2, "und"),
        ("ljs_audio_text.txt", "DUMMY/u{n}.wav|{text}", [None] * 2, "und"),
        ("vctk_audio_sid_text.txt", "DUMMY2/u{n}.wav|{n}|{text}", ["0", "1"], "und"),
        ("train_list.txt", "u{n}.wav|{text}|{n}", ["0", "1"], "und"),
        ("val_list.txt", "u{n}.wav|{text}|103{n}", ["1030", "1031"], "und"),
        ("voice.list", "D:\\GPT-SoVITS\\wavs/u{n}.wav|anna|EN|{text}", ["anna"] * 2, "en"),
        ("melo.list", "wavs/u{n}.wav |KR-default|KR|{text}", ["KR-default"] * 2, "ko"),
        ("transcript.v.1.4.txt", "wavs/u{n}.wav|{text}|{text}|x|2.2|A gloss.", [None] * 2, "ko"),
        ("transcript.txt", "wavs/u{n}.wav|{text}|{text}|2.2", [None] * 2, "und"),
        ("transcript_utf8.txt", "u{n}:{text}", [None] * 2, "ja"),
        ("txt.done.data", '( u{n} "{text}" )', [None] * 2, "und"),
        ("line_index.tsv", "u{n}\t{text}", [None] * 2, "und"),
        ("line_index_male.tsv", "u{n}\t\t{text}", [None] * 2, "und"),
        ("utt_spk_text.tsv", "u{n}\t8a7f{n}\t{text}", ["8a7f0", "8a7f1"], "und"),
        ("metadata.csv", "u{n}|{text}|2.1{n}", [None] * 2, "und"),
        ("metadata.csv", "u{n}||{text}", [None] * 2, "und"),
        ("metadata.csv", "u{n}|{text}|", [None] * 2, "und"),
        ("metadata.csv", "u{n}|Anna Lee|{text}", ["Anna Lee"] * 2, "und"),
        ("metadata.csv", "u{n}|José|{text}", ["José"] * 2, "und"),
        ("metadata.csv", 'u{n},"{text}"', [None] * 2, "und"),
    ],
)
def test_known_layouts(tmp_path, name, line, speakers, language, saved):
    content = saved("".join(line.format(n=n, text=t) + "\n" for n, t in enumerate([ONE, TWO])))
    for clips in (read(tmp_path, content, name), listed(tmp_path)[:2]):
        assert [(c.audio.path, c.text, c.speaker, c.language, c.problem) for c in clips] == [
            (f"{tmp_path}/wavs/u{n}.wav", text, speakers[n], language, None)
            for n, text in enumerate([ONE, TWO])
        ]


@pytest.mark.parametrize(
    ("content", "text", "speaker"),
    [
        (
            rows("I have 2 cats.|I have two cats.", "Dr. Lee left.|Doctor Lee left."),
            "I have 2 cats.",
            None,
        ),
        (rows("我有2只猫。|我有两只猫。", "他今年30岁。|他今年三十岁。"), "我有2只猫。", None),
        (rows("José|Hola a todos.", "María|Buenos días."), "Hola a todos.", "José"),
        (rows("Yes|yes", "No|no"), "Yes", None),
        (rows("张三|今天天气很好啊", "张三|我们明天去学校"), "今天天气很好啊", "张三"),
        (rows("p225|Hello there.", "p226|Hello there."), "Hello there.", "p225"),
        (rows("s1|hello there", "s1|good day", "s2|hello there"), "hello there", "s1"),
        (rows("ann|we left at noon", "ann|bring a warm coat"), "we left at noon", "ann"),
        (rows(f"Maria de la Cruz|{ONE}", f"Maria de la Cruz|{TWO}"), ONE, "Maria de la Cruz"),
        (rows(f"the narrator|{ONE}", f"the narrator|{TWO}"), ONE, "the narrator"),
        (
            rows("さとうはなこ|こうはなさない。", "さとうはなこ|はなとうたう。"),
            "こうはなさない。",
            "さとうはなこ",
        ),
        (rows("7|สวัสดีครับ", "7|ขอบคุณมาก"), "สวัสดีครับ", "7"),
        (rows("สมชาย|วันนี้อากาศดีมากเลย", "สมชาย|พรุ่งนี้ฉันจะไปโรงเรียน"), "วันนี้อากาศดีมากเลย", "สมชาย"),
        (rows(*(f"reader{n}|{ONE}" for n in (1, 2, 3))), ONE, "reader1"),
        (rows(*(f"{n}|{text}" for n in range(20) for text in (ONE, TWO))), ONE, "0"),
        (rows(f"{ONE}|0", f"{ONE}|1"), ONE, "0"),
        (rows("今天天气很好啊|0", "我们明天去学校|1"), "今天天气很好啊", "0"),
    ],
)
def test_three_columns_that_can_mean_only_one_thing(tmp_path, content, text, speaker):
    assert facts(read(tmp_path, content), "text", "speaker")["u0"] == (text, speaker)


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (rows("anna|yes", "bob|yes", "carl|no", "dora|no"), "file,speaker,text"),
        (rows("今天天气很好|jin1 tian1 tian1 qi4", "你好|ni3 hao3"), "file,text,_"),
        (rows("cat|k ae t", "dog|d ao g"), "file,speaker,text"),
        (rows(f"en|{ONE}", f"en|{TWO}"), "file,language,text"),
        (rows(f"{ONE}|en", f"{TWO}|en"), "file,text,language"),
        (rows(f"{ONE}|happy", f"{TWO}|happy"), "file,text,label"),
        (rows(f"{ONE}|2110", f"{TWO}|3480"), "file,text,speaker"),
        (rows(f"2.11|{ONE}", f"3.48|{TWO}"), "file,duration,text"),
        (rows(f"2110|{ONE}", f"3480|{TWO}"), "file,speaker,text"),
        (rows(f"ann|happy|{ONE}", f"ann|sad|{TWO}"), "file,speaker,label,text"),
        (rows(f"happy|{ONE}", f"happy|{TWO}"), "file,label,text"),
        (rows(f"F|{ONE}", f"M|{TWO}"), "file,label,text"),
        (rows(f"English|{ONE}", f"English|{TWO}"), "file,language,text"),
        (rows(f"sad|en|{ONE}", f"sad|en|{TWO}"), "file,label,language,text"),
        (rows("2.11", "3.48"), "file,duration"),
        (f"u0.wav,Well,{ONE}\nu1.wav,So,{ONE}\n", "file,speaker,text"),
        (f"u0.wav {ONE}\nu1.wav {TWO}\n", "file,text"),
        (f"{ONE}|u0.wav\n{TWO}|u1.wav\n", "text,file"),
    ],
)
def test_rows_that_settle_nothing_stop_with_a_setting_that_works(tmp_path, content, fields):
    with pytest.raises(SourceError) as stop:
        read(tmp_path, content)
    assert content.split("\n")[0] in str(stop.value)
    assert re.findall(r"--set source\.fields=(\S+)", str(stop.value)) == [fields]
    clip = read(tmp_path, content, fields=fields)[0]
    assert (clip.audio.path, clip.problem) == (f"{tmp_path}/wavs/u0.wav", None)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", rows("yes|speaker one", "yes|speaker two", "no|speaker one")),
        ("metadata.csv", rows("yes|Maria de la Cruz", "yes|Jan van der Berg")),
        ("metadata.csv", rows("yes|John Q.", "yes|Sam Lee Jr.")),
        ("metadata.csv", rows("はい|春日部つむぎ", "はい|さとうはなこ")),
        ("metadata.csv", rows("ใช่|ประยุทธ์ ใจดี", "ใช่|สมศักดิ์ มีสุข")),
        ("metadata.csv", rows("tomato|T AH0 M EY1 T OW2", "tomato|T AH0 M AA1 T OW2")),
        ("metadata.csv", rows("你好吗|ni3 hao3 ma5 a5", "你好吗|ni2 hao3 ma5 a5")),
        ("metadata.csv", rows("你在哪儿|ni zai naer aaa", "你在哪儿|nii zai nar aaa")),
        ("metadata.csv", rows("cat|The cat sat down.", "dog|A dog ran by.")),
        ("metadata.csv", rows(*(f"{n}|Sentence {n} is here." for n in range(12)))),
        ("metadata.csv", rows(*(f"Hol{c}|Its meaning is {c}x." for c in "aabcdefg"))),
        ("metadata.csv", rows(f"u0|{ONE}", f"u1|{TWO}")),
        ("metadata.csv", rows(f"{ONE}|22050", f"{TWO}|22050")),
        ("metadata.csv", rows("speaker one|0", "speaker one|7")),
        ("metadata.csv", rows("yes|en|anna", "no|en|anna")),
        ("metadata.csv", rows("anna", "anna", "bob", "bob")),
        ("val_list.txt", rows(f"{ONE}|happy", f"{TWO}|sad")),
        ("train.txt", rows("p225", "p226")),
        ("utt2spk.txt", rows("speaker one", "speaker two")),
        ("translations.txt", rows(ONE, TWO)),
    ],
    ids=range(20),
)
def test_prompts_names_and_labels_are_not_taken_for_one_another(tmp_path, name, content):
    with pytest.raises(SourceError, match=r"--set source\.fields=file,"):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    ("text", "settings", "language"),
    [(ONE, {}, "en"), ("Guten Tag.", {"language": "de"}, "de"), ("Добрый день.", {}, "und")],
)
def test_borrowing_ljspeechs_ids_does_not_make_a_corpus_english(tmp_path, text, settings, language):
    assert read(tmp_path, f"LJ001-0001|{text}", **settings)[0].language == language


@pytest.mark.parametrize("delimiter", ["|", "\t", ";", ",", " ", ":"])
def test_fields_name_the_columns_whatever_parts_them(tmp_path, delimiter):
    lines = [("u0.wav", "x", "ann", "nl", ONE), ("u1.wav", "y", "bob", "de", TWO)]
    content = "".join(delimiter.join(line) + "\n" for line in lines)
    clips = read(tmp_path, content, fields="file,_,speaker,language,text")
    assert [(c.speaker, c.language, c.text, c.columns) for c in clips] == [
        (*line[2:], {}) for line in lines
    ]


def test_fields_that_do_not_fit_are_refused(tmp_path):
    content = rows(f"ann|{ONE}", f"ann|{TWO}")
    with pytest.raises(SourceError, match=r"names 2 columns, but metadata\.csv has 3"):
        read(tmp_path, content, fields="file,text")
    with pytest.raises(SourceError, match="must be 'file'"):
        read(tmp_path, content, fields="name,speaker,text")


@pytest.mark.parametrize("content", [rows("7|", "7|"), rows("|0", "|0")])
def test_an_empty_text_column_does_not_make_the_speaker_the_text(tmp_path, content):
    with pytest.raises(SourceError, match="do not settle"):
        read(tmp_path, content)


def test_a_list_that_is_mostly_untranscribed_keeps_its_columns(tmp_path):
    clips = read(tmp_path, "sep=|\n" + rows("ann|", "ann|", "ann|", f"ann|{ONE}"))
    assert [(clip.speaker, clip.text) for clip in clips] == [("ann", None)] * 3 + [("ann", ONE)]


def test_a_quoted_line_break_is_kept_and_an_open_quote_takes_no_row(tmp_path):
    clips = read(tmp_path, rows(ONE, '"Two\nlines."', '"Open', 'Closed."'))
    assert [clip.text for clip in clips] == [ONE, "Two\nlines.", '"Open', 'Closed."']


def test_a_row_without_its_speaker_is_dropped(tmp_path):
    clips = read(tmp_path, rows(f"ann|{ONE}", f"ann|{TWO}", ONE))
    assert clips[2].problem == "row has fewer cells than the table has columns"


@pytest.mark.parametrize("header", ["clip,speaker", "opname,emotie"])
def test_an_unknown_header_is_not_taken_for_a_title(tmp_path, header):
    with pytest.raises(SourceError, match=f"source.columns.audio={header.split(',')[0]}"):
        read(tmp_path, f"{header}\nu0.wav,ann\nu1.wav,bob\n")


def test_a_text_under_an_unknown_name_is_not_left_behind(tmp_path):
    content = f"file,what was said\nu0.wav,{ONE}\n"
    with pytest.raises(SourceError, match=r"--set 'source\.columns\.text=what was said'"):
        read(tmp_path, content)
    assert read(tmp_path, content, columns={"text": "what was said"})[0].text == ONE
    assert read(tmp_path, content, fields="file,text")[0].text == ONE
    assert read(tmp_path, content, columns={"text": ""})[0].text is None


@pytest.mark.parametrize("before", ["", "सीता|"])
@pytest.mark.parametrize(
    "texts",
    [
        ["आज मौसम अच्छा है |", "वह घर जा रहा है | मुझे चाय पसंद है |", "हम कल मिलेंगे |"],
        ["आज मौसम अच्छा है|", "वह घर जा रहा है| मुझे चाय पसंद है|"],
        ["धर्मक्षेत्रे कुरुक्षेत्रे समवेता युयुत्सवः | मामकाः पाण्डवाः ||", "यदा यदा हि धर्मस्य ||"],
        ["আমি ভাত খাই | তুমি কী খাও?", "সে বাড়ি যাবে | আমি যাব না |"],
    ],
)
def test_a_bar_that_is_a_full_stop_stays_in_the_text(tmp_path, texts, before):
    content = rows(*(before + text for text in texts))
    header = "id|speaker|text\n" if before else "id|text\n"
    for saved in (content, header + content):
        assert [clip.text for clip in read(tmp_path, saved)] == texts


def test_bars_as_full_stops_in_both_of_ljspeechs_texts(tmp_path):
    text = "आज मौसम अच्छा है |"
    assert [clip.text for clip in read(tmp_path, rows(*[f"{text}|{text}"] * 2))] == [text] * 2
