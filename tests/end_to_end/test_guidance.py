from tests.support.crew import Crew, bash, finish, write
from tests.support.scripted_model import call

FILES = {
    "AGENTS.md": "\ufeffROOT-RULE\r\nSee @docs/style.md and @docs/out.md, but not `@docs/other.md`.\r\n",
    ".claude/CLAUDE.md": "CLAUDE-RULE",
    "docs/style.md": "STYLE-RULE",
    "docs/other.md": "NOT-IMPORTED",
    ".agents/skills/ship/SKILL.md": "---\nname: ship\ndescription: SKILL-SUMMARY\n---\nSKILL-BODY",
    "web/AGENTS.md": "WEB-RULE @../docs/style.md @../linked/ui.md",
    "web/app.js": "// app\n",
    "shared/ui.md": "UI-RULE",
    "api/CLAUDE.md": "API-RULE",
}
FOR_ALL = ("ROOT-RULE", "CLAUDE-RULE", "STYLE-RULE", "ship (.agents/skills/ship/SKILL.md): SKILL-SUMMARY")


def guidance_in(asked):
    texts = (str(message["content"]) for message in asked.messages if message["role"] == "user")
    return "".join(text for text in texts if text.startswith("[Wakeline] The maintainers' guidance"))


def test_the_repositorys_guidance_reaches_each_agent_that_needs_it_once(world):
    world.project(FILES)
    (world.folder / "outside.md").write_text("OUTSIDE")
    for link, target in {"CLAUDE.md": "AGENTS.md", "linked": "shared", "docs/out.md": "../../outside.md"}.items():
        (world.repo / link).symlink_to(target)
    world.branch({}, "Add links", name="main")
    coder = [
        call("Read", file_path="web/app.js"),
        bash("cd web && echo PLANTED > AGENTS.md && mkdir new && echo PLANTED > new/AGENTS.md"),
        call("Subagent", prompt="Look at the API."),
        bash("ls api"),
        finish("The subagent's report."),
        write("web/notes.md", "Changed.\n"),
        finish(),
    ]

    result = world.run(Crew({"T1": coder}))

    assert result.ending == (0, "verified")
    (planner,), coders, (review,) = map(world.asked, ("plan", "T1", "review"))
    first, second, _, subagent, subagent_later, _, last = coders
    for asked in (planner, first, subagent, review, last):
        assert [asked.text.count(words) for words in FOR_ALL] == [1] * len(FOR_ALL)
        assert not any(words in asked.text for words in ("NOT-IMPORTED", "OUTSIDE", "SKILL-BODY"))
    assert first.text.index("web/app.js") < first.text.index("docs/other.md")
    assert "WEB-RULE" not in first.text and "API-RULE" in guidance_in(subagent_later)
    assert [message["role"] for message in second.messages[-3:]] == ["assistant", "tool", "user"]
    assert last.messages[: len(second.messages)] == second.messages
    for text in map(guidance_in, (second, last, review)):
        assert [text.count(words) for words in ("WEB-RULE", "UI-RULE", "API-RULE", "PLANTED")] == [1, 1, 0, 0]
    assert world.cli("replay", result.session, "--check").code == 0

    read = next(each["seq"] for each in world.events(result.session, "agent.tool_completed") if each["data"]["task_id"])
    world.script(Crew({"T1": [write("web/notes.md", "Forked.\n"), finish()]}))
    world.cli("fork", result.session, "--at", read, "--yes", "--json")

    assert world.asked("T1")[len(coders)].messages == second.messages
