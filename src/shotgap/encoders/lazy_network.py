"""A module that builds its network only when something needs it. Importing a model's library alone takes seconds."""

from collections.abc import Callable
from typing import Any

from torch import nn

Network = nn.Module | Callable[[], nn.Module]


class LazyNetwork(nn.Module):
    """Reading `network` builds it, and so does whatever lists, moves, saves or loads the weights."""

    network: nn.Module

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._builder: Callable[[], nn.Module] | None = None
        if isinstance(network, nn.Module):
            self.network = network
        else:
            self._builder = network

    def build(self) -> None:
        if (builder := self._builder) is not None:
            self._modules["network"] = builder().train(self.training)
            self._builder = None

    def __getattr__(self, name: str) -> Any:
        if name == "network":
            self.build()
        return super().__getattr__(name)

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        self.build()
        return super().named_modules(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self.build()
        return super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self.build()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self.build()
        super()._load_from_state_dict(*args, **kwargs)
