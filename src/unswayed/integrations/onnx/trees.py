"""Boosted trees as ONNX's own operator for them."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unswayed.learners.trees import Trees

DOMAIN, VERSION = "ai.onnx.ml", 3


def tree_scores(trees: Trees, features: Tensor, classes: int) -> Tensor:
    """The trees' scores, up to a constant per row, which no softmax feels."""

    class Ensemble(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, rows: Tensor) -> Tensor:
            return torch.from_numpy(trees.scores(rows.numpy()))

        @staticmethod
        def symbolic(graph: Any, rows: Any) -> Any:
            scores = graph.op(f"{DOMAIN}::TreeEnsembleRegressor", rows, n_targets_i=classes, **_attributes(trees))
            return scores.setType(rows.type().with_sizes([None, classes]))

    return Ensemble.apply(features)


def _attributes(trees: Trees) -> dict[str, list[Any]]:
    """Every fold's trees as one ensemble that sums to their mean."""
    import lightgbm

    lists: dict[str, list[Any]] = defaultdict(list)
    roots = []
    for text in trees.models:
        model = lightgbm.Booster(model_str=text).dump_model()
        # Two classes share one score, which is the second one's.
        targets = range(model["num_class"]) if model["num_class"] > 1 else [1]
        roots += [(tree["tree_structure"], targets[at % len(targets)]) for at, tree in enumerate(model["tree_info"])]
    for tree, (root, target) in enumerate(roots):
        nodes = [root]
        for number, node in enumerate(nodes):
            splits = "left_child" in node
            entry = {
                "nodes_treeids_i": tree,
                "nodes_nodeids_i": number,
                "nodes_modes_s": "BRANCH_LEQ" if splits else "LEAF",
                "nodes_featureids_i": node.get("split_feature", 0),
                "nodes_values_f": _rounded_down(node.get("threshold", 0.0)),
                "nodes_truenodeids_i": len(nodes) if splits else 0,
                "nodes_falsenodeids_i": len(nodes) + 1 if splits else 0,
            }
            if splits:
                nodes += [node["left_child"], node["right_child"]]
            else:
                entry |= {"target_treeids_i": tree, "target_nodeids_i": number, "target_ids_i": target}
                entry["target_weights_f"] = node["leaf_value"] / len(trees.models)
            for name, value in entry.items():
                lists[name].append(value)
    return lists


def _rounded_down(threshold: float) -> float:
    """The float32 that the same float32 values lie at or below."""
    nearest = np.float32(threshold)
    return float(nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32(-np.inf)))
