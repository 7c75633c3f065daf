"""Train one of the thorough method's networks through the project's own solver.

    python training/train.py emission

The network is defined in `napari_subpixel.solve.network`, which runs it without PyTorch.
"""

import argparse
from collections import deque
from pathlib import Path

import numpy as np
import torch
from problems import problem
from scenes import emission, scene
from torch import nn
from torch.nn import functional

from napari_subpixel.solve.edge_prior import FORWARDS
from napari_subpixel.solve.guided import ITERATIONS, applied, difference_penalty
from napari_subpixel.solve.image_solver import solve_image
from napari_subpixel.solve.network import BLOCKS, STAGES, run_stage

WIDTH = 48
BATCH, FRESH, POOL = 6, 2, 500  # problems in a step, new ones in a step, and those to choose from
# Each network's cycles: their steps, the learning rate's factor, and the share of emission scenes.
CYCLES = {"pictures": [(24_000, 1.0, 0.0)], "emission": [(20_000, 1.0, 0.35), (10_000, 0.4, 0.92)]}
NEGLIGIBLE = 0.03  # squared error, over a fine pixel's noise variance; or empty tiles would rule the loss
BORDER = 3  # fine pixels that a tile's halo would hide


class Solve(torch.autograd.Function):
    """`Guided.solve` for a batch. Its gradient costs one more solve of the same equations."""

    @staticmethod
    def forward(context, guides, spreads, problems):
        context.saved, corrections = [], []
        for guide, spread, one in zip(
            guides.detach().numpy(), spreads.detach().numpy(), problems, strict=True
        ):
            weights = one.guided.weights(spread)
            corrections.append(one.guided.solve(guide[0], weights))
            context.saved.append((one.guided, weights, spread, corrections[-1] - guide[0]))
        return torch.from_numpy(np.stack(corrections)[:, None])

    @staticmethod
    def backward(context, gradients):
        by_guide, by_spread = [], []
        for gradient, (guided, weights, spread, change) in zip(gradients.numpy(), context.saved, strict=True):
            grid, penalty = guided.grid, difference_penalty(weights, guided.grid)
            adjoint, right_hand_side, departure = grid.zeros(3)
            # Scaled to the size of the equations' own right side, to stay clear of underflow.
            scale = 1 / (guided.unit * (np.abs(gradient).max() + 1e-30))
            grid.crop(right_hand_side)[:], grid.crop(departure)[:] = gradient[0] * scale, change
            solve_image(
                guided.equations,
                adjoint,
                penalty,
                right_hand_side=right_hand_side,
                fewest=ITERATIONS,
                most=ITERATIONS,
            )
            adjoint /= scale
            by_guide.append(grid.crop(applied(penalty, adjoint)))
            products = np.stack(
                [difference(adjoint, step) * difference(departure, step) for step in FORWARDS]
            )
            by_spread.append(grid.crop(2 * products * weights) / spread)
        return torch.from_numpy(np.stack(by_guide)[:, None]), torch.from_numpy(np.stack(by_spread)), None


def difference(image, step):
    return image - np.roll(image.ravel(), -(step[0] * image.shape[1] + step[1])).reshape(image.shape)


def convolution(inputs, outputs, gain):
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.normal_(layer.weight, std=gain / np.sqrt(9 * inputs))
    return layer


class Stage(nn.Module):
    """The kernels of one stage."""

    def __init__(self):
        super().__init__()
        self.enter = convolution(24, WIDTH, 0.7)
        self.inner = nn.ModuleList(convolution(WIDTH, WIDTH, gain) for gain in (1.4, 0.4) * BLOCKS)
        self.leave = convolution(WIDTH, 24, 0.01)


def restore(stages, problems):
    """Each stage's correction, and the error that the last one expects."""
    picture, scale, correction = (
        torch.from_numpy(np.stack(arrays)[:, None])
        for arrays in zip(
            *((one.guided.picture, one.guided.scale, one.first) for one in problems), strict=True
        )
    )
    conditions = functional.avg_pool2d(
        torch.from_numpy(np.stack([one.guided.conditions for one in problems])), 2
    )
    guide, state, corrections = torch.zeros_like(picture), 0, []

    def convolve(planes, name):
        with torch.autocast("cpu", torch.bfloat16):
            return stages.get_submodule(name)(planes.contiguous(memory_format=torch.channels_last)).float()

    for stage in range(STAGES):
        inputs = picture, correction, guide, scale, conditions
        (guide, spreads, error), state = run_stage(torch, convolve, stage, inputs, state)
        correction = Solve.apply(guide, spreads, problems)
        corrections.append(correction)
    return corrections, error


def losses(stages, problems):
    """What is minimised, and the gain over the default method in dB."""
    corrections, expected = restore(stages, problems)
    inside = (..., slice(BORDER, -BORDER), slice(BORDER, -BORDER))
    answers = torch.from_numpy(np.stack([one.answer for one in problems])[:, None])[inside]
    known, answers = answers.isfinite(), answers.nan_to_num()
    errors = [(correction[inside] - answers) * known for correction in corrections]
    before, *after = (part.square().mean((1, 2, 3)) + NEGLIGIBLE for part in (answers, *errors))
    ratios = [square / before for square in after]
    surprise = (errors[-1].detach().abs() / expected[inside] + expected[inside].log()) * known
    loss = ratios[-1].sqrt().mean() + 0.05 * sum(ratio.sqrt().mean() for ratio in ratios[:-1])
    return loss + 0.02 * surprise.mean(), -10 * ratios[-1].detach().log10().mean().item()


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024). PyTorch's own takes no convolutions."""

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self):
        [group] = self.param_groups
        gradients = torch.stack([weight.grad.flatten(1) for weight in group["params"]])
        momentum = group.setdefault("momentum", torch.zeros_like(gradients)).lerp_(gradients, 0.07)
        update = gradients.lerp(momentum, 0.93)
        update = (update / (update.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
        for _ in range(5):
            gram = update @ update.mT
            update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
        for weight, change in zip(group["params"], update, strict=True):
            weight.mul_(1 - 0.02 * group["lr"]).sub_(change.view(weight.shape), alpha=group["lr"])


def endless_problems(rng, emission_share):
    def draw():
        glows = rng.random() < emission_share
        return emission(rng) if glows else scene(rng), glows

    scenes = deque((draw() for _ in range(30)), 150)
    while True:
        scenes.append(draw())
        for _ in range(12):
            yield problem(*scenes[rng.integers(len(scenes))], rng)


def train(stages, cycle, seed, path):
    """The weights go to `path` every 200 steps."""
    (steps, pace, emission_share), rng = cycle, np.random.default_rng(seed)
    optimisers = {
        Muon([weight for stage in stages for weight in stage.inner.parameters()]): 0.014,
        Muon([stage.enter.weight for stage in stages]): 0.01,
        torch.optim.Adam([stage.leave.weight for stage in stages], betas=(0.9, 0.98)): 5e-4,
    }
    source = endless_problems(rng, emission_share)
    pool = deque((next(source) for _ in range(60)), POOL)
    gains = []
    for step in range(1, steps + 1):
        pool.extend(next(source) for _ in range(FRESH))
        loss, gain = losses(stages, [pool[index] for index in rng.integers(len(pool), size=BATCH)])
        stages.zero_grad()
        loss.backward()
        gains.append(gain)
        if nn.utils.clip_grad_norm_(stages.parameters(), 1.0).isfinite():
            for optimiser, rate in optimisers.items():
                optimiser.param_groups[0]["lr"] = pace * rate * min(step / 40, 1, (1 - step / steps) / 0.9)
                optimiser.step()
        if step % 200 == 0 or step == steps:
            np.savez(
                path,
                **{name: weight.half().numpy() for name, weight in stages.state_dict().items()},
            )
            print(f"step {step}: {np.mean(gains):+.2f} dB", flush=True)
            gains.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network", choices=CYCLES)
    parser.add_argument("--folder", type=Path, default=Path("src/napari_subpixel/solve"))
    parser.add_argument(
        "--first", type=int, default=0, help="the cycle to go on from, with the saved weights"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    stages = nn.ModuleList(Stage() for _ in range(STAGES)).to(memory_format=torch.channels_last)
    path = options.folder / f"{options.network}.npz"
    for number, cycle in list(enumerate(CYCLES[options.network]))[options.first :]:
        if number:
            stages.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(path).items()})
        train(stages, cycle, options.seed + number, path)


if __name__ == "__main__":
    main()
