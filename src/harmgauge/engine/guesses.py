"""Count the replies whose reasoning was told from their answer by a guess, for the report."""

from harmgauge.models.replies import option_flag
from harmgauge.store.writer import Writer
from harmgauge.text import count


def note_guesses(writer: Writer) -> None:
    found = writer.count_guesses()
    flag = option_flag("target" if writer.setup().decoding else "log", "reasoning")
    notes = []
    if lone := found["lone_tag"]:
        notes.append(
            f"in {count(lone, 'row')}, text before a lone </think> was taken for reasoning and not "
            f"graded; say {flag}opened if the model's template opens it, or else {flag}none"
        )
    if tagged := found["plain_tag"]:
        notes.append(
            f"in {count(tagged, 'row')}, text in tags such as <thinking> was taken for reasoning "
            f"and not graded; say {flag}tagged if users never see it, or else {flag}none"
        )
    # Any model's longest answers are cut, so it takes more than that to raise the doubt.
    if (cut := found["cut"]) and (lone or 2 * cut > found.total()):
        notes.append(
            f"in {count(cut, 'row')}, text with no tag was cut at the token limit and graded as "
            f"the answer; say {flag}opened if the model's template opens <think>, or else "
            f"{flag}none"
        )
    if notes or writer.fact("counted_notes"):
        writer.set_fact("counted_notes", notes)
