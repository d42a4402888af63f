"""Renews the output and the pictures in the README, the tutorial and its notebook, by running what they show.

It needs the dev extra, and Chromium on PATH.
"""

import argparse
import os
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import tutorial
from playwright.sync_api import sync_playwright

README = tutorial.ROOT / "README.md"
IMAGES = tutorial.ROOT / "docs" / "images"
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
WIDTH, MARGIN = 1120, 14
DEMO_EXCERPTS = (
    r"^\d+ of \d+ cases are right.*\n(.+\n)+",
    r"^Advice: (.+\n)+",
    r"^So the demo .*\n",
    r"^\S+ improves correctness .*\n",
)


def take_pictures(pictures):
    """Each is (HTML file, selector, name): the page from its top to the end of the first match."""
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, device_scale_factor=1.25)
        page.set_default_timeout(0)
        for file, selector, name in pictures:
            page.goto(Path(file).resolve().as_uri())
            assert page.locator(selector).count(), f"{file} has no {selector}"
            box = page.locator(selector).first.bounding_box()
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + MARGIN}
            page.screenshot(path=IMAGES / name, clip=clip, full_page=True)


def show_in_readme(demo):
    excerpt = "\n".join(re.search(pattern, demo, re.MULTILINE)[0] for pattern in DEMO_EXCERPTS)
    head, _, rest = README.read_text("utf-8").partition("```text\n")
    README.write_text(f"{head}```text\n{excerpt}{rest[rest.index('```') :]}", "utf-8")


def refresh_readme():
    demo = tutorial.run_command("ragstage demo")
    show_in_readme(demo)
    tutorial.run_command("ragstage report previous --out report.html")
    take_pictures([("report.html", ".half", "report.png")])


def refresh_tutorial():
    tutorial.PAGE.write_text(tutorial.follow_page(), "utf-8")
    take_pictures(
        [
            ("report.html", "#diagnosis", "tutorial-report.png"),
            ("sweep.html", "#frontier", "tutorial-sweep.png"),
        ]
    )


def refresh_notebook():
    os.environ["COLUMNS"] = tutorial.COLUMNS
    sys.path.insert(0, str(Path.cwd()))
    tutorial.NOTEBOOK.write_text(tutorial.follow_notebook(), "utf-8")


if __name__ == "__main__":
    parts = {"readme": refresh_readme, "tutorial": refresh_tutorial, "notebook": refresh_notebook}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    os.environ.pop("RAGSTAGE_STORE", None)
    for name in parser.parse_args().only or parts:
        with TemporaryDirectory() as folder, chdir(folder):
            parts[name]()
        print(f"Renewed the {name}.")
