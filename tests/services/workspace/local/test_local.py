from tests.services.workspace.sandboxes.every_kind import EveryKind


class TestLocal(EveryKind):
    kind = "local"
