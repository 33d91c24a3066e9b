"""The stock words of mail: mostly English, and the commonest of some other languages."""

import re

_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\d_]+")

# Words that name no subject, so a message that is made of them only points to another one.
_FILLER = frozenset(
    """
    a about above after again ago all already also am an and another any anybody anyone anything are as asap
    at be been before being below but by can could d did didn do does doesn don earlier either else even ever
    for from had has hasn have haven he her here him his how i if in into is isn it its just kindly last ll m
    may me might much my no nobody not nothing now of ok okay on once one or our out over please pls plz
    previous quick re really s same she should since so some somebody someone something soon still t than
    that the their them then there these they this those time to too up us ve very was we were what when
    where which who why will with would yes yet you your
    advise answer answered appreciate appreciated ask asked asking assist attached attention back bump case
    chase chasing check checking circling deal email fao follow following forward forwarded forwarding fwd
    fyi get getting going got handle happening hear heard hearing help hope issue know let look looked looking
    luck mail matter message need news ping possible problem progress query question read received regarding
    reminder replied reply request respond responded response see sent status take tell thoughts thread ticket
    unresolved update updates urgent urgently wait waited waiting want wanted wondering writing wrote
    anywhere done fix fixed further ignore ignored ignoring latest missed regard resend resending resolve
    resolved saw second seen silence single solve solved sort sorted third touch word
    couple day days few five four hour hours month months several three today two week weeks yesterday
    afternoon best cheers dear evening friendly gentle good guys hello hey hi kind madam many morning regards
    sincerely sir support team thank thanks thx
    antwort auf bitte da danke dazu das der die eine es etwas gibt hallo ich ihre immer keine neues
    neuigkeiten noch schon siehe stand um und unten warte was wie zu ist
    attends avez bonjour ci de des dessous du est il j je la le merci nouveau nouvelles pas relance réponse
    toujours une voir vous y
    abajo alguna esperando favor gracias hay hola noticias novedad novedades por respuesta sigo todavía ver
    aggiornamenti alguma ci grazie nieuws novidade novidades novità obrigado sono er al
    есть ждём жду здравствуйте ли новости ответ ответа спасибо
    """.split()  # noqa: SIM905
)

# Whatever else it says, such a message is about an earlier one.
CHASING = re.compile(
    r"\bany (?:more )?(?:news|updates?|progress|word|response|reply|answer)\b|\bfollow(?:ing)?[ -]up\b"
    r"|\bhear(?:d|ing)? (?:back|from|anything|nothing)\b|\bsee (?:the \w+ )?(?:below|above)\b|\bchasing\b"
    r"|\b(?:no|a|an|your|without) (?:reply|response|answer)\b|\b(?:below|previous|last) (?:e-?mail|message)\b"
    r"|\bneuigkeiten\b|\bdes nouvelles\b|\bnovedad|有(?:什么|最新)?(?:消息|进展)",
    re.IGNORECASE,
)

FIRST_PERSON = re.compile(
    r"\b(?:i|me|my|mine|ich|mein\w{0,2}|mi[rs]?|mich|je|j|mon|ma|mes|yo|ik|mijn|я|мой|моя|мне)\b(?![./:@]\w|:)|我",
    re.IGNORECASE,
)
# A footer asks no question, and does not speak as "I".
PERSONAL = re.compile(f"[?？]|{FIRST_PERSON.pattern}", re.IGNORECASE)
ORGANIZATION = re.compile(r"\b(?:we|our|us|wir|unser\w{0,2}|nous|notre|nuestr[oa]s?)\b", re.IGNORECASE)
CUSTOMER = re.compile(r"\b(?:your?|sie|ihre?\w?|vous|votre|usted|su)\b", re.IGNORECASE)

GREETING = re.compile(
    r"(?:hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|guten (?:tag|morgen)|sehr geehrte\w?"
    r"|liebe\w?|bonjour|hola|estimad[oa]s?|buongiorno|ciao|olá|beste|здравствуйте)(?: [\w./'-]+){0,3},",
    re.IGNORECASE,
)
# A name may follow.
SIGN_OFF = re.compile(
    r"(?i:(?:many |with )?thanks?(?: you)?(?: again| in advance| a lot| (?:and|&) regards)?|cheers"
    r"|(?:(?:with )?(?:best|kind|kindest|warm|warmest) )?regards|(?:all the )?best(?: wishes)?"
    r"|(?:yours )?(?:sincerely|faithfully|truly)|(?:mit )?(?:freundlichen?|viele|beste|liebe) grü(?:ß|ss)en?"
    r"|danke|(?:bien )?cordialement|merci|(?:un )?saludos?|atentamente|gracias|cordiali saluti"
    r"|met vriendelijke groet(?:en)?|atenciosamente|с уважением)(?:[.!]?|,(?: [A-ZÀ-ÞА-Я][\w.'-]*){0,2})"
)
DEVICE = re.compile(
    r"(?:sent (?:from|with|via) (?:my |yahoo |proton ?)?(?:i(?:phone|pad)|android|samsung|galaxy|blackberry"
    r"|huawei|mobile|(?:smart)?phone|mail|outlook)|get outlook for|von meinem \w+ gesendet|envoyé de mon"
    r"|enviado desde mi)(?: \S+){0,4}",
    re.IGNORECASE,
)

_THIS_MAIL = r"\bthis (?:electronic )?(?:e-?mail|mail|message|communication|transmission)\b"
# What mail servers and lawyers add, whatever the mail is about.
NOTICE = re.compile(
    "|".join(
        [
            rf"{_THIS_MAIL}.{{0,120}}\b(?:confidential|privileged|private and"
            r"|(?:intended|meant) (?:only|solely|for))",
            rf"{_THIS_MAIL} (?:originated|came|comes?|was sent|is) from.{{0,30}}\b(?:outside|external)",
            r"^\W*(?:(?:caution|warning|attention|notice)\W+)?external"
            r"(?: e-?mail| sender| message)?(?: warning)?\W*$",
            r"\b(?:intended|named) (?:recipient|addressee|reader)s?\b.{0,100}"
            r"\b(?:notify|delete|prohibited|only)",
            r"\bif you are not the (?:intended|named)\b",
            r"\bif (?:you|it|this)\b.{0,60}\b(?:in error|by mistake)\b.{0,80}"
            r"\b(?:sender|delete|notify|destroy)",
            r"\b(?:do not|don't|never|avoid|careful|cautio\w+|before)\b.{0,30}\b(?:click|open)\w*\b.{0,30}"
            r"\b(?:links|attachments)\b",
            r"\b(?:scanned|checked|swept) for (?:\w+ ){0,4}(?:viruses|malware)\b",
            r"\b(?:consider|think (?:of|about)) the environment\b",
            r"\bregistered in (?:england|scotland|ireland)\b|\bregistered office:",
            r"\b(?:disclosure|copying|distribution|dissemination)\b.{0,100}\b(?:prohibited|forbidden|unlawful)",
            r"\baccepts? no (?:liability|responsibility) for\b",
            r"\b(?:views|opinions) (?:expressed|presented) (?:in|are)\b",
            r"\byou don't often get e-?mail from\b|^learn why this is important\b",
            r"\bdiese (?:e-?mail|nachricht)\b.{0,80}\b(?:vertraulich|au(?:ß|ss)erhalb|externen)",
            r"\bce (?:message|courriel|mail)\b.{0,120}\bconfidentiel",
            r"\beste (?:mensaje|correo)\b.{0,120}\bconfidencial",
        ]
    ),
    re.IGNORECASE,
)
RULE = re.compile(r"[-_=*~]{3,}")
EXTERNAL_TAG = re.compile(r"^[\[*]+ ?(?:ext|extern|external)(?: e-?mail| sender)? ?[\]*]+:? *", re.IGNORECASE)
REPLY_SUBJECT = re.compile(r"\s*(?:re|aw|sv|antw) ?:", re.IGNORECASE)


def content_words(text: str) -> list[str]:
    """Those that say what the text is about. Three characters of Chinese or Japanese count as one."""
    return [word for word in _WORD.findall(text.casefold()) if word not in _FILLER]
