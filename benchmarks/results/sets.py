"""Whether a public set is at hand, and how far what is there is the real one."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from distgnn.data.known import GENERATED
from distgnn.errors import DataError

# Under a data folder, in the order of the page. The last part alone will do as well.
FOLDERS = {
    "cora": "planetoid/cora",
    "citeseer": "planetoid/citeseer",
    "pubmed": "planetoid/pubmed",
    "cornell": "geom-gcn/cornell",
    "ogbn-arxiv": "ogb/ogbn_arxiv",
    "ogbn-products": "ogb/ogbn_products",
    "ogbn-papers100M": "ogb/ogbn_papers100M",
    "ogbl-ddi": "ogb/ogbl_ddi",
    "ogbl-collab": "ogb/ogbl_collab",
    "ogbl-ppa": "ogb/ogbl_ppa",
    "mutag": "tu/MUTAG",
    "proteins": "tu/PROTEINS",
    "mutagenicity": "tu/Mutagenicity",
    "nci1": "tu/NCI1",
    "ptc": "tu/PTC_MR",
    "zinc": "zinc",
    "mnist": "benchmarking-gnns/MNIST",
    "cifar10": "benchmarking-gnns/CIFAR10",
}
# SHA-256 of the training targets of a ZINC that was rebuilt from the benchmark's pool.
_REBUILT_ZINC = "c4c3a3cb9f58ea6d8d4b8ebed2c4698670ba899829562f5bb4180d27775345e1"


class NotAtHand(DataError):
    pass


@dataclass(frozen=True)
class Place:
    path: Path | None = None
    """None where the set's name is enough: it is in the cache, generated, or to be downloaded."""
    caveat: str | None = None

    @property
    def overrides(self) -> dict[str, str]:
        return {"data.path": str(self.path)} if self.path else {}


def find(
    name: str, folders: Sequence[Path], cache_dir: Path, download: bool, reads_features: bool = True
) -> Place:
    if name in GENERATED:
        return Place(caveat="Generated graphs, so this is not a score on the published set.")
    downloaded, inside = cache_dir / "downloads" / name, Path(FOLDERS.get(name, name))
    given = [folder / part for folder in folders for part in (inside, inside.name)]
    present = [path for path in (downloaded, *given) if path.is_dir() and any(path.iterdir())]
    for path in present:
        if not (path / "STAND_IN.txt").exists():
            return Place() if path == downloaded else Place(path, _caveat(name, path))
    for path in present:
        says = (path / "STAND_IN.txt").read_text(errors="replace")
        if not reads_features and says.strip().endswith("Generated: features."):
            caveat = "The real edges, labels and split. The features were generated, and unread."
            return Place(path, caveat)
    if download and downloaded not in present:
        return Place()
    if present:
        raise NotAtHand(f"{present[0]} is a stand-in, not the real {name}.")
    raise NotAtHand(f"{name} is not in the cache, nor in a data folder as {inside}.")


def _caveat(name: str, path: Path) -> str | None:
    if name != "zinc":
        return None
    for targets in path.glob("**/ZINC_train_graph_attributes.txt"):
        if hashlib.sha256(targets.read_bytes()).hexdigest() == _REBUILT_ZINC:
            return (
                "Not the benchmark's training set: its validation and test molecules, with "
                "another 10,000 from the same pool for training."
            )
    return "ZINC from a folder, whose molecules need not be the benchmark's."
