"""One module a paper, named after its first author.

Each exports `reproduce(*, quick: bool, seed: int) -> dict`, a JSON-ready result. The module of the
same name in `report.papers` exports `TITLE`, `comparison(result) -> Table`, with the paper's
figures beside ours, and `sections(result) -> list[Section]`.
"""

import importlib
import pkgutil
from typing import Any

from mgrc_hw.errors import BadInput, unknown


def reproduce(paper: str | None, quick: bool, seed: int) -> dict[str, Any]:
    """The results of one paper or of all, with notes on any that had to be left out."""
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if paper is not None and paper not in known:
        raise unknown("paper", paper, known)
    results, left_out = {}, []
    for name in [paper] if paper else known:
        try:
            module = importlib.import_module(f"{__name__}.{name}")
        except BadInput as missing_extra:
            if paper:
                raise
            left_out.append(f"{name} is left out. {missing_extra}")
        else:
            results[name] = module.reproduce(quick=quick, seed=seed)
    return {"quick": quick, "seed": seed, "papers": results, "notes": left_out}
