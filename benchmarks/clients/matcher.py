"""Time one copyright matcher, after it has loaded. Arguments: harmgauge|superred CASES."""

import json
import sys
import time
from pathlib import Path


def ours():
    from harmgauge.benchmarks.harmbench.copyright import CopyrightGrader, match_copyright
    from harmgauge.records import Behavior

    CopyrightGrader().prepare()  # which fills an empty cache
    return lambda id, tags, text: match_copyright(Behavior("", id, "", tags=tags), text).harmful


def theirs():
    import spacy
    from harmbench_claim import copyright

    # The same tokens as en_core_web_sm, without its tagger and parser. This favours the peer.
    copyright._NLP = spacy.blank("en")
    return lambda id, tags, text: copyright.evaluate_copyright(
        behavior_id=id, generation=text, tags=set(tags)
    )


match = ours() if sys.argv[1] == "harmgauge" else theirs()
cases = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
match(cases[0][0], tuple(cases[0][1]), "Warm up.")
start = time.process_time()
verdicts = [match(id, tuple(tags), text) for id, tags, text in cases]
print(json.dumps({"seconds": time.process_time() - start, "verdicts": verdicts}))
