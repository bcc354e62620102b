from collections.abc import Sequence

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run, flat_gradient, label_loss
from unswayed.methods.registry import register


@register("reweight", "Ren et al. 2018")
class Reweight(Method):
    """Weighs each row by how well its gradient agrees with that of trusted rows."""

    takes_gradients = True

    def __init__(self, run: Run, *, trusted_batch: int = 100) -> None:
        super().__init__(run)
        self.trusted = run.task.trusted_rows("reweight")
        self.trusted_batch = int(require_range("trusted_batch", trusted_batch, 1))

    def logits(self, network: torch.nn.Module, view: Tensor) -> Tensor:
        # The fused attention kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH):
            return network(view)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        network, losses = self.run.networks[0], label_loss(logits[0], batch.labels)
        draw = torch.randperm(len(self.trusted), device=self.trusted.device)[: self.trusted_batch]
        # Batch normalisation cannot take a single row.
        trusted = self.run.batch(self.trusted[draw.repeat(2) if len(draw) == 1 else draw])
        # Copies of the buffers keep this extra pass out of the running batch statistics.
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
        # This pass is outside mixed precision, and features may come in 16 bits.
        view = trusted.views[0]
        trusted_logits = functional_call(network, buffers, view.float() if view.is_floating_point() else view)
        direction = flat_gradient(label_loss(trusted_logits, trusted.labels).mean(), self.trained_weights)
        # The gradient is linear in the rows' weights, so one more derivative gives every row's agreement.
        probe = torch.zeros_like(losses, requires_grad=True)
        gradient = flat_gradient(probe @ losses, self.trained_weights, create_graph=True)
        agreement = torch.autograd.grad(gradient @ direction, probe, retain_graph=True)[0].clamp(min=0)
        return [agreement / agreement.mean().clamp(min=1e-30) * losses]
