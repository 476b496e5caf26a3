"""Steps on a run's page in Chromium."""


def open_tab(page, name):
    with page.expect_navigation():
        page.locator(".run-tabs").get_by_role("link", name=name, exact=True).click()


def downloaded(page, name):
    """Returns the path of a file from the heading's Download menu."""
    page.locator("#downloads summary").click()
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path()
