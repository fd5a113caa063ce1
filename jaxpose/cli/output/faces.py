"""Formatting a face and its result for the terminal, JSON and CSV."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxpose._io.formatting import format_percent

if TYPE_CHECKING:
    from jaxpose.recognition import Answer

ANSWER_HEADINGS = ("who", "best candidate", "probability", "score")
ANSWER_COLUMNS = ("identity", "best_candidate", "probability", "score")


def make_face_fields(box: Sequence[int], yaw: float, pose: str) -> dict[str, object]:
    return {"box": list(box), "yaw": round(yaw, 1), "pose": pose}


def format_face_cells(box: Sequence[int], yaw: float, pose: str) -> list[str]:
    return ["{},{} {}x{}".format(*box), f"{round(yaw):+}", pose]


def format_answer_cells(answer: Answer) -> list[str]:
    best = answer.candidates[0]
    who = answer.identity or "unknown"
    return [who, best.identity, format_percent(best.probability), f"{best.score:.1f}"]


def make_answer_fields(answer: Answer) -> dict[str, object]:
    candidates = [
        {"identity": c.identity, "score": round(c.score, 4), "probability": round(c.probability, 6)}
        for c in answer.candidates
    ]
    return {"identity": answer.identity, "candidates": candidates}


def make_answer_row(answer: Answer) -> list[object]:
    best = answer.candidates[0]
    return [answer.identity, best.identity, round(best.probability, 6), round(best.score, 4)]
