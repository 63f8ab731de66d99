"""Targets and knowledge for tests, with nothing taken from the machine that runs them."""

from mlpin.machine.model import TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.knowledge import Knowledge

SHIPPED = Knowledge()


def target(*gpus, python="3.11", platform="linux", **options):
    return resolve_target(TargetOptions(gpu=gpus, platform=platform, **options), python, detect_gpu=False)
