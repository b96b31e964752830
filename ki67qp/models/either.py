"""A model whose kind is not known beforehand."""

from pathlib import Path

from .full import Model, model_from
from .session import Session
from .stage import StageModel, stage_model_from


def checked(path: Path, content: bytes) -> Model | StageModel:
    """Load a model of any kind, with the trial run that scoring starts with."""
    is_stage = "kind" in Session.of(path, content).stated
    return (stage_model_from if is_stage else model_from)(path, content)
