"""Loopback servers in each provider's own wire format, which refuse what that provider refuses.

They are written from the providers' documentation, the types of their SDKs and their users' error reports, and share
no code with the model client. They take the scripts that `ScriptedModel` takes:

    with Anthropic(Crew({"T1": [write("a", "b"), finish()]}), context_window=20_000) as server:
        ...  # Point the client at `server.url` with `server.key`, or set the variables in `server.environment`.
    assert server.refusals == server.altered == []

- `requests` holds every request. `body` is as it was sent, and `messages`, `turn`, `last`, `text`, `tools` and `images`
  read the same in every format. A refused request never reaches the script.
- `refusals` holds the message of each refusal.
- `altered` holds the replies that came back to their model changed in a way that the provider lets pass, such as
  without their reasoning.
- The rules follow the version in the model's name, and a name in `retired` is not found.
- Replies reason whenever the real model would. `Answer.thinking` sets the words, and an answer with neither text nor
  calls is only reasoning.
- `finish_reason` is "length" or "content_filter", and `usage` has `prompt_tokens` and `completion_tokens`, in every
  format. After "content_filter", whose explanation is `error`, that model refuses the rest of that conversation.
"""

from tests.support.providers.anthropic import Anthropic
from tests.support.providers.chat import DeepSeek, OpenAIChat, OpenRouter
from tests.support.providers.gemini import Gemini
from tests.support.providers.responses import OpenAIResponses

__all__ = ["Anthropic", "DeepSeek", "Gemini", "OpenAIChat", "OpenAIResponses", "OpenRouter"]
