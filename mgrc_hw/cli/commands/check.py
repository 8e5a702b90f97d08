from mgrc_hw.cli.options import Bench, Json


def command(bench: Bench = None, json: Json = False) -> None:
    """First contact with a bench: identity, loopback, latency, noise and parking."""
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.check import check_bench, require_passed
    from mgrc_hw.report.brief import report_check

    findings = check_bench(lambda: open_device(bench))
    present(report_check(findings), json)
    require_passed(findings)
