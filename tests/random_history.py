"""A random history, for tests of what must hold of any."""

import random
from dataclasses import replace

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import Mention, Message, Operation, Relation

SECOND = 10**9
TEXTS = [
    *("Lives in Lima", "Lives in Quito", "Moved to Oslo", "Likes green tea", "likes green tea."),
    *("Might own a red bicycle", "Owns a red bicycle", "Does not like green tea", "ok thanks"),
]
SAID = [
    *("Hello?", "I keep bees", "My knee hurts", "Book a table in Lima", "I owe the bank money"),
    *("Translate this contract", "I am leaving Quito", "Cancel the gym membership"),
]


class RandomHistory:
    """Every verb at random on a few memories, so that each bears on many others."""

    def __init__(self, seed, has_two_hosts=False):
        self.has_two_hosts = has_two_hosts
        self.chance = random.Random(seed)
        # Messages have their own generator, so that they do not change a seed's other operations.
        self.chat = random.Random(seed)
        self.now = 1_700_000_000 * SECOND
        self.operations = []
        self.sequences = {"a": 0, "b": 0}
        self.texts = {}
        while len(self.operations) < 130:
            self.turn() if self.maybe(0.6) else self.change({})

    def maybe(self, share):
        return self.chance.random() < share

    def one(self, *choices):
        return self.chance.choice(choices)

    def some(self, most):
        return self.chance.sample(range(12), self.chance.randint(1, most))

    def mention(self, n, role, rewrite=0.05):
        if n not in self.texts or self.maybe(rewrite):
            self.texts[n] = self.one(*TEXTS)
        text, owner = self.texts[n], ("ann", "ann", "bob", "team", None, "chat-1")[n % 6]
        return Mention(
            f"m{n}",
            role,
            content=text if self.maybe(0.9) else None,
            fingerprint=text,
            owner=owner if self.maybe(0.85) else None,
            scope="session" if owner == "chat-1" else None,
            key="home" if n in (0, 1, 6) else None,
            origin=("user", "external", None, "model", "tool")[n % 5] if self.maybe(0.8) else None,
            status=self.one("supported", "deprecated") if self.maybe(0.04) else None,
        )

    def named(self, role, most=1):
        return [Mention(f"m{n}", role) for n in self.some(most)]

    def add(self, kind, common, mentions=(), **fields):
        self.now += self.one(1, 1, 1, 40) * SECOND
        process = self.one("a", "b")
        self.sequences[process] += 1
        ids = (f"{self.chance.getrandbits(128):032x}", f"{self.chance.getrandbits(64):016x}")
        op = Operation(*ids, kind, self.now - 1, self.now, process, self.sequences[process])
        op.clock = f"clock-{process}" if self.has_two_hosts else None
        self.operations.append(op := replace(op, mentions=list(mentions), **common, **fields))
        return op

    def turn(self):
        first = len(self.operations)
        user = self.one("ann", "ann", "bob", None, "team" if first > 90 else "bob")
        common = {"turn": f"turn-{first}", "user": user, "session": self.one("chat-1", "chat-2")}
        is_inferred = self.maybe(0.2)
        found = [] if self.maybe(0.2) else self.some(4)
        hits = [self.mention(n, Role.HIT) for n in found]
        asked = {"owner": self.one(user, "someone"), "query": "Where do I live?"}
        search = self.add(Kind.RETRIEVE, {} if is_inferred else common, hits, **asked)
        checks = [
            Mention(hit.id, Role.CHECKED, fingerprint=hit.fingerprint, presence=Presence.WHOLE)
            for hit in hits
            if self.maybe(0.8)
        ]
        chat = [Message("user", text) for text in self.chat.choices(SAID, k=3)]
        self.add(Kind.PROMPT, common, checks, messages=chat)
        for _ in range(self.one(0, 1, 2)):
            self.change(common)
        spans = len(self.operations) - first
        claims = [search.span] if is_inferred else None
        self.add(Kind.TURN, common, input=chat[-1].text, turn_spans=spans, claims=claims)
        if self.maybe(0.1):
            self.add(Kind.FEEDBACK, common, feedback_ok=False)

    def change(self, common):
        kind = self.one(*[Kind.STORE] * 4, *[Kind.SUMMARIZE] * 2, *CHANGES)
        written = [self.mention(self.some(1)[0], Role.WRITTEN, rewrite=0.5)]
        subject = self.named(Role.SUBJECT)
        mentions, fields = {
            Kind.STORE: (written, {"pending": self.maybe(0.15), "input": self.one(None, "tea")}),
            Kind.UPDATE: (written, {}),
            Kind.SUMMARIZE: (written + self.named(Role.SOURCE, 3), {}),
            Kind.SUPERSEDE: (subject + written, {}),
            Kind.FORGET: (self.named(Role.SUBJECT, 2), {}),
            Kind.LINK: (subject + self.named(Role.TARGET), {"relation": self.one(*LINKS)}),
            Kind.TRANSITION: (
                subject + self.named(Role.EVIDENCE, 2),
                {"status": self.one("canonical", "quarantined", "provisional")},
            ),
        }[kind]
        self.add(kind, common, mentions, error="Timeout" if self.maybe(0.1) else None, **fields)


CHANGES = (Kind.UPDATE, Kind.SUPERSEDE, Kind.FORGET, Kind.LINK, Kind.TRANSITION)
LINKS = (Relation.SUPPORTS, Relation.CONTRADICTS, Relation.DUPLICATES)


def deliveries(operations, chance):
    """Mostly in order, with some spans late, some sent twice, and some first without their text."""
    timed = []
    for place, op in enumerate(operations):
        due = place + (chance.expovariate(1 / 40) if chance.random() < 0.15 else 0)
        timed.append((due, op))
        if chance.random() < 0.05:
            timed.append((due + chance.uniform(-30, 30), op.without_content()))
    queue = [op for _, op in sorted(timed, key=lambda pair: pair[0])]
    while queue:
        size = chance.choice((1, 1, 2, len(operations) // 10))
        yield queue[:size]
        queue = queue[size:]
