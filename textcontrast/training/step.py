"""The one training step: gradient caching (Gao et al. 2021) over blocks of similar length."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from textcontrast.machine import process_count, process_rank
from textcontrast.model.network import Network
from textcontrast.model.packed import to_device
from textcontrast.model.tokens import Ids, Tokens, plan_blocks
from textcontrast.training import processes
from textcontrast.training.memory import Chunking


def compute_gradients(
    network: Network,
    tokens: Tokens,
    rows: Ids,
    loss_of: Callable[[Tensor], Tensor],
    chunking: Chunking,
    seed: list[int],
) -> Tensor:
    """Leave the gradient of `loss_of(the vectors of rows)` in the network's parameters, and return that loss."""
    device = network.device
    unique, places = np.unique(rows, return_inverse=True)
    lengths = tokens.lengths[unique]
    share = np.argsort(lengths, kind="stable")[process_rank() :: process_count()]
    blocks = [share[block] for block in plan_blocks(lengths[share], chunking.block_tokens, network.padding)]
    seeds = np.random.default_rng([*seed, process_rank()]).integers(1 << 62, size=len(blocks))
    sizes = [lengths[block].sum() if network.packed else lengths[block].max() * len(block) for block in blocks]
    still_to_come = np.cumsum(sizes[::-1])[::-1]

    def embed(number: int) -> Tensor:
        _seed(device, int(seeds[number]))  # the second pass replays the first one's dropout
        return network(tokens.block(unique[blocks[number]]))

    # Each process fills in its own rows, so a sum gathers them however unevenly they are shared.
    vectors = next(network.parameters()).new_zeros(len(unique), network.dimension)
    graphs = {}
    for number, block in enumerate(blocks):
        with torch.set_grad_enabled(bool(still_to_come[number] <= chunking.kept_tokens or number == len(blocks) - 1)):
            part = embed(number)
        vectors[to_device(block, device)] = part.detach()
        if part.requires_grad:
            graphs[number] = part
    processes.add_up([vectors])

    # Every process computes the whole loss, and so knows the gradient of its own rows.
    loss = loss_of(torch.nn.functional.embedding(to_device(places, device), vectors.requires_grad_()))
    [gradient] = torch.autograd.grad(loss, vectors)
    for number in reversed(range(len(blocks))):
        part = graphs.pop(number) if number in graphs else embed(number)
        part.backward(gradient[to_device(blocks[number], device)])
    if process_count() > 1:
        for parameter in network.trained_parameters():
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        processes.add_up(p.grad for p in network.trained_parameters() if p.grad is not None)
    return loss.detach()


@torch.no_grad()
def embed_rows(network: Network, tokens: Tokens) -> Tensor:
    """Every text's vector, with the work shared among the processes."""
    share = np.arange(len(tokens.lengths))[process_rank() :: process_count()]
    vectors = next(network.parameters()).new_zeros(len(tokens.lengths), network.dimension)
    for block in plan_blocks(tokens.lengths[share], network.block_tokens, network.padding):
        vectors[to_device(share[block], network.device)] = network(tokens.block(share[block]))
    processes.add_up([vectors])
    return vectors


def _seed(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
