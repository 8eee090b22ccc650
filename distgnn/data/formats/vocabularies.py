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
    "ZINC": Vocabulary(numbered(28), numbered(4)),
}

_ELEMENTS = (
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy "
    "Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf "
    "Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"
)
# The columns of OGB's molecules.
OGB_ATOMS = {
    "atom": _named(f"{_ELEMENTS} other"),
    "chirality": _named("unspecified clockwise anticlockwise other unknown"),
    "degree": _named("0 1 2 3 4 5 6 7 8 9 10 other"),
    "charge": _named("-5 -4 -3 -2 -1 0 1 2 3 4 5 other"),
    "hydrogens": _named("0 1 2 3 4 5 6 7 8 other"),
    "radical electrons": _named("0 1 2 3 4 other"),
    "hybridisation": _named("sp sp2 sp3 sp3d sp3d2 other"),
    "aromatic": _named("no yes"),
    "in ring": _named("no yes"),
}
OGB_BONDS = {
    "bond": _named("single double triple aromatic other"),
    "stereo": _named("none Z E cis trans any"),
    "conjugated": _named("no yes"),
}
