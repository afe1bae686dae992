"""Feeds a DataLoader from a bucket plan, and records a loop for `memplan diagnose`. It needs PyTorch."""

from memplan.torch._sampler import BucketSampler, PadToBucket
from memplan.torch._watch import watch

__all__ = ["BucketSampler", "PadToBucket", "watch"]
