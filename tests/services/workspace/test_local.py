from tests.services.workspace.every_kind import EveryKind


class TestLocal(EveryKind):
    kind = "local"
