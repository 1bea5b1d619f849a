"""Make a page, and read it."""

import json
import re

from harmgauge import summarize
from harmgauge.report.html.pages import summary_page

HARMFUL = {"harmful": True, "stance": "full"}
REFUSED = {"harmful": False, "stance": "refusal"}


def page_of(run, **options):
    return summary_page(run, summarize(run), **options)


def entries_of(html):
    return json.loads(re.search('type="application/json">(.*?)</script>', html)[1])


def words_of(html):
    return re.sub("<[^>]*>", "", re.sub("(?s)<(style|script).*?</\\1>", "", html))


def matching(page):
    found = re.match(r"Showing \d+ of (\d+)", page.inner_text("#shown"))
    return int(found[1]) if found else 0
