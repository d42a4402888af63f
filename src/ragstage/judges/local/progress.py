"""A progress bar for the hub's downloads."""

import sys
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

_STEPS = 5
_SMALLEST_SHOWN = 20_000_000


class LineByLineBar(tqdm):
    """Prints a new line at each step, so that it shows in a CI log and above a run's own bar."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Some downloads open a second bar, for the same bytes before they are unpacked.
        self._shown = _STEPS if str(options.get("name")).endswith(".transfer") else 0
        super().__init__(*arguments, **options | {"disable": False})  # type: ignore[no-untyped-call]

    def display(self, *_: Any, **__: Any) -> None:
        step = _STEPS * self.n // self.total if (self.total or 0) >= _SMALLEST_SHOWN else 0
        if step > self._shown:
            self._shown = step
            bar = "#" * (30 * self.n // self.total)
            print(f"  [{bar:-<30}] {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB", file=sys.stderr)

    def close(self) -> None:
        self.display()
