"""Reads each build tool's settings. Everything here blocks."""

from collections.abc import Mapping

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
        collect(settings)
    return settings
