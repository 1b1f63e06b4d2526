"""A small network that shares its weights between cards, so it learns each pattern once."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from easthaven_env import CARD_FEATURES, views

PLACES = 10  # Unseen, seven columns, the foundations and the stock.
MASKED_LOGIT = -1e9  # Finite, so that entropies stay finite too.


class CardNetwork(nn.Module):
    """Observations `[B, 438]` to unmasked logits `[B, 418]` and values `[B]`."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.card = nn.Sequential(nn.Linear(len(CARD_FEATURES) + 1, width), nn.ReLU())
        self.column = nn.Sequential(nn.Linear(width + 2, width), nn.ReLU())
        self.table = nn.Sequential(nn.Linear(width + 5, width), nn.ReLU())
        self.destination = nn.Linear(width, width)
        self.foundation = nn.Linear(width, width)
        self.deal_resign_value = nn.Linear(width, 3)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        parts = views(obs.float())
        # Which column each card lies in: [B, 52, 7].
        inside = one_hot(parts.cards[..., 0].long(), PLACES)[..., 1:8].float()
        face_down = parts.face_down.unsqueeze(-1) / 2
        ranks = (torch.arange(52, device=obs.device) // 4 / 12).expand(len(obs), 52).unsqueeze(-1)
        features = [parts.cards[..., 1:2] / 10, parts.cards[..., 2:], ranks, inside @ face_down]
        cards = self.card(torch.cat(features, -1))

        empty = (parts.lengths == 0).float().unsqueeze(-1)
        columns = self.column(torch.cat([inside.mT @ cards / 4, face_down, empty], -1))
        counts = [parts.foundations / 13, parts.stock.unsqueeze(-1) / 31]
        table = self.table(torch.cat([columns.mean(1), *counts], -1))

        # Action 8 * card + destination scores the match between the two.
        targets = torch.cat([self.destination(columns), self.foundation(table).unsqueeze(1)], 1)
        others = self.deal_resign_value(table)
        return torch.cat([(cards @ targets.mT).flatten(1), others[:, :2]], 1), others[:, 2]


def masked(logits: Tensor, masks: Tensor) -> Tensor:
    return logits.masked_fill(~masks.bool(), MASKED_LOGIT)


def sample(logits: Tensor, masks: Tensor) -> Tensor:
    """Draw allowed actions. Always taking the likeliest tends to dither until the step limit."""
    return torch.distributions.Categorical(logits=masked(logits, masks)).sample()
