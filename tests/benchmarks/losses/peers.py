"""Other losses, from their own packages, fitted to the bundles' trainer."""

import torch
from libauc.losses import pAUC_CVaR_Loss, pAUC_DRO_Loss
from monai.engines import PrepareBatch
from torchvision.ops import sigmoid_focal_loss


class Focal(torch.nn.Module):
    """torchvision's focal loss, with alpha from the weights (negative, positive)."""

    def __init__(self, gamma, class_weights):
        super().__init__()
        self.gamma, self.alpha = gamma, class_weights[1] / sum(class_weights) if class_weights else -1

    def forward(self, logits, labels):
        return sigmoid_focal_loss(logits[:, 0].float(), labels.float(), self.alpha, self.gamma, "mean")


class LibAUC(torch.nn.Module):
    """A one-way partial-AUC loss of LibAUC on sigmoid scores, as in its tutorials. It needs `WithIndex`."""

    def __init__(self, kind, cases, strength):
        super().__init__()
        if kind == "dro":
            self.loss = pAUC_DRO_Loss(cases, Lambda=strength, device="cpu")
        else:
            self.loss = pAUC_CVaR_Loss(cases, cases, beta=strength, device="cpu")

    def forward(self, logits, target):
        labels, index = target
        return self.loss(logits.float().sigmoid(), labels, index)


class WithIndex(PrepareBatch):
    """Hands the loss each sample's number with its label; LibAUC keeps a state for each positive."""

    def __init__(self, augmentation=None):
        self.augmentation = augmentation

    def __call__(self, batch, device=None, non_blocking=False):
        images = self.augmentation(batch["image"]) if self.augmentation else batch["image"]
        return images, (batch["label"], batch["index"])
