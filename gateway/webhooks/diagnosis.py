"""What `wakeline doctor` says of a webhook, from its recorded results. No I/O."""

from collections.abc import Sequence

from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.webhooks import WebhookAbandoned, WebhookDelivered, WebhookFailed
from wakeline.gateway.views.wording import counted
from wakeline.gateway.webhooks.settings import Webhook

RESULTS = (WebhookDelivered.WIRE, WebhookFailed.WIRE, WebhookAbandoned.WIRE)
LATEST = 200
"""How many results are looked at."""
SHOWN = 3


def diagnose(webhook: Webhook, results: Sequence[Envelope]) -> Diagnosis:
    """`results` are newest first."""
    subject = f"{webhook.id} ({webhook.host}, {'signed' if webhook.secret else 'not signed'})"
    lost = [(each, event) for each in results if isinstance(event := each.event, WebhookAbandoned)]
    notes = [f"{_when(each)}: gave up on event {event.position}: {event.error}" for each, event in lost[:SHOWN]]
    notes += [f"and lately on {len(lost) - SHOWN} more"] * (len(lost) > SHOWN)
    if not results:
        return Diagnosis(f"{subject}: nothing has been sent yet")
    match latest := results[0].event:
        case WebhookAbandoned(is_gone=True):
            advice = "it answered 410 Gone, so it is sent nothing more; remove it, or change its url"
        case WebhookAbandoned():
            advice = "its last message was not delivered"
        case WebhookFailed():
            advice = f"a message waits after {counted(latest.failures, 'try', 'tries')}: {latest.error}"
        case _:
            return Diagnosis(f"{subject}: last delivered {_when(results[0])}", notes=notes)
    return Diagnosis(subject, advice=advice, notes=notes)


def _when(envelope: Envelope) -> str:
    return f"{envelope.time:%Y-%m-%d %H:%M} UTC"
