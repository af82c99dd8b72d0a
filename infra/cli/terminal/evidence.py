"""The old tests that a change alters, each with its diff."""

from rich.console import Console
from rich.syntax import Syntax

from wakeline.cli.terminal.screen import one_line, styled
from wakeline.contracts.evidence import Evidence
from wakeline.gateway.views.wording import expectation_heading, plain


def show_expectations(console: Console, evidence: Evidence | None) -> None:
    for changed in evidence.changed_expectations if evidence else ():
        console.print(styled(f"\n{one_line(expectation_heading(changed), 1000)}", "bold"), soft_wrap=True)
        console.print(Syntax("", "diff", theme="ansi_dark").highlight(plain(changed.diff)), soft_wrap=True, end="")
