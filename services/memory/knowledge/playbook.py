"""The curator: turns a task's insights into a few changes to the playbook, so that no model ever rewrites it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from wakeline.contracts.base import digest_of
from wakeline.contracts.memory import Bullet, BulletChange, Memory, PlaybookCurated
from wakeline.contracts.tools.submissions import Insight, PlaybookSection, SubmitReflection
from wakeline.services.memory.knowledge import text_rules
from wakeline.services.memory.knowledge.fold import Knowledge
from wakeline.services.memory.knowledge.patterns import confidence

MAX_BULLETS = 100
HARMFUL_FAILURES = 3
MAX_RELATED = 5
TITLES: dict[PlaybookSection, str] = {
    "coding_style": "Coding style",
    "architecture_decisions": "Architecture decisions",
    "shared_insights": "Shared insights",
}


def curate(knowledge: Knowledge, record: Memory, reflection: SubmitReflection, problem: str | None) -> PlaybookCurated:
    bullets = {bullet.bullet_id: bullet for bullet in knowledge.playbook(record.project)}
    changes = {change.bullet_id: change for change in _removals(bullets, reflection.disproved)}
    # Retired bullets are known too, so that a harmful one does not come back with clean counts.
    known = {each.bullet_id: each.text for each in knowledge.bullets.values() if each.project == record.project}
    for insight in reflection.insights:
        if (change := _change(insight, record.project, bullets, known)) and change.bullet_id not in changes:
            changes[change.bullet_id] = change
            known[change.bullet_id] = change.text
    growth = sum({"add": 1, "change": 0, "remove": -1}[change.action] for change in changes.values())
    spare = [bullet for bullet in best_first(list(bullets.values())) if bullet.bullet_id not in changes]
    evicted = [_as("remove", bullet, "the playbook is full") for bullet in reversed(spare) if not bullet.edited_by]
    return PlaybookCurated(
        memory_id=record.memory_id,
        project=record.project,
        task_id=record.task_id if record.session_id else None,
        insights=tuple(insight.text for insight in reflection.insights),
        related=tuple(bullet.bullet_id for bullet in _related(list(bullets.values()), record)),
        changes=(*changes.values(), *evicted[: max(len(bullets) + growth - MAX_BULLETS, 0)]),
        problem=problem,
    )


def is_harmful(bullet: Bullet) -> bool:
    return bullet.failed >= HARMFUL_FAILURES and bullet.failed > 2 * bullet.passed


def best_first(bullets: Sequence[Bullet]) -> list[Bullet]:
    """By the share of its tasks that passed, which starts at a half. Of equals, the newer comes first."""
    return sorted(bullets, key=lambda each: (confidence(each.passed, each.failed), each.created_at), reverse=True)


def markdown(bullets: Sequence[Bullet]) -> str:
    blocks = ["# Playbook"]
    for section, title in TITLES.items():
        lines = [f"- {_as_text(bullet.text)}" for bullet in bullets if bullet.section == section]
        blocks += [f"## {title}", "\n".join(lines) or "Nothing yet."]
    return "\n\n".join(blocks) + "\n"


def _as_text(text: str) -> str:
    """A bullet is a model's text, so it may bring no markup, link or image."""
    return "".join(f"\\{mark}" if mark in "\\<[]#`" else mark for mark in " ".join(text.split()))


def _removals(bullets: dict[str, Bullet], disproved: Sequence[str]) -> Iterator[BulletChange]:
    for bullet in (each for each in bullets.values() if not each.edited_by):
        if is_harmful(bullet):
            yield _as("remove", bullet, f"{bullet.failed} of its {bullet.failed + bullet.passed} tasks failed")
        elif bullet.bullet_id in disproved:
            yield _as("remove", bullet, "a task showed it to be wrong")


def _change(insight: Insight, project: str, bullets: dict[str, Bullet], known: dict[str, str]) -> BulletChange | None:
    text = " ".join(insight.text.split())
    alike = text_rules.first_duplicate(text, known.items())
    if (target := bullets.get(alike or insight.replaces or "")) and not target.edited_by:
        is_better = len(text) > len(target.text) if alike else True
        return _as("change", target).model_copy(update={"text": text}) if is_better else None
    if alike:
        return None
    bullet_id = "b" + digest_of(f"{project}\0{len(known)}\0{text}".encode())[:11]
    return BulletChange(action="add", bullet_id=bullet_id, section=insight.section, text=text)


def _related(bullets: Sequence[Bullet], record: Memory) -> list[Bullet]:
    subject = {*record.tags, *text_rules.keywords(record.task.description if record.task else "")}
    shared = {bullet.bullet_id: len(subject.intersection(text_rules.keywords(bullet.text))) for bullet in bullets}
    found = sorted((bullet for bullet in bullets if shared[bullet.bullet_id]), key=lambda each: -shared[each.bullet_id])
    return found[:MAX_RELATED]


def _as(action: Literal["change", "remove"], bullet: Bullet, reason: str = "") -> BulletChange:
    return BulletChange(
        action=action, bullet_id=bullet.bullet_id, section=bullet.section, text=bullet.text, reason=reason
    )
