"""Makes the README's picture from a run in the store: `ragstage demo`, then this script.

It needs the dev extra, and Chromium on PATH.
"""

import argparse
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from ragstage.calibration import load_run
from ragstage.reports.html import render_report
from ragstage.store.database import Database

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "report.png"
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
WIDTH, MARGIN = 1120, 14


def screenshot(html):
    """From the top of the report to the end of its charts of recall."""
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, device_scale_factor=1.25)
        page.set_content(html)
        box = page.locator(".half").first.bounding_box()
        return page.screenshot(
            clip={"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + MARGIN}
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", default="previous", help="unless given, the demo's run before its fix"
    )
    with Database() as database:
        run = load_run(parser.parse_args().run, database, details=True)
    PICTURE.parent.mkdir(parents=True, exist_ok=True)
    PICTURE.write_bytes(screenshot(render_report(run)))
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size // 1000} kB")
