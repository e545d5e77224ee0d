"""`to_torch()`. A trainer is adapted whether it is imported before this package or after."""

from wrapt import register_post_import_hook

from feedline._interop.torch.dataset import TorchDataset
from feedline._interop.torch.trainers import accelerate, lightning

__all__ = ["TorchDataset"]

register_post_import_hook(accelerate.adapt, "accelerate")
register_post_import_hook(lightning.adapt, "lightning.pytorch")
register_post_import_hook(lightning.adapt, "pytorch_lightning")
