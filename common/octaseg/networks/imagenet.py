"""The U-Net of the DCDA paper, from segmentation-models-pytorch, and its ImageNet encoder weights."""

from typing import Any

from ..core.errors import UserError


def imagenet_unet(*, encoder: str = "resnet34") -> Any:
    """The network without pretrained weights, so that loading a trained bundle downloads nothing."""
    return _import_library().Unet(encoder, encoder_weights=None, in_channels=1, classes=1)


def with_imagenet_encoder(network: Any, *, encoder: str = "resnet34") -> Any:
    """Load ImageNet weights, downloaded once from Hugging Face. The first kernel is summed over the RGB channels."""
    pretrained = _import_library().encoders.get_encoder(encoder, in_channels=1, weights="imagenet")
    network.encoder.load_state_dict(pretrained.state_dict())
    return network


def _import_library() -> Any:
    try:
        import segmentation_models_pytorch
    except ImportError:
        raise UserError("this network requires an optional library: pip install segmentation-models-pytorch") from None
    return segmentation_models_pytorch
