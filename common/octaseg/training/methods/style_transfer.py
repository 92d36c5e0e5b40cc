"""The losses and optimizers of DRST, the style transfer network of DCDA."""

import copy
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...networks.drst import DOMAINS, SOURCE, TARGET, Drst
from ...networks.residual import initialise_convolutions
from ..losses import compute_adversarial_loss, compute_discriminator_loss, compute_gaussian_kl
from ..optimizers import clip_gradients
from . import Losses, Update
from .adaptation import build_adam

CONTENT_LEARNING_RATE_FACTOR = 0.4  # of the content discriminator, relative to the other networks
CONTENT_MAX_GRADIENT_NORM = 5.0


class StyleTransfer(nn.Module):
    """Each domain has one discriminator for translations with an encoded style and one for those with a random style.

    The first `crops` crops of each domain are translated; the last `crops` are the second discriminator's real
    examples. The defaults are the published loss weights. The structure loss is not in the paper: it preserves vessel
    positions, and `sign` is -1 if the vessel polarity differs between the domains, else 1.
    """

    def __init__(
        self,
        *,
        drst: Drst,
        discriminator: nn.Module,
        content_discriminator: nn.Module,
        sign: int,
        crops: int = 1,
        learning_rate: float = 1e-4,
        weight_decay: float = 1e-4,
        initial_sd: float | None = 0.02,
        cycle_weight: float = 10.0,
        reconstruction_weight: float = 10.0,
        style_kl_weight: float = 0.01,
        content_size_weight: float = 0.01,
        style_regression_weight: float = 10.0,
        mode_seeking_weight: float = 1.0,
        structure_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.drst, self.content_discriminator, self.sign, self.crop_count = drst, content_discriminator, sign, crops
        # The two discriminator lists; their attribute names are state-dict keys.
        self.encoded_judges = nn.ModuleList(copy.deepcopy(discriminator) for _ in DOMAINS)
        self.random_judges = nn.ModuleList(copy.deepcopy(discriminator) for _ in DOMAINS)
        initialise_convolutions(self, initial_sd)
        self.loss_weights = {
            "cycle": cycle_weight,
            "reconstruction": reconstruction_weight,
            "style_kl": style_kl_weight,
            "content_size": content_size_weight,
            "style_regression": style_regression_weight,
            "mode_seeking": mode_seeking_weight,
            "structure": structure_weight,
        }
        groups = {
            "discriminators": ([*self.encoded_judges.parameters(), *self.random_judges.parameters()], 1),
            "content_discriminator": (content_discriminator.parameters(), CONTENT_LEARNING_RATE_FACTOR),
            "translator": (drst.parameters(), 1),
            "content_path": (drst.get_content_parameters(), 1),
        }
        self.optimizers = {
            name: build_adam(parameters, learning_rate * factor, betas=(0.5, 0.999), weight_decay=weight_decay)
            for name, (parameters, factor) in groups.items()
        }
        self.optimizers["content_discriminator"].register_step_pre_hook(
            lambda optimizer, *_: clip_gradients(optimizer, CONTENT_MAX_GRADIENT_NORM)
        )
        self.preview_images: dict[str, Tensor] = {}

    def build_content_update(self, crops: Sequence[Tensor], learning_rate_factor: float) -> Update:
        with torch.no_grad():
            contents = [self.drst.encode_content(crops[d][: self.crop_count], d) for d in DOMAINS]
        return self._build_content_discriminator_update(contents, learning_rate_factor)

    def generate_updates(self, crops: Sequence[Tensor], learning_rate_factor: float) -> Iterator[Update]:
        """All lists are indexed by domain: `fakes[d]` has the style of domain d and the content of the other."""
        drst, count = self.drst, self.crop_count
        images = [domain_crops[:count] for domain_crops in crops]
        contents = [drst.encode_content(images[d], d) for d in DOMAINS]
        distributions = [drst.encode_style_distribution(images[d], d) for d in DOMAINS]
        styles = [drst.sample_style(*distribution) for distribution in distributions]
        outputs = [
            drst.generate_image(torch.cat([contents[1 - d], contents[d]]), styles[d].repeat(2, 1), d) for d in DOMAINS
        ]
        fakes, reconstructions = [output[:count] for output in outputs], [output[count:] for output in outputs]
        random_styles = torch.randn(2 * count, drst.style_size, device=images[0].device)  # two per crop

        with torch.no_grad():
            random_fakes = self._apply_random_styles(contents, random_styles)
        loss = sum(compute_discriminator_loss(self.encoded_judges[d], images[d], fakes[d])[0] for d in DOMAINS) + sum(
            2 * compute_discriminator_loss(self.random_judges[d], crops[d][-count:], random_fakes[d])[0]
            for d in DOMAINS
        )
        yield Update({"discriminators": torch.as_tensor(loss)}, self.optimizers["discriminators"], learning_rate_factor)
        yield self._build_content_discriminator_update(contents, learning_rate_factor)

        cycles = drst(fakes)
        terms = [
            {
                "encoded_adversarial": compute_adversarial_loss(self.encoded_judges[d](fakes[d]), 1),
                "content_adversarial": compute_adversarial_loss(self.content_discriminator(contents[d]), 0.5),
                "cycle": functional.l1_loss(cycles[d], images[d]),
                "reconstruction": functional.l1_loss(reconstructions[d], images[d]),
                "style_kl": compute_gaussian_kl(*distributions[d]).sum(dim=1).mean(),
                "content_size": contents[d].float().square().mean(),
                "structure": compute_structure_loss(images[1 - d], fakes[d], self.sign),
            }
            for d in DOMAINS
        ]
        self.preview_images = build_translation_previews(images, fakes, cycles)
        yield Update(self._combine_terms(terms), self.optimizers["translator"], learning_rate_factor)

        # Recomputed, because the previous update changed the weights.
        random_fakes = self._apply_random_styles([drst.encode_content(images[d], d) for d in DOMAINS], random_styles)
        terms = [self._compute_random_style_terms(random_fakes[d], random_styles, d) for d in DOMAINS]
        yield Update(self._combine_terms(terms), self.optimizers["content_path"], learning_rate_factor)

    def _apply_random_styles(self, contents: Sequence[Tensor], random_styles: Tensor) -> list[Tensor]:
        return [self.drst.generate_image(torch.cat([contents[1 - d]] * 2), random_styles, d) for d in DOMAINS]

    def _compute_random_style_terms(self, fakes: Tensor, styles: Tensor, domain: int) -> Losses:
        (first, second), (first_style, second_style) = fakes.chunk(2), styles.chunk(2)
        diversity = functional.l1_loss(first, second) / functional.l1_loss(first_style, second_style)
        return {
            "random_adversarial": 2 * compute_adversarial_loss(self.random_judges[domain](fakes), 1),
            "style_regression": functional.l1_loss(self.drst.encode_style_distribution(first, domain)[0], first_style),
            "mode_seeking": 1 / (diversity + 1e-5),
        }

    def _build_content_discriminator_update(self, contents: Sequence[Tensor], learning_rate_factor: float) -> Update:
        loss, _ = compute_discriminator_loss(self.content_discriminator, contents[TARGET], contents[SOURCE])
        return Update({"content_discriminator": loss}, self.optimizers["content_discriminator"], learning_rate_factor)

    def _combine_terms(self, terms: Sequence[Losses]) -> Losses:
        weights = {name: self.loss_weights.get(name, 1.0) for name in terms[0]}
        return {name: weight * (terms[0][name] + terms[1][name]) for name, weight in weights.items() if weight}


def compute_structure_loss(image: Tensor, translation: Tensor, sign: float) -> Tensor:
    """One minus `sign` times the correlation of the two images, band-passed at the scale of vessels."""
    bands = []
    for pixels in (image, translation):
        fine = functional.avg_pool2d(pixels.float(), 4, stride=2)
        bands.append((fine - functional.avg_pool2d(fine, 7, stride=1, padding=3, count_include_pad=False)).flatten())
    return 1 - sign * functional.cosine_similarity(bands[0], bands[1], dim=0)


def build_translation_previews(images: list[Tensor], fakes: list[Tensor], cycles: list[Tensor]) -> dict[str, Tensor]:
    """For each domain: its images, their translations and their cycles, concatenated horizontally."""
    return {
        f"{name}_translation_cycle": torch.cat([images[d], fakes[1 - d], cycles[d]], dim=3).detach().float()
        for d, name in enumerate(("source", "target"))
    }
