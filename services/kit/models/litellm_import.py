"""The one place that imports litellm, which reads its settings as it is imported."""

import asyncio
import logging
import os
import threading
import warnings
from functools import cache
from typing import Any

from wakeline.event_store.imports import import_large

BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
_importing = threading.Lock()
_LEFT_EARLY = "Rust execution closed"
"""What a stream of litellm's leaves behind when its reader is cancelled."""


@cache
def import_litellm() -> Any:
    """The import takes seconds, so only code that is about to call a model pays for it."""
    with _importing:
        for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):  # Otherwise it downloads them.
            os.environ.setdefault(f"LITELLM_LOCAL_{table}", "True")
        # Otherwise it copies the whole history after each call, for loggers that Wakeline does not use.
        os.environ.setdefault("MAX_BASE64_LENGTH_FOR_LOGGING", "0")
        os.environ["LITELLM_MODE"] = "PRODUCTION"  # Otherwise it loads .env, which may be an untrusted repository's.
        litellm: Any = import_large("litellm")
        litellm.suppress_debug_info = True
        litellm.disable_hf_tokenizer_download = True
        litellm.REPEATED_STREAMING_CHUNK_LIMIT = 100_000  # A table's rule can be the same token a hundred times.
        # Otherwise a reply that ended for one of these reasons passes for a whole one.
        litellm.litellm_core_utils.core_helpers._FINISH_REASON_MAP.update(zip(BROKEN_OFF, BROKEN_OFF, strict=True))
        # Whatever matters in these is also raised, and recorded. They would reach the user's terminal, unmasked.
        for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
            logging.getLogger(name).disabled = True
        logging.getLogger("asyncio").addFilter(lambda record: _LEFT_EARLY not in record.getMessage())
        warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")
        return litellm


@cache
def import_litellm_meanwhile() -> None:
    """For a session that will need it, and has other things to wait for first."""
    threading.Thread(target=import_litellm).start()


@cache
def import_litellm_after(seconds: float) -> None:
    asyncio.get_running_loop().call_later(seconds, import_litellm_meanwhile)


async def litellm_imported() -> None:
    if not import_litellm.cache_info().currsize:
        await asyncio.to_thread(import_litellm)
