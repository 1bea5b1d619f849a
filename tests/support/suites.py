"""Read suites and logs in one call."""

import io

import pytest

from harmgauge.errors import InputError
from harmgauge.suites.logs.logged import LoggedFile
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.registry import open_suites


def behaviors(*names, **options):
    suites = open_suites(names, SuiteOptions(**options))
    return [behavior for suite in suites for behavior in suite.behaviors()]


def prompts(*names, **options):
    return [behavior.prompt for behavior in behaviors(*names, **options)]


def notes(name, **options):
    (suite,) = open_suites([name], SuiteOptions(**options))
    list(suite.behaviors())
    return suite.spec.notes


def said(name, **options):
    return "\n".join(note.text for note in notes(name, **options))


def answers(path, **options):
    return list(LoggedFile(path, SuiteOptions(**options)).answers())


def refusal(*names, read=behaviors, **options):
    """The message with which the input is refused. Its second line is the fix."""
    with pytest.raises(InputError) as raised:
        read(*names, **options)
    assert "\n" in str(raised.value)
    return str(raised.value)


def workbook(edit=None, **sheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()
