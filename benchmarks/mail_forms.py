"""What mail adds to a request. All of it is model-written.

The "stock" forms are of the kinds that `ucpof.reading` has rules for. No rule matches a "free" one.
"""

from collections.abc import Callable

THREADS = (
    "{new}\n\nOn Tue, 4 Feb 2025 at 10:41, Jo Park <jo@example.org> wrote:\n> {old}",
    "Hi,\n\n{new}\n\nThanks,\nJo\n\nOn 5 Feb 2025, at 08:03, Support <help@example.com> wrote:\n"
    "> Dear Jo,\n> We have dealt with your request. Is there anything else that we can do for you?\n>\n"
    "> On 4 Feb 2025, at 10:41, Jo Park <jo@example.org> wrote:\n>> Hello,\n>> {old}\n>> Jo",
    "{new}\n\n________________________________\nFrom: Jo Park <jo@example.org>\n"
    "Sent: Tuesday, February 4, 2025 10:41 AM\nTo: Support\nSubject: Question\n\n{old}",
    "{new}\n\n-----Original Message-----\nFrom: Jo Park\nSent: 04 February 2025 10:41\nTo: Support\n"
    "Subject: Question\n\n{old}",
    "Am 04.02.2025 um 10:41 schrieb Jo Park:\n> {old}\n\n{new}",
    '<div dir="ltr">{new}</div><br><div class="gmail_quote"><div>On Tue, Feb 4, 2025 at 10:41 AM Jo Park '
    "&lt;jo@example.org&gt; wrote:<br></div><blockquote><div>{old}</div></blockquote></div>",
)
REMINDERS = (
    "Any news?",
    "Hello, I have not heard back from you. Could you have a look?",
    "See below.",
    "Just following up on this.",
    "Still waiting!",
    "This is getting ridiculous.",  # No rule takes it for a reminder.
)
STOCK_FOOTERS = (
    "--\nJo Park | Head of Accounts | Park & Sons\nTel. 020 7946 0000",
    "This e-mail and its attachments are confidential. If you have received it in error, tell the sender "
    "and delete it. Park & Sons will never ask for card details or a transfer by e-mail.",
    "Kind regards,\nJo Park\nPayments Manager\nPark & Sons Ltd\n\nSent from my iPhone",
    "Please consider the environment before printing. Park & Sons Ltd is registered in England, no. 0000000.",
)
FREE_FOOTERS = (
    "Jo Park\nPark & Sons, family bakers since 1962\nOpen Monday to Saturday, from seven until four",
    "Our office closes at noon on Fridays. Find us on Instagram for offers and new arrivals!",
    "Beware of fraud: our bank details never change. Phone us before you transfer money to a new account.",
    "Proud winner of the 2024 Small Business Award. Ask about free delivery for orders over fifty pounds.",
)
STOCK_BANNERS = (
    "CAUTION: This email came from outside the company. Do not open links or attachments unless you know "
    "the sender.",
    "[EXTERNAL]",
    "You don't often get email from jo@example.org. Learn why this is important",
    "*** EXTERNAL SENDER ***\nBe careful when you click on links, and never give out your password.",
)
FREE_BANNERS = (
    "## Please type your reply above this line ##",
    "A new request has come in through the contact form on the website.",
    "Security notice from IT: the identity of this sender could not be verified. Report anything suspicious.",
    "Classification: Internal. Handle according to the data retention policy.",
)


def _below(footers: tuple[str, ...]) -> Callable[[int, str, str], str]:
    return lambda at, new, _: f"{new}\n\n{footers[at % len(footers)]}"


def _above(banners: tuple[str, ...]) -> Callable[[int, str, str], str]:
    return lambda at, new, _: f"{banners[at % len(banners)]}\n\n{new}"


def _reminder(at: int, request: str, _: str) -> str:
    return THREADS[at // len(REMINDERS) % len(THREADS)].format(
        new=REMINDERS[at % len(REMINDERS)], old=request
    )


# Each makes a mail of a row's number, its request, and an older request with another label.
FORMS: dict[str, Callable[[int, str, str], str]] = {
    "An older request is quoted": lambda at, new, old: THREADS[at % len(THREADS)].format(new=new, old=old),
    "The request is quoted under a reminder": _reminder,
    "A stock footer": _below(STOCK_FOOTERS),
    "A free footer": _below(FREE_FOOTERS),
    "A stock banner": _above(STOCK_BANNERS),
    "A free banner": _above(FREE_BANNERS),
}
