# ruff: noqa: RUF001
import pytest

from enhancer.metrics.error_rates import Errors, mismatch, spoken_errors

# Written, and each way to say it.
ALIKE = {
    "en": """
        It costs $5.50. = It costs five dollars and fifty cents = it costs five fifty
        $0.99 = ninety-nine cents
        $1 = a dollar = one dollar
        £20.00 = twenty pounds = 20 quid
        $1.5 million = one and a half million dollars = $1,500,000 = $1.5m
        $5-10 = five to ten dollars
        555-1234 = five five five, one two three four = triple five twelve thirty-four
        4,8,1,5,9 = four eight one five nine = 48159 = 4-8-1-5-9
        007 = double oh seven = zero zero seven
        1984 = nineteen eighty-four = one thousand nine hundred and eighty-four
        1905 = nineteen oh five = nineteen hundred and five
        1,500 = fifteen hundred = a thousand five hundred = 1500 = 1 500
        101 = a hundred and one = one oh one
        2,00,000 = two lakh = 200k
        the 1980s = the nineteen eighties
        3rd = third
        Henry VIII = Henry the Eighth = Henry the 8th = henry viii = Henry Ⅷ
        World War I = World War One = World War 1
        10:30 = ten thirty = half past ten = 10.30
        14:45 = quarter to three = fourteen forty-five
        9:05 a.m. = nine oh five AM = five past nine am
        7:00 = seven o'clock
        50% = fifty per cent = 50 percent
        3.5 km = three point five kilometres = three and a half kilometers
        .25 = point two five = 0.25
        -5°C = minus five degrees = negative five degrees Celsius
        60 mph = sixty miles an hour
        2½ cups = two and a half cups = 2 1/2 cups
        2/3 = two thirds
        24/7 = twenty-four seven
        March 5, 2024 = the fifth of March twenty twenty-four = 3/5/2024 = 2024-03-05
        5 Jan. = January fifth
        No. 7 = number seven = #7
        2 + 2 = two plus two
        version 3.11.2 = version three point eleven point two
        MP3 = M P three
    """,
    "nl": """
        € 5,50 = vijf euro vijftig = 5,50 euro
        1984 = negentienhonderdvierentachtig = negentien vierentachtig
        22 = tweeëntwintig
        10.30 uur = half elf = tien uur dertig
        8:25 = vijf voor half negen
        de 3e = de derde
        1,5 km = anderhalve kilometer
        Willem III = Willem de Derde
        105 = honderd en vijf
    """,
    "de": """
        5,50 € = fünf Euro fünfzig = 5,50 Euro
        am 3. Oktober 1990 = am dritten Oktober neunzehnhundertneunzig = am 03.10.1990
        10:30 Uhr = zehn Uhr dreißig = halb elf
        100 % = hundert Prozent
        1 Frau = eine Frau
        Ludwig XIV. = Ludwig der Vierzehnte
        2 Mio. € = zwei Millionen Euro
        die 80er = die Achtziger
    """,
    "fr": """
        5,50 € = cinq euros cinquante
        le 1er mai = le premier mai
        10 h 30 = dix heures et demie = 10:30
        97 = quatre-vingt-dix-sept = nonante-sept
        le XIXe siècle = le dix-neuvième siècle = le 19ème siècle
        06 12 34 = zéro six douze trente-quatre
        12\u202f000 = douze mille
        2 millions € = deux millions d'euros
    """,
    "es": """
        21 casas = veintiuna casas
        $200 = doscientos pesos
        el 1.º = el primero
        12/10/1492 = doce de octubre de mil cuatrocientos noventa y dos
        7:45 = ocho menos cuarto
        siglo XX = siglo veinte
        3,14 = tres coma catorce
    """,
    "it": """
        1984 = millenovecentottantaquattro
        il 3° = il terzo
        5,50 € = cinque euro e cinquanta
        50% = cinquanta per cento
        8:15 = otto e un quarto
    """,
    "pt-BR": """
        R$ 2,50 = dois reais e cinquenta centavos
        2 casas = duas casas
        16 = dezesseis = dezasseis
        10h30 = dez e meia
        a 2ª = a segunda
    """,
    "ru": """
        в 1984 году = в тысяча девятьсот восемьдесят четвёртом году = в 1984 г.
        около 200 км = около двухсот километров
        3,5% = три целых пять десятых процента = три с половиной процента
        5-го = пятого
        Пётр I = Петр Первый
        21 ₽ = двадцать один рубль = 21 руб.
        10:30 = половина одиннадцатого
        5 млн = пять миллионов
    """,
    "zh": """
        2024年3月5日 = 二〇二四年三月五日 = 二零二四年三月五日 = 2024-03-05
        50% = 百分之五十
        2个 = 两个 = 兩個
        ¥5.50 = 五块五 = 五元五角 = 5.5元
        10:30 = 十点半 = 十點三十分
        1500 = 一千五 = 一千五百
        110 = 幺幺零 = 一百一十
        3.5公里 = 三点五公里 = 3.5 km
        35000 = 三万五千 = 3.5萬
        1/3 = 三分之一
        这个问题我们还没有说过。 = 這個問題我們還沒有說過
        他看着里面的头发 = 他看著裡面的頭髮 = 他看着裏面的頭髮
    """,
    "yue": "佢哋有3個 = 佢哋有三个",
    "ja": """
        2024年 = 二千二十四年 = 二〇二四年 = ２０２４年
        ¥1,500 = 千五百円 = 1500円
        10:30 = 十時半
        50% = 五十パーセント
        3つ = 三つ = みっつ
        3.5km = 三点五キロ
        10000 = 一万 = 1万
    """,
    "ko": """
        3개 = 세 개
        2024년 6월 = 이천이십사 년 유월
        10:30 = 열 시 삼십 분 = 열 시 반
        50% = 오십 퍼센트
        ₩15,000 = 만 오천 원
        010 = 공일공
    """,
    "hi": "२५ = पच्चीस = 25",
    "ar": "٣ = ثلاثة = 3",
    "th": "๒๐ = ยี่สิบ",
    "tr": "%50 = yüzde elli",
    "pl": "5 zł = pięć złotych\n3,5 = trzy przecinek pięć",
    "ur": "۱۲۳ = 123",
    "und": "這個 ١٢ = 这个 12",
}
DIFFERENT = {
    "en": """
        $5.50 = five dollars and fifteen cents = five euros fifty = $5.15 = $55 = five dollars
        555-1234 = five five five one two four three = 555-1235 = five five one two three four
        1984 = nineteen eighty-five = 1948 = eighty-four
        205 = twenty-five = 25 = 250
        3.05 = three point five = 3.5 = 305 km
        3rd = three = fourth
        Henry VIII = Henry the Seventh = Henry VII
        10:30 = half past eleven = ten thirteen = 11:30
        50% = fifty = fifteen percent
        3 km = three miles
        I did = one did
    """,
    "de": "10:30 = halb zehn\n21 = zwölf",
    "fr": "420 = quatre-vingt",
    "ru": "200 = двухтысячный = двадцать",
    "zh": "2024 = 二二四\n210 = 二十\n1005 = 一千五 = 一五\n1050 = 一千五\n10500 = 一万五",
    "ja": "1005 = 一五 = 千五百",
    "ko": "3개 = 네 개",
    "ur": "۱۲۳ = 124",
}


def pairs(table):
    return [
        (language, written, said)
        for language, lines in table.items()
        for written, *others in (line.strip().split(" = ") for line in lines.strip().splitlines())
        for said in others
    ]


@pytest.mark.parametrize(("language", "written", "said"), pairs(ALIKE))
def test_what_sounds_alike_has_no_errors_on_either_side(language, written, said):
    assert mismatch(written, said, language) == 0
    assert mismatch(said, written, language) == 0


@pytest.mark.parametrize(("language", "written", "said"), pairs(DIFFERENT))
def test_another_number_is_an_error(language, written, said):
    assert mismatch(written, said, language) > 0
    assert mismatch(said, written, language) > 0


@pytest.mark.parametrize(
    ("language", "text", "reading"),
    [
        ("en", "Call 555-1234.", "Call 867-9090."),
        ("en", "It costs $5.50.", "The kettle is on the stove."),
        ("en", "On 3/5/2024 at 10:30.", "About 1,500 came, or 50%."),
        ("zh", "这个问题我们还没有说过", "今天的天氣非常好"),
        ("zh", "The kettle is on the stove.", "这个问题"),
        ("ru", "В 1984 году.", "Около 200 км."),
        ("en", "It costs $5.50.", ""),
    ],
)
def test_a_swapped_transcript_is_far_off(language, text, reading):
    assert mismatch(text, reading, language) > 0.45


def test_a_slip_beside_a_number_counts_once():
    assert spoken_errors("A cat, $2.", "a bat two dollars", "en") == Errors(1, 14)
    assert spoken_errors("", "", "en") == Errors(0, 0)


def test_each_number_of_a_long_text_is_said_in_its_own_way():
    text = "In 1984 it was $5.50, 101 then 101. " * 150
    said = "in nineteen eighty four it was five fifty one oh one then a hundred and one " * 150
    assert spoken_errors(text, said, "en").edits == 0
    assert spoken_errors(said, text + "Oh.", "en").edits == 2


def test_a_huge_numeral_is_read_digit_by_digit():
    assert spoken_errors("9" * 6000, "nine " * 6000, "en") == Errors(0, 24000)


@pytest.mark.parametrize("language", ["en", "ru", "zh", "am", "tw", "", "../x"])
def test_odd_numerals_are_compared_without_failing(language):
    odd = "$" + "9" * 40 + " 4202798 1" + ",000" * 9 + " " + "8" * 20 + "th 0/0 99:99 31/31/31 \0"
    odd += " 999999999999999.9 bn $ 1." + "3" * 50 + "% MMMM ı5 5 Mİ \ud800 0th 24:00 0°"
    assert mismatch(odd, odd, language) == 0
    assert mismatch(odd, "nothing like it", language) > 0.5
