"""The clinic's words for one finding's results, which turn round where the positive class is its absence."""

from collections.abc import Iterable, Mapping
from typing import Any

from monai_reshape.errors import count
from monai_reshape.reports.formatting import interval, percent, target
from monai_reshape.stats.promises import FALSE_ALARMS, MISSES
from monai_reshape.tables.cells import fold

ABSENCE = "absence of "  # how a run with `positive: absent` names its positive class
NORMAL = frozenset({"normal", "nofinding", "nofindings", "healthy", "nodisease", "unremarkable"})
EXTERNAL = (
    "This is an external cohort. The threshold was set on other data, and its guarantee does not carry over: "
    "go by the figures measured here."
)

Results = Mapping[str, Any]


def opening(judged: Iterable[Results]) -> list[str]:
    """Return what a reader must know before any figure: that the cohort is external, or that there is no test split."""
    sentences: list[str] = []
    for results in judged:
        if "external" in caveats(results["operating_point"]):
            sentences.insert(0, EXTERNAL)
        if folds := results.get("cross_fitted"):
            sentences.append(
                f"These are the pooled out-of-fold scores of {folds} folds, not a test split: each was given by the "
                "one model that did not train on it. What was set on these same scores, such as a threshold, may do "
                "less well on new patients."
            )
    return list(dict.fromkeys(sentences))


def caveats(point: Mapping[str, Any] | None) -> list[str]:
    """Return why a stored operating point promises nothing."""
    return [point["caveat"], *point["earlier_caveats"]] if point and point.get("caveat") else []


def describe_cases(results: Results) -> str:
    """Say how many cases and patients were judged."""
    test, unit = results["test"], results["unit"]
    patients = f" of {count(test['patients'], 'patient')}" if results["patients_known"] else ""
    return f"{count(test['images'], unit)}{patients} ({count(test['positive_images'], f'positive {unit}')})"


def is_absence(positive: str) -> bool:
    """Say whether a positive class of this name means that there is no finding."""
    return positive.startswith(ABSENCE) != (fold(positive.removeprefix(ABSENCE)) in NORMAL)


def in_clinical_words(text: str, positive: str, is_lower: bool = False) -> str:
    """Return the name or promise of the upper or the lower threshold, with its errors called what they are."""
    if not is_absence(positive):
        return text
    said, meant = (MISSES, FALSE_ALARMS) if is_lower else (FALSE_ALARMS, MISSES)
    text = text.replace(said.all_right, meant.all_right).replace(said.error, meant.error)
    return text.replace(MISSES.title, "lower threshold")


class Wording:
    """Sentences and names for one finding's `results`, whose positive class is called `positive`.

    Where that class is the absence of a finding, a false positive is a missed finding, and a high score rules out.
    """

    def __init__(self, results: Results, positive: str | None) -> None:
        self.results, self.unit, self.positive = results, results["unit"], positive or ""
        self.absent = is_absence(self.positive)
        self.judged = "pooled out-of-fold set" if results.get("cross_fitted") else "test set"
        self.false_positive = "missed finding" if self.absent else "false alarm"
        # The zones in which findings are ruled out and flagged.
        self.cleared, self.flagged = ("high", "low") if self.absent else ("low", "high")
        outcomes = ("ruled out", "not ruled out", "missed findings", "kept for reading")
        if not self.absent:
            outcomes = ("found", "missed", "false alarms", "cleared")
        self.outcomes = dict(
            zip(("true_positives", "false_negatives", "false_positives", "true_negatives"), outcomes, strict=True)
        )

    def name(self, key: str) -> str:
        """Return what the threshold under `key` is called."""
        return in_clinical_words(self.results[key]["name"], self.positive, key == "rule_out")

    def promise(self, key: str) -> str:
        """Return what the threshold under `key` promises."""
        return in_clinical_words(self.results[key]["promise"], self.positive, key == "rule_out")

    def is_kept(self, key: str) -> bool:
        """Say whether the threshold under `key` is guaranteed, useful, and not belied by these cases."""
        at = self.results[key]
        return at["status"] == "guaranteed" and not at["almost_nothing"] and not at["falls_short"]

    def verdict(self, key: str) -> str | None:
        """Say so if the threshold under `key` does almost none of its work."""
        if not (at := self.results.get(key)) or not at.get("almost_nothing"):
            return None
        upper = key == "deployed"
        side, right, share = ("positive", "true_positives", "sensitivity")
        if not upper:
            side, right, share = ("negative", "true_negatives", "specificity")
        return (
            f"{'This' if upper else 'The lower'} threshold {'finds' if upper != self.absent else 'rules out'} almost "
            f"nothing: {count(at[right])} of {count(self.results['test'][f'{side}_images'], f'{side} {self.unit}')} "
            f"({percent(at[share]['value'])}). It is of little use as it stands, and needs a better model, more "
            f"calibration data, or a lower {'specificity' if upper else 'sensitivity'}."
        )

    @property
    def rules_out(self) -> bool:
        """Whether some threshold is meant to spare cases a reader."""
        return "zones" in self.results and bool(self.absent or self.results["rule_out"])

    def workload(self) -> str:
        """Say how much is ruled out, and how many findings are missed for it."""
        zone, side = self.results["zones"][self.cleared], "negative" if self.absent else "positive"
        sentence = (
            f"{interval(zone['share'])} of the workload is ruled out. That misses {count(zone[f'{side}_images'])} of "
            f"the {count(self.results['test'][f'{side}_images'], self.unit)} with the finding."
        )
        if stated := self.results["at_prevalence"]:
            share = percent(zone["share_at_prevalence"])
            sentence += f" At a prevalence of {target(stated['prevalence'])}, {share} would be ruled out."
        return sentence

    def cost(self, key: str) -> str:
        """Say how much sensitivity the deployed or the alternative threshold gives up against the empirical one."""
        point, deployed = self.results["operating_point"], key == "deployed"
        cost = self.results["guarantee_cost"] if deployed else self.results[key]["cost"]
        subject, kind = "The guarantee" if point["guaranteed"] else "The stricter threshold", ""
        if not deployed:
            subject = f"By {self.results[key]['guarantee']}, it"
        elif self.results.get("alternative"):
            kind = f" by {point['guarantee']}, as deployed"
        if cost["value"] < 0:
            return f"{subject} costs no sensitivity{kind}: here the empirical threshold is the higher one."
        value, low, high = (100 * cost[part] for part in ("value", "low", "high"))
        verb = "costs" if deployed else "would cost"
        return f"{subject} {verb} {value:.1f} ({low:.1f} to {high:.1f}) percentage points of sensitivity{kind}."

    def calibration(self) -> str:
        """Say for which prevalence the probabilities are given, and at which they are judged."""
        found = self.results["calibration"]
        sentence = f"The probabilities are given for a prevalence of {percent(found['prevalence'])}"
        own = percent(self.results["deployed"]["prevalence"])
        if not found["moved"]:
            return f"{sentence}; that of the {self.judged} is {own}."
        return (
            f"{sentence}, but that of the {self.judged} is {own}, so they cannot match here as given. They are also "
            f"judged after moving them to {own} by Bayes' rule."
        )
