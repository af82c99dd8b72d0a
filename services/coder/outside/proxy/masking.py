"""Masks the secrets in a request, one string at a time, so that the provider's cache still knows its start.

No value is put back into a reply. If the agent writes a mask to a file, the workspace restores it from that file.
"""

import json
from typing import Any

from wakeline.contracts.agent import SYSTEM_LABEL
from wakeline.contracts.masks import MASKS
from wakeline.event_store.secrets import Secrets, each_text
from wakeline.services.coder.outside.proxy.admission import is_a_link, is_a_models, plain
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN, IMAGE_TOKENS
from wakeline.services.kit.models.call import Json

MASKS_NOTE = (
    f"\n\n{SYSTEM_LABEL} Secrets are masked above, but not in files, so an edit or a patch that quotes a mask will not "
    "match. Quote only the text beside it, or use sed. If you rewrite a file, keep its masks: the values are put back."
)
_PROSE = ("text", "content", "output")
_NAMES = ("model", "id", "callid", "tooluseid", "toolcallid", "promptcachekey")
_SEALED = ("signature", "thoughtsignature", "encryptedcontent")


def masked(body: Json, secrets: Secrets) -> Json:
    """Some agents give a tool's result as JSON in a string, where a value has escapes."""
    escaped = secrets.including(map(_escaped, secrets.values))
    escaped.hide({_escaped(value): mask for value, mask in secrets.hidden.items()})
    return _masked_fields(body, escaped)


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


def _masked_fields(holder: Json, secrets: Secrets) -> Json:
    return {name: _masked(holder, name, secrets) for name in holder}


def _masked(holder: Json, name: str, secrets: Secrets) -> Any:
    def change(value: Any) -> Any:
        if isinstance(value, list):
            return [change(item) for item in value]
        if isinstance(value, dict):
            # What a model wrote is signed, and a token in it is a dummy, since the model was shown no real one.
            return each_text(value, secrets.mask_known) if is_a_models(value) else _masked_fields(value, secrets)
        if not isinstance(value, str):
            return value
        is_opaque = _is_media(holder, name) or plain(name) in _SEALED + _NAMES
        return secrets.mask_known(value) if is_opaque else _shown(name, value, secrets)

    value = holder[name]
    if name == "response" and isinstance(value, dict):  # A tool's result, whose fields mean nothing to Gemini.
        return each_text(value, lambda text: _shown("output", text, secrets))
    return change(value)


def _shown(name: str, text: str, secrets: Secrets) -> str:
    """A conversation that is loaded again is masked already, and must come out as it did before."""
    shown = secrets.mask(text)
    return shown + MASKS_NOTE if name in _PROSE and MASKS.search(shown) else shown


def _is_media(holder: Json, name: str) -> bool:
    is_encoded = name == "data" and holder.get("type") != "text"
    return isinstance(holder[name], str) and (is_encoded or is_a_link(name))


def estimated_tokens(value: Any) -> int:
    """For a provider that gives no count. An image does not count by its bytes."""
    if isinstance(value, dict):
        sizes = (
            IMAGE_TOKENS if _is_media(value, name) else 1 + estimated_tokens(item)
            for name, item in value.items()
            if plain(name) not in _SEALED
        )
        return sum(sizes)
    return sum(map(estimated_tokens, value)) if isinstance(value, list) else len(str(value)) // CHARS_PER_TOKEN
