"""Make the README's screenshot from the demo: `python docs/screenshot.py`. Needs chromium."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

MEMSPAN = str(Path(sys.executable).with_name("memspan"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [MEMSPAN, "--dir", folder]
        with subprocess.Popen(
            [*command, "demo", "--no-open"], stdout=subprocess.PIPE, text=True
        ) as viewer:
            try:
                url = next(
                    m[0] for line in viewer.stdout or () if (m := re.search(r"http\S+", line))
                )
                turns = json.loads(subprocess.check_output([*command, "turns", "--json"]))
                turn = next(t["id"] for t in turns if t["input"].startswith("Where do I live"))
                capture(f"{url}/?turn={turn}")
            finally:
                viewer.terminate()


def capture(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1010})
        page.goto(url)
        page.locator(".st-key-lineage .annotation-text").last.wait_for()
        page.wait_for_function("document.fonts.status === 'loaded'")
        page.screenshot(path=Path(__file__).with_name("viewer.png"))


if __name__ == "__main__":
    main()
