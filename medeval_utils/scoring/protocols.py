"""The tasks that `medeval score` accepts: three general kinds, and each paper's protocol."""

from itertools import product

import pandas as pd

from medeval_utils.loaders import nih, nih_boxes, osteosarcoma, pairs
from medeval_utils.loaders.ids import read_cluster_ids
from medeval_utils.loaders.tables import Table
from medeval_utils.papers import PAPERS
from medeval_utils.scoring.binary import AVERAGE, BinaryTask
from medeval_utils.scoring.multiclass import MulticlassTask
from medeval_utils.scoring.multilabel import MultilabelTask
from medeval_utils.scoring.options import BOX_OPTIONS
from medeval_utils.scoring.task import OfficialData, Pair, TaskConfig

OSTEOSARCOMA_PAIRS = [
    *product(["hybrid"], ["cnn", "resnet50", "vit", "colour", "commonest"]),
    ("crops", "hybrid"),
    *product(["normalised", "restained"], ["crops"]),
    ("improved", "hybrid"),
]
CHEST_PAIRS = [
    *product(["kacl"], ["baseline", "shuffled_radiomics", "random_regions"]),
    *product(["improved"], ["baseline", "kacl"]),
    *product(["baseline", "kacl", "improved"], ["blind"]),
]


def _list_breast_pairs(models: list[str]) -> list[Pair]:
    fused = [model for model in models if model in (AVERAGE, "learned", "end_to_end")]
    single_modality = [model for model in models if model not in pairs.RESERVED]
    return [
        *product(fused, single_modality),
        ("learned", AVERAGE),
        *product(["improved"], [AVERAGE, "ultrasound", "radiologist"]),
    ]


def _read_tile_clusters(table: Table) -> pd.DataFrame:
    if "image" not in table:
        return read_cluster_ids(table)
    return osteosarcoma.identify(table).drop(columns="case")


def _read_chest_clusters(table: Table) -> pd.DataFrame:
    if "patient" in table or "image" not in table:
        return read_cluster_ids(table, ["patient"])
    return nih.identify(table).drop(columns="case")


TASKS = {
    "binary": TaskConfig(
        "Two classes",
        BinaryTask,
        options=("truth", "positive", "scores", "threshold"),
        list_pairs=lambda models: [(AVERAGE, model) for model in models if model != AVERAGE],
    ),
    "multiclass": TaskConfig("One of several classes", MulticlassTask, ("truth", "classes")),
    "multilabel": TaskConfig(
        "Several classes per case", MultilabelTask, ("truth", "classes", "threshold", *BOX_OPTIONS)
    ),
    "breast": TaskConfig(
        PAPERS["breast"].title,
        BinaryTask,
        options=("scores", "threshold"),
        classes=pairs.LABELS,
        id_roles=("lesion", "image", "study", "patient"),
        read_cluster_ids=lambda table: read_cluster_ids(table, ["patient"]),
        modalities=("mammography", "ultrasound"),
        list_pairs=_list_breast_pairs,
    ),
    "osteosarcoma": TaskConfig(
        PAPERS["osteosarcoma"].title,
        MulticlassTask,
        options=("truth", "task", "data_dir"),
        classes=osteosarcoma.SPELLINGS,
        class_subsets=dict(osteosarcoma.TASKS.items()),
        read_cluster_ids=_read_tile_clusters,
        list_pairs=lambda models: OSTEOSARCOMA_PAIRS,
        official=OfficialData(
            "TCIA's labels", "osteosarcoma", osteosarcoma.LABEL_FILES, osteosarcoma.TCIA_NAME
        ),
    ),
    "chest_xray": TaskConfig(
        PAPERS["chest_xray"].title,
        MultilabelTask,
        options=("truth", "classes", "threshold", "data_dir", *BOX_OPTIONS),
        classes=nih.SPELLINGS,
        class_subsets={None: nih.CLASSES},
        read_cluster_ids=_read_chest_clusters,
        list_pairs=lambda models: CHEST_PAIRS,
        official=OfficialData(
            "NIH's labels",
            "nih",
            nih.LABEL_FILES,
            nih.IMAGE_NAME,
            test_list="test_list.txt",
            box_file=nih_boxes.BOX_TABLE,
        ),
    ),
}
