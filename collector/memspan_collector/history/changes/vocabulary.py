"""The words that give a statement its structure, such as "is", "now" and "no longer".

They are grammar and verbs of change, and not topics. The exceptions are living somewhere and
working for someone: no grammar shows that these have one value while "shops at" has many.

Each list has English, then German, Spanish, French and Portuguese, then Chinese and Japanese.
A word that means something else in English, such as the Spanish "son", is left out. An underscore
joins the words of a phrase.
"""

from enum import Enum, auto

from memspan._text.normalize import normalize


class Tag(Enum):
    WORD = auto()
    NAME = auto()
    VALUE = auto()
    """A number, date, time or weekday."""
    BREAK = auto()
    """A comma, or a word that starts another clause."""
    FILLER = auto()
    INDEFINITE = auto()
    BE = auto()
    AT = auto()
    TO = auto()
    FROM = auto()
    PREPOSITION = auto()
    NOT = auto()
    NOW = auto()
    LATELY = auto()
    """A word that marks an amount as the latest one, but says less of a name."""
    ADJUSTED = auto()
    """A verb that says that an amount or a date has changed."""
    REPLACED = auto()
    MOVED = auto()
    ENDED = auto()
    ONLY = auto()
    SINGLE = auto()
    """A word that says that there is only one of something."""
    SEVERAL = auto()
    """A word for something that one has any number of."""
    MEASURE = auto()
    """A word such as "price", which a sentence can add or leave out and still mean the same."""
    PERIOD = auto()
    UNSURE = auto()
    """A word that marks a condition, another time, or one value of several."""
    WISH = auto()
    PAST = auto()
    SOMEONE = auto()
    """A person or pet that two statements may not mean the same one by."""
    RELATIVE = auto()
    """A person of whom one has only one."""
    LIVES = auto()
    WORKS = auto()


_WORDS = {
    Tag.BREAK: """and but because since after while which so due_to including although having
        following thanks_to despite when und aber weil y pero porque et mais parce_que 因为
        但是 所以""",
    Tag.FILLER: """further just already around approximately roughly about some all over up
        down back new starting come put gone decided managed named called membership
        subscription fyi btw oh well ok okay please got get gets use uses using take takes
        taking pay pays paying contains includes require requires need needs keeps goes go set
        stands slightly per last_week last_month last_weekend this_week this_month weeks_ago
        days_ago months_ago der die das den dem des ich wir mein meine meinen seine ihr ihre
        unser unsere hat habe haben wird wurde sich jeden jede pro nutzer benutzer el la los
        las mi mis su sus se ha he tiene tengo usuario usuaria cada le les l je j mon ma mes
        utilisateur o os meu minha tem usuário 用户 我们 我 的 了 已经 已 私 ユーザー""",
    Tag.INDEFINITE: "a an ein eine einen einem un una une um uma",
    Tag.BE: """is are am m ist sind lautet beträgt es está est sont é è 是 为 は""",
    Tag.AT: "in on at im um bei en chez dans em na 在",
    Tag.TO: "to until auf nach zu zum zur al à au para 到",
    Tag.FROM: "from von desde 从",
    Tag.PREPOSITION: """of for with by as into without before during mit für gegen de del con
        por du avec pour com""",
    Tag.NOT: "not no never cannot t nicht kein keine keinen nunca pas não 不 没 ない ません",
    Tag.NOW: """now nowadays these_days from_now_on jetzt nun inzwischen mittlerweile ab_sofort
        ahora maintenant désormais agora 现在 如今 現在 今は""",
    Tag.LATELY: """recently lately latest instead currently""",
    Tag.ADJUSTED: """increased decreased raised lowered reduced extended shortened adjusted
        revised updated corrected rescheduled postponed pushed delayed bumped grown grew risen
        rose fallen fell dropped_to improved expanded doubled halved cut_to went_up went_down
        gone_up gone_down brought_forward turned reached shifted increase increasing extend
        reduce postpone down_to back_to erhöht gesenkt reduziert verschoben verlängert verkürzt
        gestiegen gesunken subió subido bajó bajado aumentó aumentado redujo aplazó aplazado
        pospuso augmenté baissé réduit reporté repoussé aumentou diminuiu adiado adiada 提高
        降低 增加 减少 涨 推迟 提前 调整 延期 増え 減っ 上がっ 下がっ""",
    Tag.REPLACED: """changed switched migrated replaced upgraded downgraded renamed transferred
        geändert gewechselt umgestellt ersetzt cambió cambiado cambié migró changé remplacé
        migré trocou 改为 改成 改到 换成 变更 変更 変え 乗り換え""",
    Tag.MOVED: """moved relocated gezogen umgezogen mudó mudé mudado déménagé mudou mudei 搬
        引っ越""",
    Tag.ENDED: """no_longer anymore any_more stopped quit cancelled canceled called_off gave_up
        given_up discontinued ended sold broke_up broken_up split_up resigned unsubscribed
        nicht_mehr aufgehört gekündigt abgesagt verkauft aufgegeben ya_no dejó dejé dejado
        canceló vendió arrêté annulé vendu quitté não_mais parou deixou cancelou vendeu 不再
        停止 取消 戒 辞 卖掉 分手 やめ 中止 解約 別れ""",
    Tag.SEVERAL: """like likes love loves dislike dislikes hobby hobbies interest interests
        allergy allergies skill skills tag topic item product note task preference fact symptom
        allergie interesse afición alergia 爱好 兴趣 趣味""",
    Tag.MEASURE: """number count amount total average level rate price cost costs fee budget
        allowance allocation limit quota balance size length duration time date deadline due
        dose score preis kosten anzahl dosis precio coste importe prix montant 价格 金额 価格
        金額""",
    Tag.ONLY: "only sole einzige einziger einziges único única seul seule 唯一",
    Tag.SINGLE: """primary main default preferred favorite favourite current aktuelle aktueller
        aktuelles favorito favorita principal préféré préférée 默认 最喜欢""",
    Tag.UNSURE: """used_to previous previously former formerly once would should could if
        whether years_ago considers considering think thinks thinking also too another second
        other extra part_time weekends summer summers winter winters today tonight yesterday
        childhood sometimes temporarily auch früher vielleicht möchte würde falls wenn también
        antes quizás quiere gustaría si otro otra aussi autrefois peut_être voudrait também
        talvez 也 还 以前 可能 打算 想 如果 かも たい 予定""",
    Tag.WISH: """will going_to want wants wanted plans planning plan_to hope hopes hoping dream
        dreams""",
    Tag.PAST: """was were had did went spent bought paid ran made took met saw ate won lost
        gave sent wrote found began held drove flew slept war hatte fue tuvo était foi""",
    Tag.SOMEONE: """he she they his her friend colleague coworker client customer neighbor
        neighbour son daughter kid child brother sister cousin aunt uncle dog cat pet freund
        freundin bruder schwester sohn tochter amigo amiga hermano hermana hijo hija ami amie
        frère sœur fils fille 朋友 同事 他 她 友人 友達""",
    Tag.RELATIVE: """wife husband partner girlfriend boyfriend mother mom mum father dad
        parents boss mutter vater eltern madre padre padres mère père 妈妈 爸爸""",
    Tag.LIVES: """live lives living reside resides residing based wohnt wohne lebt lebe vive
        vivo habite vit mora moro 住""",
    Tag.WORKS: """work works working employed job arbeitet arbeite trabaja trabajo travaille
        trabalha trabalho""",
}
TAGS = {normalize(word): tag for tag, words in reversed(_WORDS.items()) for word in words.split()}
# "Works in Berlin" and "works on Atlas" name no employer.
AT_EMPLOYER = frozenset(["at", "for", "bei", "en", "chez", "na"])


def _numbered(*languages: str) -> dict[str, int]:
    """Number each language's words from 1. Slashes separate the spellings of one word."""
    return {
        spelling: number
        for words in languages
        for number, word in enumerate(words.split(), 1)
        for spelling in word.split("/")
    }


MONTHS = _numbered(
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug "
    "september/sep/sept october/oct november/nov december/dec",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
)
WEEKDAYS = _numbered(
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lunes martes miércoles jueves viernes sábado domingo",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "周一 周二 周三 周四 周五 周六 周日",
    "月曜日/月曜 火曜日/火曜 水曜日/水曜 木曜日/木曜 金曜日/金曜 土曜日/土曜 日曜日/日曜",
)
NUMBERS = _numbered(
    "one two three four five six seven eight nine ten eleven twelve",
    "eins zwei drei vier fünf sechs sieben acht neun zehn",
    "uno dos tres cuatro cinco seis siete ocho nueve diez",
)
PERIODS = _numbered(
    "daily/day/nightly weekly/week monthly/month yearly/year/annual/annually hourly",
    "täglich wöchentlich/woche monatlich/monat jährlich/jahr",
    "diario/día semanal/semana mensual/mes anual/año",
)
MINUTES = {
    word: minutes
    for minutes, words in {
        1: "min mins minute minutes minuten minutos",
        60: "h hr hrs hour hours stunde stunden hora horas heure heures",
    }.items()
    for word in words.split()
}
