"""Running `mgrc` from a benchmark."""

import io
import json
import tempfile
from contextlib import redirect_stdout
from typing import Any

from mgrc_hw.cli import main


def mgrc_json(*arguments: object) -> dict[str, Any]:
    """The command's `--json` result. It runs in this process, and its folder is thrown away."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as output:
        try:
            main([*map(str, arguments), "--json", "--no-report", "--out", folder])
        except SystemExit as exit_:
            if exit_.code:
                raise
    return dict(json.loads(output.getvalue()))
