"""Made-up support tickets for the demo: an id, text, categories, numbers with gaps, and tags."""

import numpy as np
import pandas as pd

# For each tag: how common it is, and what customers write about it.
_TOPICS = {
    "billing": (0.27, ["I was charged twice", "the invoice shows the wrong amount", "my card was declined",
                       "why did the price go up", "I need a receipt for last month", "the payment failed"]),
    "refund": (0.06, ["I want my money back", "please refund the order", "can you reverse the payment",
                      "I would like to return it", "the credit has not reached my card"]),
    "delivery": (0.22, ["the parcel has not arrived", "tracking has shown nothing for days",
                        "it went to my old address", "the box came crushed", "the courier never rang"]),
    "login": (0.17, ["I cannot sign in", "the password reset link has expired", "my account is locked",
                     "the verification code has not arrived", "it keeps logging me out"]),
    "bug": (0.19, ["the app crashes when I open it", "the page stays blank", "export gives an error",
                   "the save button does nothing", "search is broken since the update"]),
    "feature request": (0.09, ["could you add a dark mode", "it would be nice to export to a calendar",
                               "I wish search had filters", "are there plans for an offline mode"]),
}  # fmt: skip
# A ticket with the first tag has this chance of the second too.
_BRINGS = [("billing", "refund", 0.3), ("delivery", "refund", 0.2), ("login", "bug", 0.25)]
_OPENINGS = ["", "", "Hello,", "Hi team,", "Good morning,", "Sorry to bother you, but", "Quick question:"]
_CLOSINGS = ["", "", "Thanks!", "Please advise.", "Any news?", "Kind regards.", "Can you look into it?"]
_JOINTS = [" and ", ", ", "; ", ", plus ", ". Also, "]
_VAGUE = ["something is not right", "I need some help", "this is about my order", "see my earlier message"]
_PRESSING = ["This is urgent.", "Our whole team is blocked.", "We need an answer today."]


def made_up_tickets(count: int, seed: int = 0, first_number: int = 1) -> pd.DataFrame:
    """Tickets that are learnable but not perfectly: some say little, and a few are tagged wrongly."""
    rng = np.random.default_rng([seed, first_number])
    return pd.DataFrame([_ticket(first_number + row, rng) for row in range(count)])


def _ticket(number: int, rng: np.random.Generator) -> dict[str, object]:
    topics = _topics(rng)
    plan = str(rng.choice(["free", "team", "enterprise"], p=[0.5, 0.35, 0.15]))
    days_waiting = int(rng.poisson(6 if "delivery" in topics else 2))
    urgent = rng.random() < 0.04 + 0.45 * (plan == "enterprise") + 0.35 * (days_waiting > 7)
    about_an_order = bool({"billing", "refund", "delivery"} & set(topics))
    has_amount = rng.random() < (0.8 if about_an_order else 0.25)
    return {
        "id": f"{number:05d}",
        "text": _message(topics, urgent, rng),
        "channel": str(rng.choice(["email", "chat", "app"], p=[0.2, 0.2, 0.6] if "bug" in topics else None)),
        "plan": plan,
        "amount": round(float(rng.lognormal(4.4 if "refund" in topics else 3.6, 0.7)), 2)
        if has_amount
        else None,
        "days_waiting": days_waiting,
        "tags": ", ".join(_with_slips([*topics, *["urgent"] * urgent], rng)),
    }


def _topics(rng: np.random.Generator) -> list[str]:
    names = list(_TOPICS)
    shares = np.array([share for share, _ in _TOPICS.values()])
    chosen = set(rng.choice(names, size=1 + (rng.random() < 0.25), p=shares / shares.sum()))
    chosen |= {second for first, second, chance in _BRINGS if first in chosen and rng.random() < chance}
    return [name for name in names if name in chosen]


def _message(topics: list[str], urgent: bool, rng: np.random.Generator) -> str:
    complaints = [rng.choice(_TOPICS[topic][1] if rng.random() < 0.94 else _VAGUE) for topic in topics]
    body = str(rng.choice(_JOINTS)).join(rng.permutation(list(dict.fromkeys(complaints))))
    closing = rng.choice(_PRESSING if rng.random() < (0.7 if urgent else 0.02) else _CLOSINGS)
    text = f"{rng.choice(_OPENINGS)} {body}. {closing}".strip()
    return text[0].upper() + text[1:]


def _with_slips(tags: list[str], rng: np.random.Generator) -> list[str]:
    if rng.random() > 0.02:
        return tags
    slip = str(rng.choice(list(_TOPICS)))
    return [tag for tag in tags if tag != slip] if slip in tags else [*tags, slip]
