# ruff: noqa: RUF001
import pytest

from enhancer.metrics.error_rates import mismatch


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "ðæt ɪz ɐ lˈɑːt ʌv ɹˈaɪɾɪŋ"),
        ("en", "h ə l oʊ w ɜ l d"),
        ("es", "el pˈero kˈome en kˈasa"),
        ("fr", "bɔ̃ʒuʁ tu lə mɔ̃d"),
        ("und", "ɡˈuːtən tˈɑːk"),
        ("en", "HH AH0 L OW1 , W ER1 L D ."),
        ("en", "sil sh iy hh ae d sil"),
        ("en", "Turn left on {HH AW1 S T AH0 N} Street."),
        ("zh", "zhe4 ge5 wen4 ti2"),
        ("zh-CN", "n i3 h ao3 sp"),
        ("zh", "Wǒmen hái méiyǒu shuōguò."),
        ("yue", "nei5 hou2 sai3 gaai3"),
        ("zh", "ㄋㄧˇ ㄏㄠˇ"),
        ("ja", "k o N n i ch i w a"),
        ("ja", "キョーワトテモイーテンキデスネ、サンポニイキマショー"),
    ],
)
def test_a_phonetic_transcript_is_not_judged(language, text):
    assert mismatch(text, "something else", language) is None


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Ɛyɛ me sɛ ɔbɛba ɛnnɛ."),
        ("az", "Mən səni sevirəm, əzizim."),
        ("ha", "Ɗan ƙasa ya ɓata."),
        ("is", "Það er það."),
        ("uz", "Oʻzbekiston goʻzal."),
        ("el", "Θα έρθω."),
        ("vi", "Tôi là ai mà lại có"),
        ("en", "In the south of England the word is said /ˈbɑθ/ by nearly everyone."),
        ("en", "B B C, N P R"),
        ("en", "Uh, ah, er, ow!"),
        ("en", "Dear {name}, take vitamin B1."),
        ("zh", "We can go to a new house."),
        ("zh", "我有MP3"),
        ("ja", "ありがとうございます"),
        ("en", "..."),
    ],
)
def test_ordinary_spelling_is_judged(language, text):
    assert mismatch(text, "something else", language) > 0.5
