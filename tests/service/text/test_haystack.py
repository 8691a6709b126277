from random import Random

from treering.service.text.haystack import Haystack


def test_the_index_gives_the_answers_of_a_plain_search():
    dice = Random(1)
    texts = ["".join(dice.choices("ab茶  \n", k=dice.randrange(30))) for _ in range(60)]
    haystack = Haystack(texts)
    for text in texts * 8:
        needle = text[(start := dice.randrange(20)) : start + dice.randrange(12)]
        assert haystack.holding(needle) == [at for at, each in enumerate(texts) if needle in each]
