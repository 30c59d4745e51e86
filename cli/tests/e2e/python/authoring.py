"""The scenarios of `browser.py` that make pastes of files, edit them, and encrypt."""

import base64
import json
import re
import zipfile
from pathlib import Path

from playwright.sync_api import Page, expect

GIVE_A_FILE = """([how, name, base64]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(base64), (it) => it.charCodeAt(0))], name));
    const options = { dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true };
    const event = how === "drop" ? new DragEvent(how, options) : new ClipboardEvent(how, options);
    document.activeElement.dispatchEvent(event);
}"""
PAGE_WITH_SCRIPT = b"<script>document.title = 'it ran'</script>"


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def give(page: Page, how: str, name: str, content: bytes) -> None:
    page.evaluate(GIVE_A_FILE, [how, name, base64.b64encode(content).decode()])


def choose(page: Page, name: str, content: bytes, media_type: str) -> None:
    file = {"name": name, "mimeType": media_type, "buffer": content}
    page.get_by_label("Files").set_input_files(file)


def expect_an_image(page: Page) -> None:
    expect(page.locator(".image img")).to_have_js_property("naturalWidth", 40)


def screenshot(page: Page) -> bytes:
    return page.screenshot(clip={"x": 0, "y": 0, "width": 40, "height": 40})


def author(page: Page) -> dict[str, str]:
    page.goto("/")
    page.get_by_label("Text", exact=True).fill("token = 'hunter2'\nprint(token)\n")
    page.get_by_label("Syntax").select_option(label="Python")
    page.route("**/new", lambda route: route.fulfill(status=400), times=1)
    press(page, "Create paste")
    expect(page.get_by_role("alert")).to_contain_text("answered 400")
    give(page, "drop", "notes.txt", b"one\r\ntwo\r\n")
    give(page, "paste", "image.png", screenshot(page))
    choose(page, "mistake.txt", b"x", "text/plain")
    choose(page, "page.html", PAGE_WITH_SCRIPT, "text/html")
    press(page, "Remove mistake.txt")

    page.get_by_label("Title").fill("a\ttab")
    press(page, "Create paste")
    expect(page.get_by_role("alert")).to_contain_text("A title is one line")
    page.get_by_label("Title").fill("Kit")
    press(page, "Create paste")
    expect(page.locator(".file-name bdi")).to_have_count(4)
    key = page.url.rsplit("/", 1)[1]
    expect_an_image(page)
    page.locator("article").nth(1).get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == "one\r\ntwo\r\n"
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all").click()
    assert download.value.suggested_filename == "Kit.zip"
    assert zipfile.ZipFile(download.value.path()).read("page.html") == PAGE_WITH_SCRIPT

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("text.py").fill("token = ask()\nprint(token)\n")
    press(page, "Save")
    page.get_by_role("link", name="what changed").click()
    expect(page.locator(".diff del")).to_have_text(["token = 'hunter2'"])
    page.get_by_role("link", name="Delete revision 1").click()
    press(page, "Delete")
    expect(page.get_by_role("list", name="Revisions")).not_to_contain_text("Revision 1")

    page.goto(f"/raw/{key}/page.html")
    assert page.title() != "it ran"
    return {"key": key}


def encrypt(page: Page, text: str, password: str) -> None:
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label("Encrypt").check()
    page.get_by_label("Password").fill(password)
    press(page, "Create paste")
    expect(page).to_have_url(re.compile(r"/\?[\w-]{22}#\w{40,}$"))


def unlock(page: Page, password: str) -> None:
    page.get_by_label("Password").fill(password)
    press(page, "Decrypt")


def expect_text(page: Page, text: str) -> None:
    page.locator("#message").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == text


def exchanger(page: Page, to_read: str, text: str, password: str) -> dict[str, str]:
    for link, expected in json.loads(to_read).items():
        page.goto(link)
        unlock(page, password)
        expect_text(page, expected)

    page.goto("/")
    page.get_by_label("Title").fill("confidential title")
    choose(page, "confidential.png", screenshot(page), "image/png")
    encrypt(page, text, password)
    unlock(page, password)
    expect(page.get_by_role("heading", level=1)).to_contain_text("confidential title")
    expect_an_image(page)
    link = page.get_by_label("Link", exact=True).input_value()
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("link", name="Keep it").click()
    expect(page).to_have_url(link)
    return {"link": link}


def secret_burner(page: Page) -> dict[str, str]:
    page.goto("/")
    page.get_by_label("Burn after reading").check()
    choose(page, "page.html", PAGE_WITH_SCRIPT, "text/html")
    encrypt(page, "the secret", "right")
    link = page.get_by_label("Link").input_value()

    page.context.clear_cookies()
    page.goto("about:blank")
    page.goto(link[:-9])
    expect(page.get_by_role("alert")).to_contain_text("lacks its key")
    page.goto(link)
    press(page, "Open and burn")
    unlock(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("password is wrong")
    unlock(page, "right")
    expect_text(page, "the secret")

    attachment = page.locator("article", has_text="page.html").get_by_role("link")
    with page.expect_download() as download:
        attachment.click()
    assert Path(download.value.path()).read_bytes() == PAGE_WITH_SCRIPT
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("Nothing here")
    return {}
