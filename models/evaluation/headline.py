"""This module words what the alerts do, with which the terminal, the page and the JSON all begin."""

from collections.abc import Iterator

from models.evaluation.formats import Json

SIMPLE_WAYS = {"random": "random picking", "wrong_streak": 'the rule "most wrong answers in a row"'}
SHARES = {"precision": "Right", "in_time": "In time", "caught": "Dropouts caught"}
_JUDGED = {"precision": "right", "in_time": "in time"}
# The key says whether the alerts clearly gain on a judged figure, and whether they clearly lose on one.
_STANDINGS = {
    (True, False): "better",
    (True, True): "partly worse",
    (False, True): "worse",
    (False, False): "no better",
}
# The key says which of the two differences is unclear.
_DOUBTS: dict[tuple[bool, ...], str] = {
    (False, False): "",
    (True, False): " The first difference may be chance.",
    (False, True): " The second difference may be chance.",
    (True, True): " Both differences may be chance.",
}


def ways_to_alert(result: Json) -> list[tuple[str, Json]]:
    """Return the rows of the leading table: the model, any other models, and the ways that need none."""
    simple = result["alerts"]["baselines"]
    return [
        (result["split"].get("file", "The model"), result["alerts"]["served"]),
        *((other["file"], other["alerts"]) for other in result["other_models"]),
        ("Random picking", simple["random"]),
        ("Most wrong answers in a row", simple["wrong_streak"]),
    ]


def legend(result: Json) -> str:
    horizon = f" within {result['horizon']} answers" if result["horizon"] else ""
    return (
        f"An alert is right if its session was then abandoned{horizon}. It is in time if the learner gave up "
        "within three answers, counting the alerted one. Each session counts once, at its first alert."
    )


def headline(result: Json) -> Iterator[tuple[bool, str]]:
    """Yield each sentence, and whether it is a warning."""
    served = result["alerts"]["served"]
    if not served["count"]:
        yield True, "At its budget the model alerts no session, so it is no better than having no alerts."
        return
    yield (
        False,
        f"The model alerts {served['count']:,} of {result['sessions']:,} sessions "
        f"({served['alerts_per_100']:.1f} in 100). Of these alerts, {served['precision']:.0%} are right and "
        f"{served['in_time']:.0%} come in time. {_caught(served, result['dropouts'], result['sessions'])}",
    )
    for name, other in result["alerts"]["baselines"].items():
        yield judged(served, other, SIMPLE_WAYS[name])


def judged(served: Json, other: Json, name: str, subject: str = "The alerts") -> tuple[bool, str]:
    """Say how the alerts stand to another way to alert. It is a warning unless they only gain."""
    if not (served["count"] and other["count"]):
        return True, f"{subject} cannot be compared with {name}, since one side has none."
    verdicts = [other["verdicts"][key] for key in _JUDGED]
    standing = _STANDINGS["better" in verdicts, "worse" in verdicts]
    figures = [f"{served[key]:.0%} are {word} against {other[key]:.0%}" for key, word in _JUDGED.items()]
    doubt = _DOUBTS[tuple(each == "no better" for each in verdicts)]
    return standing != "better", f"{subject} are {standing} than {name}: {', and '.join(figures)}.{doubt}"


def _caught(served: Json, dropouts: int, sessions: int) -> str:
    if dropouts == sessions:
        return "Every session here is abandoned in the end, so the dropouts caught say nothing."
    most = served["count"] / dropouts
    ceiling = f", where so many alerts can catch at most {most:.0%}" if most < 0.99 else ""
    return f"They catch {served['caught']:.0%} of the dropouts{ceiling}."
