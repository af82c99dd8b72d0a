import json
import logging
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.collector import collecting
from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.telemetry.logs import about_session, logging_as_json
from wakeline.launcher.telemetry.spans import Span
from wakeline.launcher.telemetry.tracing import Telemetry


def test_a_log_line_is_json_with_its_session_and_no_secret(capsys):
    secret = 'pass"word\\é-123'
    with logging_as_json("coder", Secrets([secret])), about_session("s1"):
        logging.getLogger("asyncio").warning("returning true from eof_received() has no effect when using ssl")
        logging.getLogger("wakeline.test").error("one\ntwo %s", secret, exc_info=ValueError(secret))

    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["service"], line["session_id"]) == ("error", "coder", "s1")
    assert (line["message"], line["exception"]) == ("one\ntwo [secret]", "ValueError: [secret]")


def test_opentelemetry_is_not_imported_when_it_is_off():
    program = """
import asyncio, sys
from wakeline.launcher.worker import Telemetry
async def main():
    async with Telemetry().exporting(False):
        sys.exit(bool({"opentelemetry.trace", "opentelemetry.sdk", "prometheus_client"} & sys.modules.keys()))
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only protocol is http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector", "must start with http"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
    ],
)
async def test_a_setting_that_would_lose_every_span_is_refused(name, value, words, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(Refused, match=words):
        async with Telemetry().exporting(True):
            pass


async def test_a_sampler_keeps_or_drops_a_trace_whole(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "staging")
    now, telemetry = datetime.now(UTC), Telemetry()
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        async with telemetry.exporting(True):
            (export,) = telemetry.listeners
            for name, trace_id in (("kept", 1), ("dropped", 2**64 - 1)):
                export(Span(name, trace_id, 2, 1, "coder", now, now))
                export(Span(name, trace_id, 1, None, "conductor", now, now))

    assert [(span.service, span.name) for span in collector.spans] == [
        ("staging-coder", "kept"),
        ("staging-conductor", "kept"),
    ]
