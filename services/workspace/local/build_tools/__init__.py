"""Reads the user's settings that say where a build tool finds its packages. Each module has one tool's allow-list."""

from collections.abc import Mapping
from contextlib import suppress

from wakeline.services.workspace.local.build_tools import bundler, cargo, go, jvm
from wakeline.services.workspace.local.build_tools.settings import BuildSettings
from wakeline.services.workspace.local.user_checkout import UserCheckout


def find_settings(checkout: UserCheckout, environ: Mapping[str, str]) -> BuildSettings:
    settings = BuildSettings(checkout, environ)
    for collect in (
        bundler.collect,
        cargo.collect,
        go.collect,
        jvm.collect_java,
        jvm.collect_maven,
        jvm.collect_gradle,
    ):
        # A setting may name an impossible path: too long, with a NUL, or a loop of links. Its own tool reports that.
        with suppress(OSError, ValueError, RuntimeError):
            collect(settings)
    return settings
