import pytest

from enhancer.judges.text.verbalise import verbalise, verbalise_by_ear


@pytest.mark.parametrize(
    ("language", "text", "said"),
    [
        ("en", "It costs $5.50.", "It costs five dollars and fifty cents."),
        ("en", "Only $1, or 21%.", "Only one dollar, or twenty-one percent."),
        (
            "en",
            "Mr. Poe, May 5, 1984.",
            "Mister Poe, May fifth, nineteen eighty-four.",
        ),
        ("en", "12 men ran 1 km at 10:30.", "Twelve men ran one kilometre at ten thirty."),
        ("en", "The 3rd MP3 cost $2 million", "The third MP three cost two million dollars"),
        ("en", "Tea & cake, etc.", "Tea and cake, et cetera."),
        ("en", "Then I saw a CD… on Elm Dr. today", "Then I saw a CD… on Elm Dr. today"),
        ("de", "Es sind z. B. 25 Äpfel.", "Es sind zum Beispiel fünfundzwanzig Äpfel."),
        ("nl", "Dat is 12%.", "Dat is twaalf procent."),
        ("fr", "Il a 35 ans.", "Il a trente-cinq ans."),
        ("tw", "Da su pa adi.", "Da su pa adi."),
        # Each of these can be said in several ways, or in none that is known.
        ("en", "Call 555-1234.", None),
        ("en", "Henry VIII", None),
        ("en", "You may 2 times.", None),
        ("en", "It was 3/5/2024.", None),
        ("de", "Am 3. Mai", None),
        ("de", "Nur 1 Katze", None),
        ("ru", "около 25 домов", None),
        ("tw", "Me wɔ 25", None),
        ("und", "There are 25.", None),
        ("en", "HH AH0 L OW1", None),
    ],
)
def test_a_text_is_said_in_its_one_usual_way_or_not_at_all(language, text, said):
    assert verbalise(text, language) == said


@pytest.mark.parametrize(
    ("language", "text", "reading", "said"),
    [
        ("en", "It's $5.50.", "its five fifty", "It's five fifty."),
        ("en", "Dial 48159!", "Dial four eight one five nine", "Dial four eight one five nine!"),
        ("en", "Dial 55-23", "dial five five two three", "Dial five five two three"),
        ("en", "Henry VIII died.", "Henry the eighth died", "Henry the eighth died."),
        ("de", "Nur 1 Katze", "Nur eine Katze.", "Nur eine Katze"),
        ("ru", "около 25 домов", "Около двадцати пяти домов", "около двадцати пяти домов"),
        ("zh", "這有2個問題", "这有两个问题", "這有兩個問題"),
        ("en", "We walked home with 25 of them.", "We walked home with all of them.", None),
        ("en", "There are 25.", "", None),
    ],
)
def test_a_reading_chooses_the_wording(language, text, reading, said):
    assert verbalise_by_ear(text, language, reading) == said
