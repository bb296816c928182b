"""Takes the README's picture: the top of a report's first open scenario. Arguments: REPORT.html PICTURE.png"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

report, picture = map(Path, sys.argv[1:])
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.set_viewport_size({"width": 1100, "height": 4000})
    page.goto(report.resolve().as_uri())
    page.screenshot(path=picture, clip=page.locator("details[open]").first.bounding_box() | {"height": 310})
