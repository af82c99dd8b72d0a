"""The `[telegram]` section of the config: who may use the bot, and in which chats."""

from pydantic import Field, NegativeInt, PositiveInt

from wakeline.contracts.addresses import ServiceAddress
from wakeline.contracts.settings import Section


class Telegram(Section):
    allowed_users: tuple[PositiveInt, ...] = ()
    """The ids of the users whom the bot hears. With none, it is off."""
    group_chats: tuple[NegativeInt, ...] = ()
    """The groups in which it may also speak."""
    repo: str | None = Field(default=None, pattern=r"^/")
    """The absolute path of the repository for its tasks."""
    api_url: ServiceAddress = "https://api.telegram.org"
    """The address of the Bot API."""

    @property
    def chats(self) -> tuple[int, ...]:
        """A private chat has its user's id."""
        return tuple(dict.fromkeys((*self.allowed_users, *self.group_chats)))

    def admits(self, user: int, chat: int) -> bool:
        return user in self.allowed_users and chat in (user, *self.group_chats)
