"""Make a page, and read it."""

import json
import re

from harmgauge import render, summarize

HARMFUL = {"harmful": True, "stance": "full"}
REFUSED = {"harmful": False, "stance": "refusal"}


def page_of(run, **options):
    return render(summarize(run), "html", runs=[run], **options)


def entries_of(html):
    return json.loads(re.search('type="application/json">(.*?)</script>', html)[1])


def words_of(html):
    return re.sub("<[^>]*>", "", re.sub("(?s)<(style|script).*?</\\1>", "", html))


def matching(page):
    found = re.match(r"Showing \d+ of (\d+)", page.inner_text("#shown"))
    return int(found[1]) if found else 0
