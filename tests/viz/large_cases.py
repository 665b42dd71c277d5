"""Times the viewer's pages on three large recordings: `python tests/viz/large_cases.py`.

Needs chromium. The tests record the same cases, smaller.
"""

import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import memspan
from memspan import Record

THINGS = ("tea", "jazz", "chess", "cycling", "sushi", "pottery", "Lisbon", "poetry", "sailing")
DRAWN = """() => document.querySelector('[data-test-script-state="notRunning"] .st-key-page h1,'
    + '[data-test-script-state="notRunning"] .ms-question')
  && !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')
  && [...document.querySelectorAll('.stPlotlyChart')].every(e => e.querySelector('.main-svg'))"""


def fact(number, score=None):
    words = f"Note {number}: the user mentioned {THINGS[number % len(THINGS)]} on day {number}"
    return Record(f"note-{number}", words, owner="u1", origin="user", score=score)


def ask(question, hits, fitting, session):
    with memspan.turn(question, session=session, user="u1") as turn:
        turn.retrieve(question, hits, selected=hits[: 2 * fitting])
        turn.prompt("\n- ".join(["Use these:", *(hit.content for hit in hits[:fitting])]))
        turn.answer(f"Here is what I know about {question.lower()}")
    return turn


def long_conversation(turns):
    chance = random.Random(0)
    for number in range(turns):
        picked = chance.sample(range(number), min(number, 10))
        hits = [fact(n, 0.9 - rank / 20) for rank, n in enumerate(picked)]
        turn = ask(f"Question {number}?", hits, 4, "long")
        turn.store(fact(number))
    return turn.id


def many_hits(hits):
    found = [fact(n, 1 - n / hits) for n in range(hits)]
    return ask("Everything?", found, hits // 5, "wide").id


def deep_lineage(nodes):
    """One guess: half of its descendants in a chain, and the rest directly from it."""
    memspan.store(Record("guess", "The outage might be a DNS fault", origin="model"))
    chain = ["guess"]
    for number in range(1, nodes):
        in_chain = number <= nodes // 2
        summary = Record(f"digest-{number}", f"Digest {number}: the outage might be DNS")
        memspan.summarize(summary, chain[-1:] if in_chain else ["guess"])
        chain += [summary.id] * in_chain
    last = Record(chain[-1], f"Digest {len(chain) - 1}: the outage might be DNS")
    return ask("What caused the outage?", [last], 1, "deep").id


def main():
    cases = [
        (long_conversation, 5_000, ["q=jazz", "page=memories", "page=timeline", "memory=note-1"]),
        (many_hits, 1_000, ["page=timeline"]),
        (deep_lineage, 1_000, ["memory=guess", "memory=digest-250"]),
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for record, size, queries in cases:
            with tempfile.TemporaryDirectory() as folder:
                memspan.init(folder, instrument=False)
                turn = record(size)
                memspan.shutdown()
                print(f"{record.__name__}({size:,})")
                time_pages(browser, folder, [f"turn={turn}", *queries, "page=overview"])


def time_pages(browser, folder, queries):
    command = [Path(sys.executable).with_name("memspan"), "ui", "--no-open", "--dir", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            url = next(m[0] for line in viewer.stdout if (m := re.search(r"http\S+", line)))
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            for query in ["page=overview", *queries]:
                began = time.monotonic()
                page.goto(f"{url}/?{query}")
                page.wait_for_function(DRAWN, timeout=300_000)
                print(f"  {time.monotonic() - began:5.1f} s  {query}", flush=True)
            page.close()
        finally:
            viewer.terminate()


if __name__ == "__main__":
    main()
