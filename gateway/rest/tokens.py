"""The endpoints of named tokens."""

from wakeline.contracts.gateway import IssuedToken, NewToken, NoInput, Signed, TokenPage, TokenView
from wakeline.contracts.tokens import Caller
from wakeline.gateway.rest.endpoint import Endpoint, Gateway


async def whoami(gateway: Gateway, _: NoInput) -> Caller:
    """Tell the name and the scope of the request's token."""
    return gateway.caller


async def list_tokens(gateway: Gateway, _: NoInput) -> TokenPage:
    """List the named tokens."""
    return TokenPage(tokens=tuple((await gateway.tokens.current()).by_name.values()))


async def create_token(gateway: Gateway, body: NewToken) -> IssuedToken:
    """Make a named token. No name is given twice, even after a revocation."""
    return IssuedToken(token=await gateway.tokens.create(body))


async def revoke_token(gateway: Gateway, body: Signed, name: str) -> TokenView:
    """End a token at every gateway, with its browsers and its open feeds. A repeat changes nothing."""
    return await gateway.tokens.revoke(name, body.by)


ENDPOINTS = (
    Endpoint("GET", "/whoami", "read", NoInput, Caller, whoami),
    Endpoint("GET", "/tokens", "admin", NoInput, TokenPage, list_tokens),
    Endpoint("POST", "/tokens", "admin", NewToken, IssuedToken, create_token, status=201),
    Endpoint("POST", "/tokens/{name}/revoke", "admin", Signed, TokenView, revoke_token),
)
