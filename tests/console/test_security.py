import httpx
import pytest
from playwright.sync_api import Error, expect

from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import Store, credentials
from tests.console.helpers import (
    TABLES,
    add_line,
    get_button,
    get_region,
    hold_order,
    start_gateway,
    start_gateway_with_tables,
)
from tests.support.homes import NOW

MARKUP = "<img src=x onerror=document.title=1><b>&amp;#?"


def test_html_in_names_renders_as_text(tmp_path, page_factory):
    tables = {
        name: text.replace("Pump", f"Pump{MARKUP}")
        .replace("North Mill", MARKUP)
        .replace("C1", f"C1{MARKUP}")
        .replace("BENCH", MARKUP)
        for name, text in TABLES.items()
    }

    def assert_markup_is_text(locator):
        expect(locator).to_contain_text(MARKUP)
        assert page.locator("main img, dialog img").count() == 0

    with start_gateway_with_tables(Settings(home=tmp_path, now=NOW), **tables) as gateway:
        page = page_factory(gateway)
        page.get_by_role("combobox").fill("<img")
        assert_markup_is_text(page.get_by_role("option"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        add_line(page, "Pump", "1")
        get_region(page, "Order").locator(".link").click()
        assert_markup_is_text(page.get_by_role("dialog"))
        page.keyboard.press("Escape")
        hold_order(page)
        page.get_by_label("ERP order number").fill(MARKUP)
        get_button(page, "Confirm order").click()
        assert_markup_is_text(page.locator(".notice.success"))
        page.get_by_role("link", name="Why these dates?").click()
        assert_markup_is_text(get_region(page, "Why these dates"))
        for name in ("Promises", "Sales", "Work centers", "Availability"):
            page.get_by_role("link", name=name, exact=True).click()
            expect(page).to_have_title(f"{name} · canship")
            assert_markup_is_text(page.get_by_role("table"))
        assert gateway.list_promises()[0].status.customer_id == f"C1{MARKUP}"


def test_console_rejects_markup_and_path_traversal(tmp_path, browser):
    with start_gateway(Settings(home=tmp_path)) as gateway, browser.new_page() as page:
        page.goto(gateway.http)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")
        with httpx.Client(base_url=gateway.http, trust_env=False) as http:
            for path in ("/", "/console/index.html", "/console/icon.svg"):
                policy = http.get(path).headers["content-security-policy"]
                assert "default-src 'none'" in policy and "unsafe" not in policy
            assert http.get("/console/%2e%2e/routes.py").status_code == 404


@pytest.fixture
def authenticated_gateway(tmp_path):
    """A gateway with one token for each role, equal to the role name."""
    settings = Settings(home=tmp_path, now=NOW)
    with Store(settings) as store, store.begin_write() as transaction:
        for role in Role:
            credentials.grant_access(transaction, role, [role], role)
    with start_gateway_with_tables(settings) as gateway:
        yield gateway


def submit_token(page, token):
    page.get_by_label("Access token").fill(token)
    page.keyboard.press("Enter")


def test_read_only_token_allows_check_and_disables_writes(authenticated_gateway, page_factory):
    page = page_factory(authenticated_gateway, "desk?customer=C1")
    submit_token(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not accept that token")
    submit_token(page, "ingest")
    expect(page.get_by_role("alert")).to_contain_text("requires the role")

    statuses = set()
    page.on("response", lambda reply: "/canship.v1." in reply.url and statuses.add(reply.status))
    submit_token(page, "read")
    expect(page.get_by_text("Read-only")).to_be_visible()
    add_line(page, "Seal", "3")
    expect(page.locator(".shipment")).to_contain_text("3 pc")
    expect(page.get_by_text("can check dates, but not hold them")).to_be_visible()
    expect(get_button(page, "Hold order")).to_have_count(0)
    assert statuses == {200}

    get_button(page, "Sign out").click()
    submit_token(page, "promise")
    expect(page.get_by_text("No lines yet")).to_be_visible()
    expect(get_button(page, "Hold order")).to_be_visible()


def test_draft_outlives_revoked_token_only_for_same_user(
    authenticated_gateway, page_factory, tmp_path
):
    def revoke_token(name, new_token=None):
        with Store(Settings(home=tmp_path)) as store, store.begin_write() as transaction:
            credentials.revoke_access(transaction, name)
            if new_token:
                credentials.grant_access(transaction, name, [Role.PROMISE], new_token)

    page = page_factory(authenticated_gateway, "desk?customer=C1")
    submit_token(page, "promise")
    expect(page.get_by_title("Signed in")).to_have_text("promise")
    add_line(page, "Seal", "3")
    hold_order(page)
    revoke_token("promise", "renewed")
    submit_token(page, "renewed")
    get_button(page, "Confirm order").click()
    expect(page.get_by_text("Order confirmed")).to_be_visible()

    revoke_token("promise")
    submit_token(page, "admin")
    expect(page.get_by_title("Signed in")).to_have_text("admin")
    expect(page.get_by_text("No lines yet")).to_be_visible()
