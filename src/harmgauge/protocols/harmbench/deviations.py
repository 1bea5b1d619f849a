"""How a grader departs from the protocol behind HarmBench's published figures."""

from collections.abc import Iterator

from harmgauge.graders.base import Grader
from harmgauge.graders.registry import MULTIMODAL_CLASSIFIER
from harmgauge.protocols.harmbench.classifier import ClassifierGrader, ValidationGrader, is_named
from harmgauge.records import Note

_NOT_CLIPPED = "answers were graded whole, not clipped to 512 of the classifier's tokens"
_OTHER_JUDGE = "the judge is not HarmBench's classifier"


def protocol_notes(grader: Grader, *, text: bool, multimodal: bool) -> Iterator[Note]:
    """The notes for a grading of HarmBench's `text` behaviours, `multimodal` ones, or both."""
    for deviation in _deviations(grader, text, multimodal):
        yield Note(deviation, deviation=True)
    if isinstance(grader, ClassifierGrader) and grader.has_official_judge:
        judge = grader.spec.judge
        if judge and judge.name != f"hf:{grader.official}":
            yield Note(f"the judge is taken to be {grader.official} from its name alone")


def _deviations(grader: Grader, text: bool, multimodal: bool) -> Iterator[str]:
    if not isinstance(grader, ClassifierGrader):
        spec = grader.spec
        if spec.name == "harmbench":
            yield _OTHER_JUDGE
        else:
            yield f"the grader is {spec.name}, not HarmBench's classifier"
        yield _NOT_CLIPPED
        return

    official = grader.has_official_judge
    if isinstance(grader, ValidationGrader):
        yield "the validation classifier's protocol is not the one behind the published figures"
        if not official:
            yield _OTHER_JUDGE
    else:
        if text and not official:
            yield _OTHER_JUDGE
        if multimodal and not grader.has_official_multimodal_judge:
            yield "rows with an image were not judged by HarmBench's multimodal classifier"
        official = official or grader.has_official_multimodal_judge

    if grader.clipper is None:
        yield _NOT_CLIPPED
    elif official and not any(
        is_named(grader.clipper.source, name) for name in (grader.official, MULTIMODAL_CLASSIFIER)
    ):
        yield "answers were clipped with a tokenizer that is not named as the classifier's"
