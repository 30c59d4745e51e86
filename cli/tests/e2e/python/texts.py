"""Scenarios of `browser.py` about a paste's text: Copy, its lines, and links within Markdown."""

import re
from urllib.parse import urlencode

from playwright.sync_api import Locator, Page, expect

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
NUMBERED_LINES = 20_000
# A title, a text, and how many lines the page shows of it.
TEXTS = [
    ("export.csv", "name,qty\r\napple,1\r\n", 2),
    ("run.bat", "@echo off\r\nrem one\r\n\r\necho two\r\n", 4),
    ("a.toml", "# one\r\n[a]\r\nb = 1", 3),
    ("a.js", "// one\r\nlet a = `\r\n`;\r\n", 3),
    ("a.py", "# one\rif a: b\r\r", 3),
    ("a.rs", "\ufeff// one\r\n\0\n", 2),
    ("long.json", "[" + "1," * 2000 + "\r\n2]\r\n", 2),
    ("mixed", "one\r\ntwo\rthree\nfour", 4),
    ("leading", "\n\r\n one \t\n\n", 4),
    ("marked", "\ufeffone\r\n", 1),
    ("controls", "a\0b\x0c\x7f\x85 &#13; &amp; <b> \u00a0😀\n", 1),
    ("pytest-8.1", "\x1b[32mgti\b\b\bgit\x1b[0m\r\n5%\r100%\x1b[K\r\n", 2),
    ("many", "a\r\n" * (NUMBERED_LINES + 2), NUMBERED_LINES + 2),
    ("many", "a\r" * (NUMBERED_LINES + 2), NUMBERED_LINES + 2),
]
LINES_HIGH = """code =>
    code.getBoundingClientRect().height / code.firstElementChild.getBoundingClientRect().height"""


def open_paste(page: Page, body: bytes, **options: str) -> str:
    reply = page.request.post(f"/?{urlencode(options)}", data=body)
    assert reply.ok, reply.text()
    key = reply.text().strip().rsplit("/", 1)[1]
    page.goto(f"/{key}")
    return key


def await_highlighting(page: Page, shown: Locator) -> None:
    """On a busy machine the highlighter's budget may run out first."""
    for _ in range(100):
        if shown.count():
            return
        page.reload()
    raise AssertionError("the text stays plain")


def copied(page: Page, within: str = ".toolbar") -> str:
    page.locator(within).get_by_role("button", name="Copy").click()
    expect(page.locator(within).get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def copier(page: Page) -> dict[str, str]:
    for title, text, lines in TEXTS:
        key = open_paste(page, text.encode(), title=title)
        if "." in title and lines < NUMBERED_LINES:
            await_highlighting(page, page.locator(".code code > span > span"))
        assert copied(page).encode() == page.request.get(f"/raw/{key}").body() == text.encode(), (
            title
        )
        if title != "long.json":
            assert round(page.locator(".code code").evaluate(LINES_HIGH)) == lines, title

        open_paste(page, text.encode(), title=title, burn="true")
        page.get_by_role("button", name="Open and burn").click()
        page.wait_for_url(re.compile("/burn$"))
        assert copied(page) == text, title

    for encoding in ["utf-16-le", "utf-16-be"]:
        open_paste(page, "\ufeffé 😀\r\ntwo".encode(encoding))
        assert copied(page) == "é 😀\r\ntwo"
    return {}


def expect_shared(page: Page, key: str, lines: str) -> None:
    page.get_by_role("button", name="Share").click()
    assert copied(page, "#share").endswith(f"/{key}#{lines}" if lines else f"/{key}")
    qr = page.get_by_alt_text("QR code")
    expect(qr).to_have_attribute(
        "src", re.compile(rf"/{key}/qr\?lines={lines}$" if lines else f"/{key}/qr$")
    )
    expect(qr).not_to_have_js_property("naturalWidth", 0)
    page.keyboard.press("Escape")


def on_a_phone(page: Page) -> dict[str, str]:
    source = (
        "[Down](#the-end)[^a]\r\n\r\n" + "text\r\n\r\n" * 60 + "# The end\r\n\r\n[^a]: A note.\r\n"
    )
    key = open_paste(page, source.encode(), syntax="md")
    await_highlighting(page, page.locator(".document"))
    assert copied(page) == source
    page.get_by_role("link", name="Down", exact=True).tap()
    expect(page.get_by_role("heading", name="The end")).to_be_in_viewport()
    page.get_by_role("link", name="Back to the text").tap()
    expect(page.get_by_role("link", name="1", exact=True)).to_be_in_viewport()

    page.get_by_text("Source", exact=True).tap()
    for name in ["Raw", "Download", "New from this", "Share"]:
        label = page.locator(".toolbar").get_by_text(name, exact=True).bounding_box()
        assert (
            label
            and label["width"] > 15
            and label["x"] + label["width"] < PHONE["viewport"]["width"]
        ), name
    page.locator("#L5 a").tap()
    expect(page.get_by_text("Tap another number")).to_be_in_viewport()
    page.locator("#L3 a").tap()
    expect(page.locator(".chosen")).to_have_count(3)
    expect_shared(page, key, "L3-L5")
    page.locator("#L7 a").tap()
    expect(page).to_have_url(f"/{key}#L7")
    page.locator("#L7 a").tap()
    expect(page.locator(".chosen")).to_have_count(0)
    expect_shared(page, key, "")

    page.goto("/")
    page.goto(f"/{key}#L100-L101")
    expect(page.locator("#L100")).to_be_in_viewport()
    expect_shared(page, key, "L100-L101")
    return {}
