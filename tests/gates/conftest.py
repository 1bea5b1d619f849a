from tests.attacks.conftest import upstream, yard

__all__ = ["upstream", "yard"]
