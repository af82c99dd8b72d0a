"""The `[telegram]` section of the config: who may use the bot, and in which chats."""

from pydantic import Field, NegativeInt, PositiveInt

from wakeline.contracts.settings import Section, ServiceAddress


class Telegram(Section):
    allowed_users: tuple[PositiveInt, ...] = ()
    group_chats: tuple[NegativeInt, ...] = ()
    repo: str | None = Field(default=None, pattern=r"^/")
    """Where new tasks run."""
    api_url: ServiceAddress = "https://api.telegram.org"

    @property
    def chats(self) -> tuple[int, ...]:
        """A private chat has its user's id."""
        return tuple(dict.fromkeys((*self.allowed_users, *self.group_chats)))

    def admits(self, user: int, chat: int) -> bool:
        return user in self.allowed_users and chat in (user, *self.group_chats)
