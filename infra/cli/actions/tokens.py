"""`token create`, `token list` and `token revoke`."""

from wakeline.cli.connection import connect, person
from wakeline.cli.terminal.rows import aligned
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.gateway import NewToken, Signed, TokenView
from wakeline.contracts.tokens import Scope

HEADINGS = ("Name", "Scope", "Created", "Revoked")


async def create(name: str, scope: Scope) -> None:
    new, screen = NewToken(name=name, scope=scope, by=person()), Screen()
    async with connect() as connection:
        print(await connection.client.create_token(new), flush=True)
    screen.note(f"That is the {scope} token of {name}. Only its hash is kept, so it cannot be shown again.", "dim")


async def list_tokens(*, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        tokens = (await connection.client.tokens()).tokens
    if as_json:
        for token in tokens:
            screen.json(token.model_dump(mode="json"))
    elif tokens:
        screen.result("\n".join(aligned([HEADINGS, *map(_row, tokens)], [False] * len(HEADINGS))))
    else:
        screen.note("There are no named tokens yet. Make one with `wakeline token create NAME --scope read`.")


async def revoke(name: str) -> None:
    async with connect() as connection:
        revoked = await connection.client.revoke_token(name, Signed(by=person()))
    Screen().result(f"The token {revoked.name} is revoked.")


def _row(token: TokenView) -> tuple[str, ...]:
    revoked = f"{token.revoked:%Y-%m-%d} by {token.revoked_by}" if token.revoked else ""
    return token.name, token.scope, f"{token.created:%Y-%m-%d} by {token.created_by}", revoked
