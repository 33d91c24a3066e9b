"""An audit in words and tables, the same in the terminal and in its report."""

from dataclasses import dataclass

from ucpof.evaluation.audits.b_score import BScoreAudit
from ucpof.evaluation.audits.calidist import CaliDistAudit
from ucpof.evaluation.report.wording import TextTable, percent, with_interval


@dataclass(frozen=True)
class AuditSection:
    heading: str
    lines: list[str]
    table: TextTable


def sections(audit: CaliDistAudit | BScoreAudit) -> list[AuditSection]:
    if isinstance(audit, CaliDistAudit):
        return [_confidences(audit)]
    return [_verification(audit), _biases(audit)]


def _confidences(audit: CaliDistAudit) -> AuditSection:
    flips = ", ".join(f"{style} {percent(rate)}" for style, rate in audit.flip_rates.items())
    best = min(audit.methods, key=lambda each: each.brier)
    lines = [
        f"Distractors that changed the answer: {flips}.",
        f"CaliDist has α = {audit.alpha:.1f} and β = {audit.beta:.1f}.",
        f"The lowest Brier score is that of: {best.method}.",
    ]
    rows = [
        [
            each.method,
            percent(each.accuracy),
            _within(each.ece, each.ece_interval),
            _within(each.brier, each.brier_interval),
            _decimal(each.auroc),
        ]
        for each in audit.methods
    ]
    header = [f"{audit.texts:,} texts", "accuracy", "ECE (95% interval)", "Brier (95% interval)", "AUROC"]
    return AuditSection("Confidence", lines, TextTable(header, rows))


def _verification(audit: BScoreAudit) -> AuditSection:
    rule = f"Verified means confidence ≥ {audit.least_confidence:.3f} and B ≤ {audit.most_b_score:.3f}."
    if audit.least_confidence > 1 or audit.most_b_score < -1:
        rule = "No answer is verified: on these texts it is best to reject them all."
    rows = [
        [
            each.method,
            with_interval(each.accuracy, each.accuracy_interval),
            percent(each.accepted),
            percent(each.accepted_error),
        ]
        for each in audit.methods
    ]
    header = [f"{audit.texts:,} texts", "rightly judged (95% interval)", "accepted", "wrong among them"]
    return AuditSection("Verification", [rule], TextTable(header, rows))


def _biases(audit: BScoreAudit) -> AuditSection:
    favoured = ", ".join(repr(each.label) for each in audit.labels if each.favoured)
    finding = f"The model favours {favoured}." if favoured else "The model favours no label beyond chance."
    rows = [
        [str(each.label), f"{each.texts:,}", f"{each.b_score:+.3f}", _decimal(each.standard_error)]
        for each in audit.labels
    ]
    lines = ["B is how much more often a label is answered apart than in one conversation.", finding]
    return AuditSection("Bias", lines, TextTable(["label", "texts", "B", "standard error"], rows))


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _within(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.3f} ({interval[0]:.3f} to {interval[1]:.3f})"


def in_parts(audit: CaliDistAudit | BScoreAudit) -> list[TextTable | str]:
    parts: list[TextTable | str] = []
    for section in sections(audit):
        parts += [section.table, *section.lines, ""]
    return parts
