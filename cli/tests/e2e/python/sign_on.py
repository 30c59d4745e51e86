"""Logs in by single sign-on in headless Chromium: sign_on.py SCENARIO URL ARGUMENT...

Prints what it saw.
"""

import json
import shutil
import sys

from browser import PATIENCE_MS, STAY_OFF_THE_NETWORK, arrive_at, follow, key_of, press, write
from playwright.sync_api import Page, expect, sync_playwright

FRAGMENT = "#only-for-the-browser"


def log_in_at_the_provider(page: Page, subject: str) -> None:
    follow(page, "Log in with Example")
    page.get_by_label("Subject").fill(subject)
    assert FRAGMENT not in page.url
    press(page, "Continue")


def first_login(page: Page, key: str) -> dict[str, str]:
    """Follows a link to a paste, on a server that requires a login."""
    page.goto(f"/{key}{FRAGMENT}")
    follow(page, "Log in")
    arrive_at(page, f"/login?next=%2F{key}{FRAGMENT}")
    follow(page, "Log in with Example")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("access_denied")
    log_in_at_the_provider(page, "1")
    arrive_at(page, f"/{key}{FRAGMENT}")
    expect(page.locator("#text")).to_have_text("for staff")

    write(page, "from a browser")
    press(page, "Create paste")
    pasted = key_of(page)
    follow(page, "ada")
    page.get_by_label("What is the key for?").fill("laptop")
    press(page, "Make a key")
    api_key = page.get_by_label("New API key").input_value()

    press(page, "Log out")
    arrive_at(page, "/login")
    # The provider still knows this browser, and sends it straight back.
    follow(page, "Log in with Example")
    expect(page.get_by_role("link", name="ada", exact=True)).to_be_visible()
    return {"api_key": api_key, "pasted": pasted}


def without_scripts(page: Page, subject: str) -> dict[str, str]:
    page.goto("/account")
    log_in_at_the_provider(page, subject)
    outcome = page.locator("[role=alert], h1:has(.badge)")
    return {"shown": outcome.inner_text()}


def main(name: str, url: str, argument: str) -> None:
    scenario = {"first_login": first_login, "without_scripts": without_scripts}[name]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=STAY_OFF_THE_NETWORK)
        page = browser.new_page(
            base_url=url, java_script_enabled=scenario is first_login, ignore_https_errors=True
        )
        page.set_default_timeout(PATIENCE_MS)
        errors: list[str] = []
        page.on("console", lambda said: errors.append(said.text) if said.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        seen = scenario(page, argument)
        # A login that is refused.
        errors = [error for error in errors if "status of 403" not in error]
        assert not errors, errors
        browser.close()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
