"""What the codes in published collections stand for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vocabulary:
    atoms: dict[int, str] | None = None
    bonds: dict[int, str] | None = None
    classes: dict[int, str] | None = None


def _named(words: str) -> dict[int, str]:
    return dict(enumerate(words.split()))


def numbered(count: int) -> dict[int, str]:
    return {code: str(code) for code in range(count)}


TU_SETS = {
    "MUTAG": Vocabulary(_named("C N O F I Cl Br"), _named("aromatic single double triple")),
    "PTC_MR": Vocabulary(
        _named("In P O N Na C Cl S Br F K Cu Zn I Ba Sn Pb Ca"),
        _named("triple double single aromatic"),
    ),
    "Mutagenicity": Vocabulary(
        _named("C O Cl H N F Br S P I Na K Li Ca"),
        _named("single double triple"),
        _named("mutagen nonmutagen"),
    ),
    # The published models have a vector for each of these, though a subset may lack some.
    "ZINC": Vocabulary(numbered(28), _named("none single double triple")),
}
