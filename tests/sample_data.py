"""Model-labelled support messages, small enough for tiny models."""

_BY_LABEL = {
    "shipping": [
        "my parcel has not arrived",
        "where is the parcel that I ordered",
        "the courier lost my parcel",
        "delivery is three days late",
        "can the courier come on Friday",
        "change the delivery address please",
        "tracking shows no delivery date",
        "the courier left it with a neighbor",
        "is tracking offered for a parcel abroad",
        "how long does delivery take",
    ],
    "billing": [
        "I was charged twice this month",
        "please send the invoice again",
        "the invoice shows a wrong tax number",
        "when will the refund reach my bank",
        "why was my card charged today",
        "I want a refund of the fee",
        "the payment was declined by the bank",
        "is there a fee for payment by card",
        "the invoice total is too high",
        "stop the monthly payment",
    ],
    "account_access": [
        "I forgot my password",
        "the login page rejects my password",
        "my account is locked",
        "no reset email came for the account",
        "the login code has expired",
        "how do I reset a password",
        "someone else used my account",
        "login fails on the new phone",
        "locked out after a wrong code",
        "change the email for my login",
    ],
}

TEXTS = [text for texts in _BY_LABEL.values() for text in texts]
LABELS = [label for label, texts in _BY_LABEL.items() for _ in texts]

# Other texts, a few of them between two labels.
_NEW = {
    "shipping": [
        "the parcel is late",
        "tracking says the courier is abroad",
        "no delivery came today",
        "my address is wrong",
        "why is there a delivery fee",
        "the courier wants a code",
        "send it again",
        "has the parcel left",
    ],
    "billing": [
        "the invoice is wrong",
        "refund the payment please",
        "my bank charged a fee",
        "my account was charged",
        "tax is too high",
        "the card has expired",
        "I ordered twice",
        "no refund came",
    ],
    "account_access": [
        "reset my password",
        "the login is locked",
        "my email has no code",
        "the page fails",
        "wrong password again",
        "I lost my phone",
        "change my account address",
        "login is declined",
    ],
}

NEW_TEXTS = [text for texts in _NEW.values() for text in texts]
NEW_LABELS = [label for label, texts in _NEW.items() for _ in texts]

# For multi-label: each text alone, some pairs of them, and some with no label.
_PAIRS = [(at, (at + 11) % 30) for at in range(0, 30, 2)]
_SMALL_TALK = ["hello there", "good morning to you", "thanks, that is all", "nice weather today"]
MULTI_TEXTS = [*TEXTS, *(f"{TEXTS[one]} and {TEXTS[other]}" for one, other in _PAIRS), *_SMALL_TALK]
MULTI_LABELS = [
    *([label] for label in LABELS),
    *([LABELS[one], LABELS[other]] for one, other in _PAIRS),
    *([] for _ in _SMALL_TALK),
]
_NEW_PAIRS = [(at, (at + 8) % 24) for at in range(0, 24, 2)]
NEW_MULTI_TEXTS = [*NEW_TEXTS, *(f"{NEW_TEXTS[a]} and {NEW_TEXTS[b]}" for a, b in _NEW_PAIRS), "good evening"]
NEW_MULTI_LABELS = [
    *([label] for label in NEW_LABELS),
    *([NEW_LABELS[a], NEW_LABELS[b]] for a, b in _NEW_PAIRS),
    [],
]
