from bakery.checks.load import of

__all__ = ["of"]
