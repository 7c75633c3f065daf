"""Train the PSF estimator on simulations.

    python training/train_psf.py src/napari_subpixel/calibrate/psf/network.npz

The network is defined in `napari_subpixel.calibrate.psf.network`, which runs it without PyTorch.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
import torch
from psf_examples import FREQUENCIES, examples
from torch.nn import functional

from napari_subpixel.calibrate.psf.evidence import transposed
from napari_subpixel.calibrate.psf.network import HEADS, run_network

LOT, BATCH, MOST_EDGES = 1000, 96, 144
WIDTHS = {"edge": [64, 64, 17 * HEADS], "head": [128, 96, 14]}
RESTRAINT = 0.002  # squared response below which the solver's prior, and not the PSF, decides
ENOUGH = 0.05  # share of one frame's squared error, below which further gains count for little
HARM = 1.0  # weight of being worse than one frame, enlarged
COVERED = 0.75  # share of the answers whose error the spread should exceed
DROPPED, JITTER = 0.4, 0.02  # the largest share of the edges that is hidden, and the noise on the summary

F = torch.tensor(FREQUENCIES, dtype=torch.float32)
RADII = torch.hypot(F[:, None], F)


def outer(rows, columns):
    return rows[..., :, None] * columns[..., None, :]


def transfers(answer):
    """(examples, kinds, cells, cells), as the PSFs' own `transfer` gives them."""
    optics = outer(*torch.exp(-2 * (torch.pi * answer.sigmas[..., None] * F) ** 2).unbind(2))
    places = torch.arange(-12.0, 13)
    mask = torch.softmax(-0.5 * (places / answer.radius[:, None]) ** 2, 1) @ torch.cos(
        2 * torch.pi * outer(places, F)
    )
    unsharp = 1 + answer.sharpening[:, None, None] * (1 - outer(mask, mask))
    share = (RADII / answer.cutoff[:, None, None]).clamp(max=0.999)
    lens = 2 / torch.pi * (share.acos() - share * (1 - share**2).sqrt())
    pixel = torch.sinc(answer.apertures[..., None] * F)
    return torch.stack([optics[:, 0], optics[:, 1] * unsharp, lens], 1) * outer(pixel, pixel)


def image_error(assumed, power, transfer, recovered, noise):
    """The squared error of a regularised inverse filter for the `assumed` transfer, cell by cell."""
    gain = recovered * assumed / (assumed**2 + RESTRAINT) * (1 + RESTRAINT)
    return (power * (1 - gain * transfer) ** 2 + noise * gain**2).sum((-2, -1))


def losses(weights, batch):
    """What is minimised, and the dB that the answer loses beside the true PSF and beside one frame."""
    edges, present, summary, kinds, *spectra, single = batch
    answer = run_network(torch, weights, edges.float(), present, summary)
    power, transfer, recovered, _ = spectra
    assumed = transfers(answer)
    errors = image_error(assumed, *(part[:, None] for part in spectra))
    best, single = image_error(transfer, *spectra)[:, None], single[:, None]
    lost, harm = ((errors + ENOUGH * single) / (best + ENOUGH * single)).log(), (errors / single).log()
    costs = lost + HARM * harm.clamp(0)
    # Each kind also learns from its own examples, or one that is never taken could never improve.
    own = costs.gather(1, kinds[:, None]).mean() + 0.2 * functional.cross_entropy(answer.scores, kinds)
    loss = (torch.softmax(answer.scores, 1) * costs).sum(1).mean() + 0.15 * own

    taken = torch.arange(len(kinds)), answer.scores.argmax(1)
    # The error of the blur's variance that would change the image as much as the answer's error does.
    assumed, weight = assumed[taken].detach(), power * recovered**2
    wrong = (assumed * (transfer - assumed) / (assumed**2 + RESTRAINT)) ** 2
    passed = (assumed * transfer / (assumed**2 + RESTRAINT) * 2 * (torch.pi * RADII) ** 2) ** 2
    miss = (
        0.5 * ((weight * wrong).sum((1, 2)) / (weight * passed).sum((1, 2)) + 1e-6).log()
        - answer.spread.log()
    )
    loss = loss + 0.1 * torch.maximum(COVERED * miss, (COVERED - 1) * miss).mean()
    return loss, *(10 / np.log(10) * part[taken].detach() for part in (lost, harm))


def as_tensors(found):
    edges = np.zeros((len(found), MOST_EDGES, found[0].edges.shape[1]), np.float16)
    for padded, one in zip(edges, found, strict=True):
        padded[: len(one.edges)] = one.edges[:MOST_EDGES]
    present = np.float32([np.arange(MOST_EDGES) < len(one.edges) for one in found])
    summary, kinds, *rest = (np.array(column) for column in list(zip(*found, strict=True))[1:])
    return [torch.from_numpy(array) for array in (edges, present, summary, kinds, *map(np.float32, rest))]


def turned(batch):
    """The same examples with rows and columns exchanged."""
    edges, present, summary, kinds, *spectra, single = batch
    edges, summary = transposed(edges, summary)
    return edges, present, summary, kinds, *(part.mT for part in spectra), single


def starting_weights(edge_features, summary_features):
    weights = {}
    for name, inputs in (("edge", edge_features), ("head", 17 * HEADS + summary_features)):
        for layer, outputs in enumerate(WIDTHS[name]):
            gain = 0.1 if (name, layer) == ("head", 2) else 1.4
            weights[f"{name}{layer}.weight"] = torch.randn(inputs, outputs) * gain / inputs**0.5
            weights[f"{name}{layer}.bias"], inputs = torch.zeros(outputs), outputs
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def lot(seed, number, cache):
    path = cache and cache / f"{number:03}.pkl"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    found = examples([seed, number], LOT)
    if path:
        path.write_bytes(pickle.dumps(found))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--lots", type=int, default=60, help=f"of {LOT} examples; the first two are held out")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the examples of one seed")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    lots = (as_tensors(lot(options.seed, number, options.cache)) for number in range(options.lots))
    data = [torch.cat(column) for column in zip(*lots, strict=True)]
    weights = starting_weights(data[0].shape[2], data[2].shape[1])
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.12, betas=(0.9, 0.98))
    for step in range(1, options.steps + 1):
        chosen = torch.randint(2 * LOT, len(data[0]), (BATCH,))
        batch = [column[chosen] for column in data]
        # Against learning the examples by heart.
        batch[1] = batch[1] * (torch.rand_like(batch[1]) > DROPPED * torch.rand(BATCH, 1))
        batch[2] = batch[2] + JITTER * torch.randn_like(batch[2])
        optimiser.zero_grad()
        losses(weights, turned(batch) if step % 2 else batch)[0].backward()
        optimiser.param_groups[0]["lr"] = 3e-3 * min(step / 200, 1, (1 - step / options.steps) / 0.7)
        if torch.nn.utils.clip_grad_norm_(weights.values(), 1.0).isfinite():
            optimiser.step()
        if step % (options.steps // 4) == 0:
            for name, start in (("held out", 0), ("trained on", 2 * LOT)):
                with torch.no_grad():
                    _, lost, harm = losses(weights, [column[start : start + 2 * LOT] for column in data])
                harmed = (harm > 0.3).float().mean()
                print(f"step {step}, {name}: {lost.mean():.2f} dB lost, {harmed:.1%} harmed", flush=True)
    np.savez(options.weights, **{name: weight.detach().half().numpy() for name, weight in weights.items()})


if __name__ == "__main__":
    main()
