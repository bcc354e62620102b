"""Losses to drop into any PyTorch loop. Importing this brings in torch and nothing heavier."""

from unswayed.losses.base import LabelLoss, StatefulLoss
from unswayed.losses.bootstrap import HardBootstrapLoss, SoftBootstrapLoss
from unswayed.losses.correction import BackwardLoss, ForwardLoss
from unswayed.losses.elr import ELRLoss
from unswayed.losses.gce import GCELoss
from unswayed.losses.joint import JointLoss
from unswayed.losses.psdr import PSDRLoss
from unswayed.losses.sce import SCELoss
from unswayed.losses.sop import SOPLoss
from unswayed.losses.tcr import TCRLoss
from unswayed.losses.temporal_ensembling import TemporalEnsemblingLoss

__all__ = [
    "BackwardLoss",
    "ELRLoss",
    "ForwardLoss",
    "GCELoss",
    "HardBootstrapLoss",
    "JointLoss",
    "LabelLoss",
    "PSDRLoss",
    "SCELoss",
    "SOPLoss",
    "SoftBootstrapLoss",
    "StatefulLoss",
    "TCRLoss",
    "TemporalEnsemblingLoss",
]
