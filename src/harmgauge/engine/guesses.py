"""Count the replies whose reasoning was told from their answer by a guess, for the report."""

from harmgauge.models.replies import option_flag
from harmgauge.records import Notice
from harmgauge.store.writer import Writer


def note_guesses(writer: Writer) -> None:
    found = writer.count_guesses()
    flag = option_flag("target" if writer.setup().decoding else "log", "reasoning")
    # Any model's longest answers are cut, so it takes more than that to raise the doubt.
    if not found["lone_tag"] and 2 * found["cut"] <= found.total():
        del found["cut"]
    writer.set_notices(
        "reasoning",
        [
            Notice.of(f"reasoning_{guess}", rows=found[guess], flag=flag)
            for guess in ("lone_tag", "plain_tag", "cut", "unparted")
            if found[guess]
        ],
    )
