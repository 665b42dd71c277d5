"""English-like sentences for the generated workload. No two are likely to be the same."""

from random import Random


def _words(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


_THINGS = _words(
    "garden bicycle invoice recipe playlist novel spreadsheet camera telescope kitchen thesis "
    "podcast marathon portfolio workshop budget itinerary lecture contract aquarium quilt canoe "
    "greenhouse newsletter sermon violin mortgage dashboard prototype warehouse orchard mural "
    "screenplay tournament scholarship balcony catalogue fireplace database exhibition bakery "
    "sailboat curriculum audition pension passport sculpture vineyard beehive motorbike darkroom "
    "translation fundraiser allotment campervan dissertation bookshelf timetable festival clinic"
)
_KINDS = _words(
    "wooden weekly vintage shared spare quiet digital seasonal rented handmade coastal annual "
    "bilingual compact outdoor regional borrowed ceramic electric informal modular northern "
    "portable rustic solar technical urban vegetarian woollen acoustic antique beginner colourful "
    "evening family historic indoor local minimal organic private remote student summer winter"
)
_VERBS = _words(
    "repairs plans reviews paints photographs organises studies cleans designs tests sketches "
    "insures measures restores shares funds documents rehearses inspects decorates compares "
    "labels maintains publishes sorts visits builds edits orders polishes schedules sponsors"
)
_TIMES = _words(
    "on_Mondays on_Tuesdays on_Thursdays on_Fridays at_weekends before_breakfast after_work "
    "each_spring each_autumn twice_a_month during_holidays at_lunchtime every_fortnight at_night"
)
_REASONS = _words(
    "because_of thanks_to to_prepare_for alongside ahead_of in_return_for to_pay_for together_with"
)
_ASKS = _words(
    "What_did_I_tell_you_about Can_you_help_me_with Remind_me_who_looks_after How_should_I_start "
    "Draft_a_short_note_about When_do_I_usually_get_to Give_me_three_ideas_for What_is_left_of"
)
_REPLIES = _words(
    "You_could_begin_with I_would_look_at A_good_next_step_is Set_an_hour_aside_for Start_from "
    "It_is_worth_checking Keep_an_eye_on Make_a_list_for The_simplest_option_is Leave_room_for"
)
_SYLLABLES = _words(
    "al an ar bel bra cal cor da del dor el en fa fer gal har il is jo ka kel la len lo ma mar "
    "mi mon na nor o pa per ra ren ri ro sa sel so ta ter to ul va ven vi wen ya zo"
)


class Texts:
    def __init__(self, chance: Random) -> None:
        self._random = chance.random

    def name(self) -> str:
        return "".join([self._one(_SYLLABLES) for _ in range(3)]).capitalize()

    def topic(self) -> str:
        return f"{self._one(_KINDS)} {self._one(_THINGS)}"

    def note(self) -> str:
        """Of about 100 to 200 characters."""
        text = (
            f"{self._one(_VERBS).capitalize()} the {self.topic()} with {self.name()} {self.name()} "
            f"{self._one(_TIMES)}, {self._one(_REASONS)} the {self.topic()} in {self.name()}"
        )
        if self._random() < 0.7:
            text += f", and {self._one(_VERBS)} the {self.topic()} {self._one(_TIMES)}"
        return f"{text}."

    def question(self) -> str:
        return f"{self._one(_ASKS)} the {self.topic()} for {self.name()}?"

    def answer(self) -> str:
        return " ".join(
            f"{self._one(_REPLIES)} the {self.topic()} {self._one(_TIMES)}, "
            f"{self._one(_REASONS)} the {self.topic()}."
            for _ in range(2 + int(self._random() * 3))
        )

    def _one(self, words: list[str]) -> str:
        return words[int(self._random() * len(words))]
