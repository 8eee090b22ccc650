"""The sets that `data.name` can name, and where their publishers keep them."""

# A checksum reads best on the line of its file.
# ruff: noqa: E501

from dataclasses import dataclass

DEMO = "demo"
GENERATED = ("cluster", "pattern", "tsp")

_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_GEOM_GCN = "https://raw.githubusercontent.com/bingzhewei/geom-gcn/master"
OGB = "https://snap.stanford.edu/ogb/data"
_TU = "https://www.chrsmrrs.com/graphkerneldatasets"
_BENCHMARKING_GNNS = "https://data.pyg.org/datasets/benchmarking-gnns"


@dataclass(frozen=True)
class PinnedFiles:
    """Loose files whose content is known in advance."""

    total_bytes: int
    sha256: dict[str, str]
    """The checksum of each URL."""


@dataclass(frozen=True)
class Archive:
    """One zip file that holds a set."""

    url: str
    format: str = "OGB"
    marker: str = "raw/num-node-list.csv*"
    """A glob pattern that identifies the set's folder in the archive."""
    members: str = r"raw/[\w-]+\.(csv(\.gz)?|npz)|(split|mapping)/.+|RELEASE_v\d+\.txt"
    """A regular expression for the names of the files in that folder."""


def _tu(name: str) -> Archive:
    members = rf"({name}/)?({name}_\w+|README)\.txt"
    return Archive(f"{_TU}/{name}.zip", "TU", f"{name}_graph_indicator.txt", members)


def _benchmarking_gnns(name: str) -> Archive:
    file = f"{name}_v2.pt"
    return Archive(f"{_BENCHMARKING_GNNS}/{name}_v2.zip", "Benchmarking GNNs", file, file)


def _molecules(name: str) -> Archive:
    return Archive(f"{OGB}/graphproppred/csv_mol_download/{name}.zip")


DOWNLOADS: dict[str, PinnedFiles | Archive | tuple[Archive, ...]] = {
    "cora": PinnedFiles(
        total_bytes=572_444,
        sha256={
            f"{_PLANETOID}/ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            f"{_PLANETOID}/ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
            f"{_PLANETOID}/ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            f"{_PLANETOID}/ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
            f"{_PLANETOID}/ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            f"{_PLANETOID}/ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
            f"{_PLANETOID}/ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
            f"{_PLANETOID}/ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
        },
    ),
    "citeseer": PinnedFiles(
        total_bytes=1_036_188,
        sha256={
            f"{_PLANETOID}/ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
            f"{_PLANETOID}/ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
            f"{_PLANETOID}/ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
            f"{_PLANETOID}/ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
            f"{_PLANETOID}/ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
            f"{_PLANETOID}/ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
            f"{_PLANETOID}/ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
            f"{_PLANETOID}/ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
        },
    ),
    "pubmed": PinnedFiles(
        total_bytes=8_722_598,
        sha256={
            f"{_PLANETOID}/ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
            f"{_PLANETOID}/ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
            f"{_PLANETOID}/ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
            f"{_PLANETOID}/ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
            f"{_PLANETOID}/ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
            f"{_PLANETOID}/ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
            f"{_PLANETOID}/ind.pubmed.x": "fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33",
            f"{_PLANETOID}/ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
        },
    ),
    "cornell": PinnedFiles(
        total_bytes=633_466,
        sha256={
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_0.npz": "14022a1e19ec7fc0a07a2c06a785a2f9dc52809dbcd1c14fc318f7800675d73f",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_1.npz": "5568fa27e968a724c92211bf97026a36a08893cf94b218043e49b4c973c35cfb",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_2.npz": "763fc1f423395e4172617fa5b6bc0d7adad2241e5fedd1a4f0a098a67f9dc8e9",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_3.npz": "4334321cd9ec42de9d51107fb9a6dc310512e0921bc1cff0f390301ee37315fa",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_4.npz": "2b6b3ef396f4dc7fcdc276fb16b88bb87409b25879dd672b3a506eca844dd8d7",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_5.npz": "1a40ef8b20aa9e1aa850e1abdaba3efac1f66c98ef2c6a59eadefa21136ece6b",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_6.npz": "bcddf4ab59eae4c7d47b8a6cec9025a54ec0e6d3f3bdcd7678e201f25ace4642",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_7.npz": "2b497e12dfc123d7e7c9bb4fc4a82b5bee18409e109a3e3a04da439cacec964d",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_8.npz": "5c4e110d252d7ad156b2e4cd34b6dbd1cecbcc1755f8d72e932cc2a54f2b643c",
            f"{_GEOM_GCN}/splits/cornell_split_0.6_0.2_9.npz": "80f1531807194d301affbf6f879a4ab4f56a19bdccb62d192e3ecd1b5275f052",
            f"{_GEOM_GCN}/new_data/cornell/out1_graph_edges.txt": "12dc60defc4f8a1f18499e3695bfd62ef0421f9b722297276e7f02dec7ae3dca",
            f"{_GEOM_GCN}/new_data/cornell/out1_node_feature_label.txt": "38561ad44e29199a826ccef7f94f469b94a912076f83fbc453a69b8ac2b4b858",
        },
    ),
    "ogbn-arxiv": Archive(f"{OGB}/nodeproppred/arxiv.zip"),
    "ogbn-products": Archive(f"{OGB}/nodeproppred/products.zip"),
    "ogbn-proteins": Archive(f"{OGB}/nodeproppred/proteins.zip"),
    "ogbn-papers100M": Archive(f"{OGB}/nodeproppred/papers100M-bin.zip", marker="raw/data.npz"),
    "ogbl-ppa": Archive(f"{OGB}/linkproppred/ppassoc.zip"),
    "ogbl-collab": Archive(f"{OGB}/linkproppred/collab.zip"),
    "ogbl-ddi": Archive(f"{OGB}/linkproppred/ddi.zip"),
    "ogbg-molbace": _molecules("bace"),
    "ogbg-molhiv": _molecules("hiv"),
    "ogbg-moltox21": _molecules("tox21"),
    "ogbg-molesol": _molecules("esol"),
    "mutag": _tu("MUTAG"),
    "proteins": _tu("PROTEINS"),
    "nci1": _tu("NCI1"),
    "ptc": _tu("PTC_MR"),
    "mutagenicity": _tu("Mutagenicity"),
    "zinc": (_tu("ZINC_train"), _tu("ZINC_val"), _tu("ZINC_test")),
    "mnist": _benchmarking_gnns("MNIST"),
    "cifar10": _benchmarking_gnns("CIFAR10"),
    **{f"{name}-v2": _benchmarking_gnns(name.upper()) for name in GENERATED},
}
# TUDataset has all 249,456 of ZINC's molecules; the benchmark takes this many of each part.
SUBSETS = {"zinc": (10_000, 1000, 1000)}

NAMES = (DEMO, *GENERATED, *DOWNLOADS)
