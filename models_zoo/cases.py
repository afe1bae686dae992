"""The models of examples/."""

import itertools

import torch
import transformers
from recipe import Input, Positional, Recipe

VOCABULARY, EMBEDDING_WIDTH = 400_000, 300


class SmallClassifier(torch.nn.Sequential):
    """1.6 MB of weights."""

    def __init__(self) -> None:
        widths = [3, 16, 32, 64, 128, 256]
        stages = [
            part
            for before, after in itertools.pairwise(widths)
            for part in (torch.nn.Conv2d(before, after, 3, stride=2, padding=1), torch.nn.ReLU())
        ]
        super().__init__(*stages, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(256, 10))


class TextCnn(torch.nn.Module):
    """Its word vectors are float64, as they are when they come from a NumPy array."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, EMBEDDING_WIDTH, dtype=torch.float64)
        self.filters = torch.nn.ModuleList(torch.nn.Conv2d(1, 100, (words, EMBEDDING_WIDTH)) for words in (3, 4, 5))
        self.classes = torch.nn.Linear(300, 2)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        vectors = self.embedding(tokens).float().unsqueeze(1)
        return self.classes(torch.cat([conv(vectors).relu().amax((2, 3)) for conv in self.filters], 1))


def detr_model() -> torch.nn.Module:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    return transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, num_labels=91))


DETR_INPUTS = (
    Input("pixel_values", ("batch", 3, "height", "width")),
    Input("pixel_mask", ("batch", "height", "width"), fill=1),
)
# All that the Trainer gets back, and keeps.
DETR_OUTPUTS = ("logits", "pred_boxes", "last_hidden_state", "encoder_last_hidden_state")

CASES = {
    "small_classifier": Recipe(SmallClassifier, [Input("image", (1, 3, 224, 224))], ("logits",), {}),
    "text_cnn": Recipe(TextCnn, [Input("tokens", ("batch", "seq"), fill=1)], ("logits",), {"batch": 2, "seq": 14}),
    "detr_evaluation": Recipe(
        lambda: Positional(detr_model(), DETR_INPUTS, DETR_OUTPUTS),
        DETR_INPUTS,
        DETR_OUTPUTS,
        {"batch": 2, "height": 450, "width": 610},
    ),
}
