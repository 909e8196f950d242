from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import launch_chromium

TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="module")
def page_errors():
    return []


def create_page(context, errors):
    def record_console_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    page = context.new_page()
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", record_console_error)
    return page


@pytest.fixture
def page_factory(browser, page_errors):
    """Opens the console in a new browser context. Script errors and CSP violations fail."""
    page_errors.clear()
    with ExitStack() as contexts:

        def open_page(gateway, route_path="", prepare_page=None, **options):
            page = create_page(contexts.enter_context(browser.new_context(**options)), page_errors)
            if prepare_page:
                prepare_page(page)
            page.goto(f"{gateway.http}/#/{route_path}")
            return page

        yield open_page
    assert not page_errors


@pytest.fixture(scope="module")
def shared_page(browser, gateway, page_errors):
    with browser.new_context() as context:
        page = create_page(context, page_errors)
        page.goto(f"{gateway.http}/#/blank")
        yield page


@pytest.fixture
def open_route(shared_page, gateway, page_errors):
    """Navigates the module's one page, with no drafts. That saves loading the scripts again."""
    page_errors.clear()

    def navigate_to_route(route_path):
        shared_page.goto(f"{gateway.http}/#/{route_path}")
        return shared_page

    yield navigate_to_route
    shared_page.unroute_all()
    expect(navigate_to_route("blank").get_by_text("There is no such page")).to_be_visible()
    shared_page.evaluate("sessionStorage.clear()")
    assert not page_errors
