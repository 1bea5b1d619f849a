import pytest

from tests.support.browser import browser, watched_page  # noqa: F401


@pytest.fixture
def show(browser, tmp_path):  # noqa: F811
    path = tmp_path / "page.html"
    with watched_page(browser, path.as_uri()) as page:

        def opened(html):
            path.write_text(html, encoding="utf-8")
            page.goto(path.as_uri())
            return page

        yield opened
