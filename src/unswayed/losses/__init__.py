"""Losses to drop into any PyTorch loop. Importing this brings in torch and nothing heavier."""

from unswayed.losses.auto import AutoLoss
from unswayed.losses.base import LabelLoss, PairLoss, StatefulLoss
from unswayed.losses.bootstrap import HardBootstrapLoss, SoftBootstrapLoss
from unswayed.losses.correction import BackwardLoss, ForwardLoss
from unswayed.losses.coteaching import CoTeachingLoss
from unswayed.losses.decoupling import DecouplingLoss
from unswayed.losses.elr import ELRLoss
from unswayed.losses.gce import GCELoss
from unswayed.losses.indexed import Indexed
from unswayed.losses.joint import JointLoss
from unswayed.losses.mentornet import MentorNetLoss
from unswayed.losses.psdr import PSDRLoss
from unswayed.losses.sce import SCELoss
from unswayed.losses.sop import SOPLoss
from unswayed.losses.tcr import TCRLoss
from unswayed.losses.temporal_ensembling import TemporalEnsemblingLoss

__all__ = [
    "AutoLoss",
    "BackwardLoss",
    "CoTeachingLoss",
    "DecouplingLoss",
    "ELRLoss",
    "ForwardLoss",
    "GCELoss",
    "HardBootstrapLoss",
    "Indexed",
    "JointLoss",
    "LabelLoss",
    "MentorNetLoss",
    "PSDRLoss",
    "PairLoss",
    "SCELoss",
    "SOPLoss",
    "SoftBootstrapLoss",
    "StatefulLoss",
    "TCRLoss",
    "TemporalEnsemblingLoss",
]
