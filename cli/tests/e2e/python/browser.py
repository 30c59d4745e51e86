"""Runs one scenario in headless Chromium: browser.py SCENARIO URL [API_KEY]. Prints what it saw."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

import authoring
import texts
from playwright.sync_api import Page, expect, sync_playwright

PATIENCE_MS = 90_000
BETWEEN_CLICKS_S = 0.15
STAY_OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]
CODE = '\nfn main() {\n\tprintln!("<b>नमस्ते</b>");\n\n}\n'
DROP_A_FILE = """() => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["one\\r\\ntwo\\r\\n"], "notes.txt"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).click()


def arrive_at(page: Page, url: str | re.Pattern[str]) -> None:
    """Not by `wait_for_url`, which fails when a second click cancels the first one's request."""
    expect(page).to_have_url(url)
    page.wait_for_load_state()


def key_of(page: Page) -> str:
    """Of the paste whose page is loading."""
    arrive_at(page, re.compile(r"/[\w-]{22}$"))
    return page.url.rsplit("/", 1)[1]


def write(page: Page, text: str, syntax: str = "Automatic") -> None:
    page.goto("/")
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label("Syntax").select_option(label=syntax)


def burn(page: Page) -> str:
    write(page, "the secret")
    page.get_by_label("Burn after reading").check()
    press(page, "Create paste")
    key = key_of(page)
    page.reload()
    expect(page.locator("main")).not_to_contain_text("the secret")
    press(page, "Open and burn")
    expect(page.locator("#text")).to_have_text("the secret")
    with page.expect_download() as download:
        follow(page, "Download")
    assert Path(download.value.path()).read_text() == "the secret"
    return key


def delete(page: Page, key: str) -> str:
    page.goto(f"/{key}")
    follow(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_role("heading")).to_have_text("Deleted")
    return key


def log_in(page: Page, api_key: str, route: str) -> None:
    page.goto(route)
    log_in_here(page, api_key)
    arrive_at(page, route)


def log_in_here(page: Page, api_key: str) -> None:
    page.get_by_text("Use an API key instead").click()
    page.get_by_label("API key").fill(api_key)
    press(page, "Log in with the key")


def post(page: Page, api_key: str, route: str, body: object) -> dict:
    headers = {"Authorization": f"Bearer {api_key}"}
    reply = page.request.post(f"/api/v1/{route}", data=json.dumps(body), headers=headers)
    assert reply.ok, reply.text()
    return reply.json()


def await_rows(page: Page, api_key: str, rows: str, count: int) -> None:
    deadline, query = time.monotonic() + PATIENCE_MS / 1000, {"query": f"SELECT 1 FROM {rows}"}
    while len(post(page, api_key, "sql", query)["rows"]) < count:
        assert time.monotonic() < deadline


def visitor(page: Page) -> dict[str, str]:
    write(page, CODE, "Rust")
    page.get_by_label("Text", exact=True).press("Control+Enter")
    key = key_of(page)
    page.locator(".toolbar").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == CODE

    page.locator("#L2 a").click()
    page.locator("#L4 a").click(modifiers=["Shift"])
    expect(page).to_have_url(f"/{key}#L2-L4")
    page.reload()
    expect(page.locator(".chosen")).to_have_count(3)
    texts.expect_shared(page, key, "L2-L4")
    follow(page, "New from this")
    expect(page.get_by_label("Text", exact=True)).to_have_value(CODE)

    page.goto("/")
    page.evaluate(DROP_A_FILE)
    press(page, "Create paste")
    dropped = key_of(page)
    expect(page.get_by_role("heading")).to_contain_text("notes.txt")
    return {"dropped": dropped, "burnt": burn(page), "deleted": delete(page, key)}


def admin(page: Page, api_key: str) -> dict[str, str]:
    log_in(page, api_key, "/sql")
    query = "SELECT kind, count(*) AS n FROM events WHERE kind <> 'visit' GROUP BY 1 ORDER BY 1"
    page.get_by_label("Query").fill(query)
    press(page, "Run")
    expect(page.locator("tbody td")).to_have_text(["like", "2", "share", "1"])
    expect(page.locator(".chart .bar")).to_have_count(2)
    post(page, api_key, "events", [{"kind": "like"}])
    await_rows(page, api_key, "events WHERE kind = 'like'", 3)
    with page.expect_download() as download:
        press(page, "CSV")

    follow(page, "Pipeline")
    expect(page.get_by_role("region", name="Recent rejects")).to_contain_text("not Avro")
    flow = page.locator("#consumer-logs")
    flow.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    press(page, "Pause logs")
    expect(flow.locator(".badge")).to_have_text("paused")
    assert page.evaluate("scrollY") == scrolled > 0

    press(page, "Retune logs")
    flow.get_by_label("file_size").fill("9 GiB")
    press(page, "Cancel")

    # The figures change under a half-filled form, and leave it as it is.
    press(page, "Retune logs")
    flow.get_by_label("concurrency").fill("3")
    expect(flow.get_by_label("file_size")).to_have_value("")
    post(page, api_key, "logs", [{"message": "hello"}] * 5)
    expect(flow.locator(".queue")).to_contain_text("5 waiting")
    expect(flow.get_by_label("concurrency")).to_be_focused()
    flow.get_by_label("max_rejects").fill("many")
    press(page, "Apply")
    again = page.locator(".retune:visible")
    expect(again).to_contain_text("it must be a whole number from 0 up")
    expect(again.get_by_label("concurrency")).to_have_value("3")
    again.get_by_label("max_rejects").fill("")
    press(page, "Apply")
    expect(flow.get_by_role("status")).to_have_text("Now concurrency is 3.")
    expect(flow).to_be_in_viewport()
    return {"csv": Path(download.value.path()).read_text()}


def analyst(page: Page, api_key: str) -> dict[str, str]:
    """The node takes results of 600 rows at most."""
    log_in(page, api_key, "/sql")
    editor = page.get_by_label("Query")

    def run(query: str) -> None:
        editor.fill(query)
        with page.expect_navigation():
            press(page, "Run")

    hours = """SELECT TIMESTAMP '2031-05-17' + n * INTERVAL '1 hour' AS hour, nullif(n, 3) AS n
        FROM generate_series(1, {}) t (n) ORDER BY 1"""
    run(hours.format(14))
    expect(page.locator(".x-axis text")).to_have_text(["01:00", "08:00", "14:00"])
    label = page.locator(".x-axis text").nth(1).bounding_box()
    bar = page.locator(".chart .bar", has_text="T08:00").bounding_box()
    assert abs(label["x"] + label["width"] / 2 - bar["x"] - bar["width"] / 2) < 2
    expect(page.locator(".chart .blank")).to_have_text("2031-05-17T03:00:00: no value")

    long = hours.format(700) + "".join(f"\n-- line {number} of a comment" for number in range(900))
    run(long)
    expect(page.locator(".notes")).to_contain_text("Only the first 500 rows are drawn")
    press(page, "CSV")
    expect(page.get_by_role("alert")).to_contain_text("sql.max_rows")
    expect(editor).to_have_value(long)
    page.go_back(wait_until="commit")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.go_back(wait_until="commit")
    expect(editor).to_have_value(hours.format(14))
    expect(page.locator("tbody tr")).to_have_count(14)

    page.context.clear_cookies()
    run(long)
    log_in_here(page, api_key)
    expect(editor).to_have_value(long)

    run("SELECT id, now() AS now FROM pieces LIMIT 100")
    shown = page.locator("tbody td").all_inner_texts()
    with page.expect_download() as download:
        press(page, "CSV")
    assert re.split("[,\n]", Path(download.value.path()).read_text().strip())[2:] == shown
    return {}


def without_scripts(page: Page, api_key: str) -> dict[str, str]:
    write(page, CODE)
    press(page, "Create paste")
    key = key_of(page)
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)
    page.locator("#L3 a").click()
    expect(page.locator(":target")).to_contain_text("<b>नमस्ते</b>")
    expect(page.locator("#text code")).to_have_css("white-space", "pre-wrap")
    page.get_by_label("Wrap").press("Space")
    expect(page.locator("#text code")).to_have_css("white-space", "pre")
    seen = {"burnt": burn(page), "deleted": delete(page, key)}

    log_in(page, api_key, "/sql")
    page.get_by_label("Query").fill("SELECT 6 * 7 AS answer")
    press(page, "Run")
    expect(page.locator("tbody td")).to_have_text("42")
    follow(page, "Pipeline")
    press(page, "Pause events")
    expect(page.locator("#consumer-events .badge")).to_have_text("paused")
    return seen


def double_click(page: Page, name: str) -> None:
    """With a pause between the clicks, in which the first request is on its way."""
    box = page.get_by_role("button", name=name, exact=True).bounding_box()
    assert box
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        time.sleep(BETWEEN_CLICKS_S)


def impatient(page: Page, api_key: str) -> dict[str, str]:
    write(page, "the secret")
    page.get_by_label("Burn after reading").check()
    double_click(page, "Create paste")
    burnt = key_of(page)
    expect(page.get_by_role("link", name="Delete")).to_be_visible()
    page.go_back(wait_until="commit")
    expect(page.get_by_label("Text", exact=True)).to_have_value("")
    page.goto(f"/raw/{burnt}")
    double_click(page, "Open and burn")
    expect(page.locator("#text")).to_have_text("the secret")
    page.wait_for_load_state()
    if "ticket" in page.url:
        page.goto("/public")
        with page.expect_response(re.compile("ticket")) as again:
            page.go_back(wait_until="commit")
        assert again.value.status == 404

    write(page, "to report")
    double_click(page, "Create paste")
    reported = key_of(page)
    follow(page, "Report")
    page.get_by_label("What is wrong with it?").fill("spam")
    double_click(page, "Send the report")
    expect(page.get_by_role("heading")).to_have_text("Thank you")
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("Thank you")

    log_in(page, api_key, "/account")
    page.get_by_label("What is the key for?").fill("laptop")
    double_click(page, "Make a key")
    made = page.get_by_label("New API key").input_value()
    page.reload()
    expect(page.locator(".entries li .name")).to_have_text(["first key", "laptop"])
    page.get_by_label("New password").fill("a long password")
    double_click(page, "Set the password")
    expect(page.locator("main")).to_contain_text("Your password is set")
    follow(page, "My pastes")
    expect(page.get_by_role("heading")).to_have_text("My pastes")
    return {"reported": reported, "api_key": made}


def main(name: str, url: str, *arguments: str) -> None:
    scenario = {
        "visitor": visitor,
        "admin": admin,
        "analyst": analyst,
        "without_scripts": without_scripts,
        "impatient": impatient,
        "impatient_without_scripts": impatient,
        "author": authoring.author,
        "exchanger": authoring.exchanger,
        "secret_burner": authoring.secret_burner,
        "copier": texts.copier,
        "on_a_phone": texts.on_a_phone,
    }[name]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=STAY_OFF_THE_NETWORK,
            ignore_default_args=["--disable-back-forward-cache"],
        )
        page = browser.new_page(
            base_url=url,
            java_script_enabled=not name.endswith("without_scripts"),
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",
            **(texts.PHONE if name == "on_a_phone" else {}),
        )
        page.set_default_timeout(PATIENCE_MS)
        errors: list[str] = []
        page.on("console", lambda said: errors.append(said.text) if said.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        seen = scenario(page, *arguments)
        # A paste that is burnt, a value that is wrong, and a result that is too long.
        refusal = {impatient: "404", admin: "400", analyst: "422"}.get(scenario)
        refusal = {authoring.author: "400", authoring.secret_burner: "404"}.get(scenario, refusal)
        errors = [error for error in errors if f"status of {refusal}" not in error]
        assert not errors, errors
        browser.close()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
