"""A recording in which facts fall out at each step, and a file that asks for them."""

from scenario import OAKLAND, TEA, asked, note, told, turn

QUESTIONS = """question,expected
Where do I live?,Oakland
What do I drink?,green tea
What am I allergic to?,allergic to sesame
Which instrument do I play?,plays the cello
What does my sister do?,sister lectures on chemistry in Lyon
Do I own a [red]<b>boat</b>?,yes
"""


def record_a_fact_for_each_step():
    sister = note("sister", "Has a sister who teaches chemistry in Lyon")
    told(OAKLAND, TEA, note("sesame", "Is allergic to sesame"), sister)
    with turn("I play the cello."):
        pass
    return [
        asked(OAKLAND, said="Where do I live?", answer="Oakland."),
        asked(OAKLAND, TEA, prompt=OAKLAND.content, said="What do I drink?", answer="Coffee?"),
        asked(OAKLAND, said="What am I allergic to?", answer="Nothing."),
        asked(OAKLAND, said="Which instrument do I play?", answer="I don't know."),
        asked(OAKLAND, said="What does my sister do?", answer="I don't know."),
    ]
