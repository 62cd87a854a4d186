"""Pages in a real Chromium that has neither a GPU nor a network."""

import base64
import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Tab:
    def __init__(self, page):
        self.page, self.requests, self.complaints = page, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", self.complaints.append)
        self.opened = []

    def open(self, path):
        self.opened.append(path.as_uri())
        self.page.goto(path.as_uri())
        self.settle()
        return self.page

    def settle(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(done))")
        self.page.wait_for_selector("[aria-busy=false]")

    def picture(self, panel=0):
        """The (H, W, 3) pixels of a panel, once it is drawn in full."""
        self.settle()
        url = self.page.locator("canvas").nth(panel).evaluate("canvas => canvas.toDataURL()")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))[..., :3]

    def camera(self):
        self.settle()
        return self.page.evaluate("ready.then(viewer => ({...viewer.camera}))")

    @property
    def is_quiet(self):
        """Whether the pages have asked for nothing, and complained of nothing."""
        return (self.requests, self.complaints) == (self.opened, [])


@contextmanager
def new_tab(**options):
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield Tab(browser.new_page(offline=True, **options))
        browser.close()
