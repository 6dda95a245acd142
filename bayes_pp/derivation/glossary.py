"""The terms and signs that a derivation uses, explained before it begins."""

from collections.abc import Iterable

from bayes_pp.display import formula as f
from bayes_pp.display.steps import Section

# For each entry, the text that shows it to be needed, and then its label and its meaning.
ENTRIES = {
    " | ": ("p(a | b)", "The probability density of a when b is known."),
    "∝": ("∝", "Equal, apart from a factor that does not depend on the unknown."),
    "kernel": ("kernel", "A density without such factors. Its form shows which distribution it is."),
    "full conditional": (
        "full conditional",
        "The distribution of one unknown, given the data and all others.",
    ),
    "′": ("prime (′)", "Marks a parameter of the resulting distribution."),
    " const": ("const", "A term that does not depend on the unknown."),
    "Γ": ("Γ", "The gamma function: Γ(n + 1) = n! for a whole number n."),
    "Φ": ("Φ", "The probability that a standard normal lies below its argument."),
    "ᵀ": ("superscript T", "The transpose of a vector or matrix."),
    "#{": ("#{i: ...}", "The number of rows i for which the statement holds."),
    " ≤ ": ("[a ≤ b]", "A statement in square brackets counts as 1 if it holds, and as 0 if not."),
    "precision": ("precision", "One divided by the variance."),
    "MvNormal": ("MvNormal", "The normal distribution of a vector, with a mean and a covariance matrix."),
    "conjugate": ("conjugate family", "A named family of distributions that holds prior and posterior."),
    "closed form": ("closed form", "A formula in terms of named distributions."),
}


def glossary(sections: Iterable[Section]) -> Section:
    text = "\n".join(section.text() for section in sections)
    terms = Section(f.words("Terms"))
    for sign, (label, meaning) in ENTRIES.items():
        if sign in text or sign.capitalize() in text:
            terms.add(label, meaning)
    return terms
